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
_PROBE_SECONDS, _MOST_OWED_SECONDS = 0.005, 1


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


class SpareTime:
    """Keeps backfill from filling the event loop, where each of a live record's many steps would queue behind it.

    While it is in use, a timer notes how late it fires. The loop must then be idle for as long as it was busy.
    """

    def __init__(self) -> None:
        self._owed_seconds = self._wanted_until = 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def wait(self) -> None:
        """For a second at most, so backfill still creeps on in a worker that is always busy."""
        loop = asyncio.get_running_loop()
        gives_up_at = loop.time() + _MOST_OWED_SECONDS
        self._wanted_until = gives_up_at + _MOST_OWED_SECONDS
        if self._timer is None:
            self._owed_seconds, self._timer = 0, loop.call_later(_PROBE_SECONDS, self._probe, loop)
        while self._owed_seconds and loop.time() < gives_up_at:  # noqa: ASYNC110
            await asyncio.sleep(_PROBE_SECONDS)

    def _probe(self, loop: asyncio.AbstractEventLoop) -> None:
        assert self._timer
        late = loop.time() - self._timer.when()
        # A timer that is late has most likely been waiting behind work since it was set.
        change = late + _PROBE_SECONDS if late > _PROBE_SECONDS / 2 else -_PROBE_SECONDS
        self._owed_seconds = min(max(self._owed_seconds + change, 0), _MOST_OWED_SECONDS)
        wanted = loop.time() < self._wanted_until
        self._timer = loop.call_later(_PROBE_SECONDS, self._probe, loop) if wanted else None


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
