"""Sharing the event loop: a stage's tasks, and spacing out work."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Coroutine,
    Iterable,
    Sequence,
)
from typing import Any, Self, TypeVar

from afterword_streams.runtime.lease import Lease

_SHORTEST_TIMER_SECONDS = 0.001


T = TypeVar("T")

SLICE_TURNS = 256
SLICE_WINDOWS = 32
"""Each is a few milliseconds of work."""


class Background:
    """Unlike in a task group, a task's error reaches the stage as itself, and only between its steps."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._tasks: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # A task whose cancellation a library swallowed may start another.
        while running := [task for task in self._tasks if not task.done()]:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The stage is woken when it ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def check(self) -> None:
        if self._error:
            raise self._error

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._error = task.exception() or self._error
        self._lease.wake()


class Interval:
    """After a quiet spell nothing waits. All intervals of one length end together, so partitions share requests."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._now = seconds, asyncio.get_running_loop().time
        self._ends_at = self._now()

    @property
    def seconds_left(self) -> float:
        left = self._ends_at - self._now()
        return left if left >= _SHORTEST_TIMER_SECONDS else 0

    def begin(self) -> None:
        if self._seconds:
            self._ends_at = round(self._now() / self._seconds + 1) * self._seconds


async def in_slices(items: Sequence[T], size: int) -> AsyncIterator[Sequence[T]]:
    """Other tasks run between two slices."""
    for start in range(0, len(items), size):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + size]


async def all_finished(work: Iterable[Awaitable[None]]) -> None:
    """Runs them at once. If any fails, its error is raised only when none is running any more."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if outcome:
            raise outcome
