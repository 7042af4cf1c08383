"""Seeing requests: an id, a log line, a metric and a span for each, and the route that Prometheus scrapes.

None of them holds anything that the caller wrote, but for a request id that looks like one.
"""

import re
import secrets
import time
from http import HTTPMethod

import structlog
from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword_core import metrics, tracing
from afterword_service.api.access import Identify, Who, require_reach
from afterword_service.api.replies import failure
from afterword_streams.runtime.containment import INTERNAL_ERROR, describe

logger = structlog.get_logger()

REQUEST_ID = "X-Request-Id"
OTHER = "(other)"

_CALLER_LEFT = 499
_AN_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
_WORK = ("/v1/", "/mcp")
"""Probes, scrapes and the page's files are counted, and get no log line and no span."""
_MEMORY_OPERATIONS = {
    "search": "search_memory",
    "context": "search_memory",
    "remember": "upsert_memory",
    "correct": "update_memory",
    "forget": "delete_memory",
}
"""By the name of a route or of an MCP tool, as OpenTelemetry calls it."""

router = APIRouter(include_in_schema=False, dependencies=[Depends(Identify())])


@router.get("/metrics")
async def scrape(caller: Who) -> Response:
    if not caller.operator:
        require_reach(caller, caller.tenant_id, None)
    return Response(
        metrics.exposition(None if caller.operator else caller.tenant_id), media_type=CONTENT_TYPE_LATEST
    )


def memory_operation(name: str) -> dict[str, str]:
    return {"gen_ai.operation.name": _MEMORY_OPERATIONS[name]} if name in _MEMORY_OPERATIONS else {}


class Observed:
    """The outermost middleware. It also answers for a bug, whose message might quote a user."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, began, is_work = Headers(scope=scope), time.perf_counter(), scope["path"].startswith(_WORK)
        request_id = given if _AN_ID.fullmatch(given := headers.get(REQUEST_ID, "")) else secrets.token_hex(8)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else OTHER
        parent = tracing.traceparent(headers.get("traceparent"))
        with (
            structlog.contextvars.bound_contextvars(request_id=request_id),
            tracing.span(method, "SERVER", {}, [parent]) if is_work else tracing.NO_SPAN as span,
        ):
            status = await self._answer(scope, receive, send, request_id)
            route, seconds = _route(scope), time.perf_counter() - began
            metrics.HTTP_SECONDS.labels(route, method, status).observe(seconds)
            if is_work:
                log = logger.warning if status >= 500 else logger.info
                log("request", method=method, route=route, status=status, ms=round(seconds * 1000, 1))
            if span:
                span.update_name(f"{method} {route}")
                span.set_attributes(memory_operation(getattr(scope.get("route"), "name", "")))
                span.set_attributes({"http.request.method": method, "http.route": route})
                span.set_attributes({"http.response.status_code": status, "afterword.request_id": request_id})
                if status >= 500:
                    tracing.fail(span, str(status))
        return None

    async def _answer(self, scope: Scope, receive: Receive, send: Send, request_id: str) -> int:
        """Returns the status."""
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            return _CALLER_LEFT
        except Exception as error:
            logger.error("a request failed", cause=describe(error))
            if not status:
                detail = f"this is a bug; the server's log names it under the request id {request_id}"
                await failure(500, INTERNAL_ERROR, detail)(scope, receive, send_with_id)
            return 500
        return status


def _route(scope: Scope) -> str:
    """The template that the path matched, such as `/v1/memories/{id}`."""
    template = getattr(scope.get("route"), "path", None)
    if template is None:
        return OTHER
    # An included router's routes may not know its prefix.
    return "/v1" + template.removeprefix("/v1") if scope["path"].startswith("/v1/") else str(template)
