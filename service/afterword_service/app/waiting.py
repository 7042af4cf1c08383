"""Bounds on waiting. The log waits through outages for ever, and a caller does not."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from afterword.errors import Unavailable

T = TypeVar("T")

LOG_SECONDS = 15
_PATIENCE_SECONDS = 1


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


class Lately(Generic[T]):
    """An answer of the log that is asked for only now and then. In an outage the last one stands, so reads go on."""

    def __init__(self) -> None:
        self._answer: tuple[T] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._asked_at = 0.0

    async def get(self, ask: Callable[[], Awaitable[T]], max_age_seconds: float) -> T:
        """Only the first answer is waited for in full. Concurrent calls share one question."""
        wanted_from = time.monotonic() - max_age_seconds
        if self._asking and not self._asking.done():
            await self._wait_for(self._asking)
        is_due = self._answer is None or self._asked_at < wanted_from
        if self._asking is None or (self._asking.done() and is_due):
            self._asked_at, self._asking = time.monotonic(), asyncio.create_task(self._ask(ask))
            self._asking.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._wait_for(self._asking)
        assert self._answer
        return self._answer[0]

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])

    async def _wait_for(self, asking: asyncio.Task[None]) -> None:
        if self._answer is None:
            await asyncio.shield(asking)
        elif not asking.done():
            await asyncio.wait([asking], timeout=self._asked_at + _PATIENCE_SECONDS - time.monotonic())

    async def _ask(self, ask: Callable[[], Awaitable[T]]) -> None:
        async with log_deadline():
            self._answer = (await ask(),)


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
