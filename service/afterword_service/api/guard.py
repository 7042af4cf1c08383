"""What every request passes first: the limit on its size, and the checks of its host and origin."""

import ipaddress
import re
from collections.abc import Collection
from functools import lru_cache

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword_service.access.keys import Keyring
from afterword_service.api.observing import REQUEST_ID, Observed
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
_RAW_HEADERS = Headers(_HEADERS).raw


@lru_cache(16)
def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name may come to point elsewhere."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def add_guard(app: FastAPI, keyring: Keyring, origins: Collection[str], *, only_these: bool = False) -> None:
    """Pages of `origins` may call from a browser. With `only_these`, others are refused even if they have a key."""
    app.add_middleware(_Guard, keyring=keyring, origins=origins, only_these=only_these)
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=list(origins),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=[REQUEST_ID],
        )
    app.add_middleware(Observed)


class _Guard:
    def __init__(self, app: ASGIApp, keyring: Keyring, origins: Collection[str], only_these: bool) -> None:
        self._app, self._keyring, self._origins, self._only_these = app, keyring, origins, only_these

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_RAW_HEADERS]
            await send(message)

        headers, app = Headers(scope=scope), self._app
        keyed = scope.setdefault("state", {})["keyed"] = await self._keyring.in_use()
        if detail := self._refusal(headers, scope["path"], keyed):
            app = failure(403, "foreign_origin", detail)
        limit = MAX_EVENT_BYTES if scope["path"] == "/v1/events" else MAX_BODY_BYTES
        return await app(scope, _limited(receive, headers, limit), send_with_headers)

    def _refusal(self, headers: Headers, path: str, keyed: bool) -> str | None:
        """Another site can reach loopback through the user's browser, or by pointing its own name at it."""
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        match = _HOST.fullmatch(host)
        local = bool(match and is_loopback(match[1] or match[2]))
        if not (keyed or local):
            return "a server with no keys answers only under a loopback address"
        if origin in self._origins or (keyed and not self._only_these):
            return None
        foreign = origin and not (local and origin == f"http://{host}")
        cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or (cross_site and path.startswith("/v1/")):
            return "pages of this origin may not call; name it in AFTERWORD_ALLOWED_ORIGINS"
        return None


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
