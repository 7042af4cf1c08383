"""Refusing what a request names and its route would not apply, so that no filter is silently ignored."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Request

from afterword.errors import Rejected
from afterword_service.api.access import Identify

_HARMLESS = {"wait", "_"}
"""They narrow nothing. Scripts send the first to every route, and browser libraries the second."""
_NAMED_BY_EVENTS = {"tenant_id", "user_id"}
_NAME = re.compile(r"[\w.\[\]-]{1,64}", re.ASCII)
_EMPTY_BODIES = (b"", b"{}", b"null")
_NAMES_SHOWN = 5


class Admit(Identify):
    async def __call__(self, request: Request) -> None:  # type: ignore[override]
        await super().__call__(request)
        await _refuse_unapplied(request)


async def _refuse_unapplied(request: Request) -> None:
    """A route applies what the OpenAPI description says that it takes."""
    operation = _operation(request)
    known = {
        each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"
    }
    harmless = _HARMLESS | (_NAMED_BY_EVENTS if operation["operationId"] in ("publish", "me") else set())
    given = request.query_params
    if unknown := [name for name in given if name not in known and name not in harmless]:
        takes = f"it takes {listed(known, len(known))}" if known else "it takes no parameter"
        raise Rejected("invalid_request", f"this route does not apply {listed(unknown)}; {takes}")
    several = (name for name in given if len(set(given.getlist(name))) > 1)
    if repeated := [name for name in several if name in known and not _is_list(known[name])]:
        raise Rejected("invalid_request", f"this route takes one value for {listed(repeated)}")
    if "requestBody" not in operation and (await request.body()).strip() not in _EMPTY_BODIES:
        fields = listed(await _fields(request))
        raise Rejected(
            "invalid_request", f"this route takes no body, so it does not apply {fields or 'this one'}"
        )


def _operation(request: Request) -> Mapping[str, Any]:
    state = request.app.state
    if not hasattr(state, "operations"):
        paths = request.app.openapi()["paths"].values()
        state.operations = {each["operationId"]: each for path in paths for each in path.values()}
    operation: Mapping[str, Any] = state.operations[request.scope["route"].name]
    return operation


def _is_list(schema: Mapping[str, Any]) -> bool:
    return any(each.get("type") == "array" for each in schema.get("anyOf", [schema]))


async def _fields(request: Request) -> list[str]:
    try:
        body = await request.json()
    except (ValueError, RecursionError):
        return []
    return list(body) if isinstance(body, dict) else []


def listed(names: Iterable[str], most: int = _NAMES_SHOWN) -> str:
    """What does not look like a name is not repeated, since it may be a user's text."""
    return ", ".join(
        [f"`{name}`" if _NAME.fullmatch(name) else "one of those given" for name in names][:most]
    )
