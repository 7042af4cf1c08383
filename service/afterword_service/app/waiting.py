"""Bounds on waiting. The log waits through outages for ever, and a caller does not."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from afterword.errors import Unavailable

T = TypeVar("T")

LOG_SECONDS = 15


async def within(seconds: float, work: Awaitable[object]) -> bool:
    """Whether the work was seen to finish in time."""
    try:
        async with asyncio.timeout(seconds):
            await work
    except (TimeoutError, Unavailable):
        return False
    return True


@asynccontextmanager
async def log_deadline() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(LOG_SECONDS):
            yield
    except TimeoutError:
        raise Unavailable("the log did not answer in time; a write may still arrive") from None


async def beside(work: Coroutine[Any, Any, T], helper: Coroutine[Any, Any, None], stop: asyncio.Event) -> T:
    """Run `helper`, which ends when `stop` is set, for as long as `work` runs. Its failure ends both."""
    helping, working = asyncio.create_task(helper), asyncio.create_task(work)
    try:
        await asyncio.wait([helping, working], return_when=asyncio.FIRST_COMPLETED)
        if helping.done():
            helping.result()
        return await working
    finally:
        working.cancel()
        stop.set()
        await asyncio.wait([working])
        await helping
