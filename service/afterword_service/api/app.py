"""The application: routes, probes and the web page."""

import asyncio
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from afterword.errors import Unavailable
from afterword_service.api import (
    events,
    following,
    observing,
    oversight,
    reads,
    tenants,
    users,
    views,
    writes,
)
from afterword_service.api.access import Using, open_services
from afterword_service.api.guard import add_guard
from afterword_service.api.parameters import Admit
from afterword_service.api.replies import SCHEMAS, Json, handle_failures, make_optional
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_streams.consolidate.agreement import StoreBehind
from afterword_streams.intake.formats.event import OWN_FIELDS

STATIC = Path(__file__).parent / "static"
READY_SECONDS = 3

_HOW_TO_CALL = """\
Send a key or a token with each request, in the header `Authorization: Bearer KEY`. A server with no keys needs none.

To try a request here, make a key with `afterword keys create --tenant acme`, press **Authorize** and paste it.
Then open a route and press **Execute**. The request is real, and changes what it says it changes.
"""

_plain = APIRouter(include_in_schema=False)


# An example of each request, which `/docs` shows and can send as it stands.
_SCOPE = {"tenant_id": "acme", "user_id": "u1"}
_PARAMETERS = _SCOPE | {
    "session_id": "s1",
    "from_user_id": "guest-17",
    "group": "team",
    "id": "0b9c1c2e-6a51-4d7e-9f0a-3c5d8e7f1a24",
}
_OWN_PARAMETERS = {"get_page": {"id": "index"}}
_BODIES = {
    "publish": [
        _SCOPE | {"session_id": "s1", "turn_id": "t1", "role": "user", "content": "I moved to Berlin."},
        _SCOPE | {"session_id": "s1", "type": "close"},
    ],
    "search": {"query": "Where do I live?", "limit": 5},
    "context": {"query": "Find me a table for dinner.", "max_tokens": 800},
    "set_tenant": {"set": {"daily_tokens": 2_000_000}, "unset": ["paused"]},
    "remember": {"content": "I am allergic to shellfish."},
    "correct": {"content": "I live in Potsdam."},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        types = schema["components"]["schemas"]
        types |= SCHEMAS
        for operation in (each for path in schema["paths"].values() for each in path.values()):
            _add_examples(operation)
            for name in re.findall(r"#/components/schemas/(\w+)", str(operation.get("requestBody"))):
                make_optional(types[name])
        for name in OWN_FIELDS:
            types["Event"]["properties"].pop(name, None)
        return schema


def application() -> FastAPI:
    """The routes alone, which is enough to describe them."""
    app = _Api(
        title="Afterword",
        summary="Publish turns, and read, correct and erase the memories made of them.",
        description=_HOW_TO_CALL,
        version=version("afterword"),
        # FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # A redirect would turn the deletion of a memory with an empty id into the erasure of its user.
        redirect_slashes=False,
        default_response_class=Json,
        generate_unique_id_function=lambda route: route.name,
    )
    handle_failures(app)
    for module in (events, users, reads, views, writes, oversight, following, tenants):
        app.include_router(module.router, prefix="/v1", dependencies=[Depends(Admit())])
    app.include_router(_plain)
    app.include_router(observing.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    return app


async def create_app(runtime: Runtime) -> FastAPI:
    app = application()
    app.state.services = services = await open_services(runtime)
    add_guard(app, services.keyring, runtime.settings.allowed_origins)
    return app


@_plain.get("/")
async def page() -> Response:
    return FileResponse(STATIC / "index.html")


@_plain.get("/docs")
async def docs() -> Response:
    return FileResponse(STATIC / "docs.html")


@_plain.get("/healthz")
async def health() -> Response:
    return PlainTextResponse("ok\n")


@_plain.get("/readyz")
async def ready(using: Using) -> Response:
    """A model outage leaves it ready: reads and commands need no model."""
    runtime = using.runtime
    if not await within(READY_SECONDS, runtime.generations()):
        return PlainTextResponse("the log does not answer\n", 503)
    try:
        async with asyncio.timeout(READY_SECONDS):
            await (await runtime.reader()).check()
    except StoreBehind as error:
        return PlainTextResponse(f"{error}\n", 503)
    except (TimeoutError, Unavailable):
        return PlainTextResponse("the store does not answer\n", 503)
    return PlainTextResponse("ok\n")


def _add_examples(operation: dict[str, Any]) -> None:
    """Optional parameters get none, since the viewer would send it. But with no group, a user is needed."""
    name, parameters = operation["operationId"], operation.get("parameters", ())
    takes_group = any(each["name"] == "group" for each in parameters)
    values = _PARAMETERS | _OWN_PARAMETERS.get(name, {})
    for parameter in parameters:
        needed = parameter["required"] or (takes_group and parameter["name"] == "user_id")
        if needed and parameter["name"] in values:
            parameter["example"] = values[parameter["name"]]
    if name in _BODIES:
        operation["requestBody"]["content"]["application/json"]["example"] = _BODIES[name]
