"""Serving the tools on stdio or streamable HTTP, and finding whose memories a connection reaches."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette import types as asgi

from afterword.errors import Misconfigured, Rejected
from afterword.integrations import extra
from afterword.records import Scope
from afterword.wire import Caller
from afterword_service.access.audit import Audit
from afterword_service.api import observing
from afterword_service.api.access import Identify, Services, Who, open_services, reached_groups, require_reach
from afterword_service.api.guard import MAX_BODY_BYTES, add_guard, is_loopback
from afterword_service.api.replies import handle_failures
from afterword_service.api.server import answer, listen
from afterword_service.app.runtime import Runtime
from afterword_service.mcp.tools import Call, Connection, create_server
from afterword_service.memories.control import Control

with extra("mcp"):
    from mcp.server.transport_security import TransportSecuritySettings


async def serve_stdio(runtime: Runtime, actor: str, scope: Scope, groups: tuple[str, ...] = ()) -> None:
    """Until standard input ends."""
    connection = Connection(f"mcp:{actor}", scope, groups)
    server = await create_server(runtime, Control(runtime, Audit(runtime)), lambda _: connection)
    await server.run_stdio_async()


async def serve_http(
    runtime: Runtime,
    scope: Scope | None,
    port: int,
    stop: asyncio.Event,
    namespace: str | None = None,
    groups: tuple[str, ...] = (),
) -> None:
    """With no `scope`, each request's key or token gives it. With a `namespace`, no other is reached."""
    host, services = runtime.settings.host, await open_services(runtime)
    if not (scope and is_loopback(host)) and all(key.revoked_at for key in services.keyring.keys):
        raise Misconfigured(
            "--http needs a key, unless it is on loopback with --tenant and --user:"
            " run `afterword keys create --tenant T --user U`"
        )
    with listen(host, port) as listener:
        async with http_app(services, scope, namespace, groups) as app:
            await answer(app, listener, stop)


@asynccontextmanager
async def http_app(
    services: Services, scope: Scope | None, namespace: str | None = None, groups: tuple[str, ...] = ()
) -> AsyncIterator[FastAPI]:
    """It keeps no sessions, so every request is checked and any replica can answer it."""
    server = await create_server(services.runtime, services.control, _connection_of)
    protocol = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        # The guard below checks the host and the origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.services = services
    add_guard(app, services.keyring, services.runtime.settings.allowed_origins, only_these=True)
    handle_failures(app)
    app.include_router(observing.router)

    @app.post("/mcp", dependencies=[Depends(Identify())])
    async def call(request: Request, caller: Who) -> Response:
        whose, reached = (
            _scope_of(caller, scope, namespace),
            reached_groups(caller, groups or caller.groups or ()),
        )
        request.state.connection = Connection(f"mcp:{caller.actor}", whose, reached)
        return _HandedOver(protocol, await request.body())

    @app.get("/healthz")
    async def health() -> Response:
        return PlainTextResponse("ok\n")

    async with server.session_manager.run():
        yield app


class _HandedOver(Response):
    """Lets the SDK answer a request whose body has been read."""

    def __init__(self, app: asgi.ASGIApp, request_body: bytes) -> None:
        super().__init__()
        self._app = app
        self._unread: list[asgi.Message] = [{"type": "http.request", "body": request_body}]

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        async def again() -> asgi.Message:
            return self._unread.pop() if self._unread else await receive()

        await self._app(scope, again, send)


def _scope_of(caller: Caller, launched_with: Scope | None, namespace: str | None) -> Scope:
    whose = launched_with or caller
    if not (whose.tenant_id and whose.user_id):
        raise Rejected("forbidden", "a tenant's key names no user: send a user's key or a token")
    if namespace is None:
        namespace = whose.namespace or caller.namespace or ""
    require_reach(caller, whose.tenant_id, whose.user_id, namespace)
    return Scope(whose.tenant_id, whose.user_id, namespace)


def _connection_of(call: Call) -> Connection:
    request = call.request_context.request
    assert request is not None
    connection: Connection = request.state.connection
    return connection
