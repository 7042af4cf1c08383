"""Serving the application until told to stop."""

import asyncio
import contextlib
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

import structlog
import uvicorn
from fastapi import FastAPI

from afterword.errors import Misconfigured
from afterword_core import metrics
from afterword_service.api.access import Services
from afterword_service.api.app import create_app
from afterword_service.api.guard import is_loopback
from afterword_service.app.children import run_child
from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import beside
from afterword_streams.runtime.tasks import all_finished

logger = structlog.get_logger()

GRACE_SECONDS = 10
_CHILD = "afterword_service.cli.serve_child"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Keep Uvicorn from handling signals: the command does, so that the stages drain after the last request."""
        yield


async def serve(runtime: Runtime, stop: asyncio.Event) -> None:
    """Serve the API until `stop` is set. With the embedded log, run the pipeline too."""
    settings, app = runtime.settings, await create_app(runtime)
    services: Services = app.state.services
    if not is_loopback(settings.host) and all(key.revoked_at for key in services.keyring.keys):
        raise Misconfigured(
            f"{settings.host} is not a loopback address, so it needs a key: run `afterword keys create --tenant T`"
        )
    with listen(settings.host, settings.port) as listener:
        await runtime.reader()
        async with housekeeping(runtime, services.audit):
            pipeline, drain = Pipeline(runtime), asyncio.Event()
            if runtime.embedded:
                await pipeline.prepare()
            if settings.serve_processes > 1:
                return await _with_children(runtime, app, listener, stop)
            if not runtime.embedded:
                return await answer(app, listener, stop)
            return await beside(answer(app, listener, stop), pipeline.run(drain), drain)


async def _with_children(
    runtime: Runtime, app: FastAPI, listener: socket.socket, stop: asyncio.Event
) -> None:
    """All answer on one socket. But with the embedded log one runs the pipeline, so that no request waits for it."""

    async def answering() -> None:
        others = range(runtime.settings.serve_processes - 1 - runtime.embedded)
        children = (run_child(_CHILD, [folder, listener.fileno()], stop, listener.fileno()) for _ in others)
        tasks = [asyncio.create_task(each) for each in (answer(app, listener.dup(), stop), *children)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stop.set()
            await all_finished(tasks)

    with tempfile.TemporaryDirectory(prefix="afterword-") as folder:
        async with metrics.shared(Path(folder)):
            if not runtime.embedded:
                return await answering()
            drain = asyncio.Event()
            return await beside(answering(), run_child(_CHILD, [folder], drain), drain)


async def answer(app: FastAPI, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        http="h11",  # Left to itself, Uvicorn may pick a parser that takes headers of any size.
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    host, port = listener.getsockname()[:2]
    logger.info("serving", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Misconfigured(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
