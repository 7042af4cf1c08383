"""Answers and failures on the wire, and how OpenAPI describes them."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from afterword.errors import AfterwordError, Rejected, Unavailable
from afterword.wire import Problem

_STATUS_BY_REASON = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_author": 403,
    "unknown_memory": 404,
    "unknown_page": 404,
    "not_pending": 409,
    "pending": 409,
    "superseded": 409,
    "no_keys": 409,
    "no_candidate": 409,
    "already_merged": 409,
    "merge_cycle": 409,
}
_FAILURES = {
    400: "The body cannot be read",
    401: "The key or token is missing, wrong, revoked or expired",
    403: "The key or token does not reach that far",
    404: "The scope has nothing with that id",
    409: "The present state does not allow it",
    413: "The body is too large",
    422: "The request is malformed, or a guard refused its text",
    503: "The log or the store is down",
}
_REFERENCE = "#/components/schemas/{name}"

SCHEMAS: dict[str, Any] = {}
"""The JSON Schema of every type that was given to `schema_of`, by name."""


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


def schema_of(kind: Any) -> dict[str, Any]:
    [schema], components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    SCHEMAS.update(components)
    for each in _structs(kind):
        if each.__struct_config__.omit_defaults:
            make_optional(SCHEMAS[each.__name__])
    return {"application/json": {"schema": schema}}


def make_optional(schema: dict[str, Any]) -> None:
    """Generators of clients take a field with a `default` to be always there, so its default is put in words."""
    for field in schema["properties"].values():
        if (default := field.pop("default", None)) is not None:
            told = f"Default: `{msgspec.json.encode(default).decode()}`."
            field["description"] = f"{field.get('description', '')} {told}".lstrip()


def _structs(kind: Any) -> Iterator[type[msgspec.Struct]]:
    parts = get_args(kind)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
        parts = tuple(field.type for field in msgspec.structs.fields(kind))
    for part in parts:
        yield from _structs(part)


def answers(kind: type, *failures: int, accepted: bool = False) -> dict[int | str, Any]:
    """A route's `responses`, beside the failures that every route has."""
    successes = {200: "Done"} | ({202: "In the log, and not yet seen to be applied"} if accepted else {})
    described: dict[int | str, Any] = {
        status: {"description": meaning, "content": schema_of(kind)} for status, meaning in successes.items()
    }
    for status in sorted({400, 401, 403, 413, 422, 503, *failures}):
        described[status] = {"description": _FAILURES[status], "content": schema_of(Problem)}
    return described


def failure(status: int, reason: str, detail: str) -> Json:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Json(Problem(reason, detail), status, headers)


def handle_failures(app: FastAPI) -> None:
    @app.exception_handler(AfterwordError)
    async def known(_: Request, error: AfterwordError) -> Response:
        if isinstance(error, Rejected):
            return failure(_STATUS_BY_REASON.get(error.reason, 422), error.reason, str(error))
        if isinstance(error, Unavailable):
            return failure(503, "unavailable", str(error))
        return failure(500, "misconfigured", str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        return failure(422, "invalid_request", "; ".join(problems))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        reasons = {404: "unknown_route", 405: "wrong_method", 413: "body_too_large"}
        problem = Problem(reasons.get(error.status_code, "invalid_request"), error.detail)
        return Json(problem, error.status_code, error.headers)
