"""What every request passes first: the limit on its size, and the checks of a server that has no keys."""

import ipaddress
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword_service.access.keys import Keyring
from afterword_service.api.replies import failure
from afterword_streams.intake.formats.limits import MAX_EVENT_BYTES

MAX_BODY_BYTES = 128 * 2**10

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::\d{1,5})?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name may come to point elsewhere."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        self._app, self._keyring = app, keyring

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, app = Headers(scope=scope), self._app
        keyed = scope.setdefault("state", {})["keyed"] = await self._keyring.in_use()
        if not keyed and _is_foreign(headers, scope["path"]):
            detail = "a server with no keys answers only its own page and programs on this machine"
            app = failure(403, "foreign_origin", detail)
        limit = MAX_EVENT_BYTES if scope["path"] == "/v1/events" else MAX_BODY_BYTES
        return await app(scope, _limited(receive, headers, limit), send_with_headers)


def _is_foreign(headers: Headers, path: str) -> bool:
    """Another site can reach loopback through the user's browser, or by pointing its own name at it."""
    host = headers.get("host", "").lower()
    match = _HOST.fullmatch(host)
    return (
        not (match and is_loopback(match[1] or match[2]))
        or headers.get("origin", f"http://{host}").lower() != f"http://{host}"
        or (path.startswith("/v1/") and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"))
    )


def _limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    stated, received = headers.get("content-length", ""), 0

    async def limited() -> Message:
        nonlocal received
        if not (stated.isdecimal() and int(stated) > limit):
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise HTTPException(413, f"the body is larger than {limit:,} bytes")

    return limited
