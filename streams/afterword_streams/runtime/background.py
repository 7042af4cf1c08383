"""Tasks that work for a stage and end with it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self

from afterword_streams.runtime.lease import Lease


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
