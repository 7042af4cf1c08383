"""A worker's `/metrics`, `/healthz` and `/readyz`, and a timer that ends a worker whose event loop is blocked."""

import asyncio
import faulthandler
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from afterword.errors import Misconfigured
from afterword_core import metrics


@asynccontextmanager
async def serve_probes(host: str, port: int, problem: Callable[[], str]) -> AsyncIterator[None]:
    """They are served from the stages' own event loop, so a blocked loop fails `/healthz`.

    `problem` says why the worker itself is not ready. A tenant's trouble is not that, as no restart would mend it.
    """

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.exposition(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        reason = problem()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError:
            raise Misconfigured(
                f"cannot listen on {host}:{port}; set AFTERWORD_METRICS_PORT, or 0 for none"
            ) from None
        yield
    finally:
        await runner.cleanup()


@asynccontextmanager
async def ending_if_blocked(seconds: float) -> AsyncIterator[None]:
    """Exit with the threads' stacks if the event loop stops turning. It works even while the GIL is held."""

    async def put_off() -> None:
        while True:
            faulthandler.dump_traceback_later(seconds, exit=True)
            await asyncio.sleep(seconds / 10)

    task = asyncio.create_task(put_off())
    try:
        yield
    finally:
        task.cancel()
        faulthandler.cancel_dump_traceback_later()
