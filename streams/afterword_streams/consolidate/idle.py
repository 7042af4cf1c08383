"""Looks at the store and the log for all idle partitions of a consolidator at once."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease

LOOK_SECONDS = 1
LOOKS_PER_LOG_CHECK = 5
PATIENCE_SECONDS = 2


class _Watched(NamedTuple):
    writer: MemoryWriter
    has_work: Callable[[], bool]


class IdleChecks:
    """It decides nothing. On any doubt it wakes a partition, whose round then makes its own checks."""

    def __init__(self, context: Context, store: TrackedStore) -> None:
        self._context, self._store = context, store
        self._watched: dict[Lease, _Watched] = {}
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watching(
        self, lease: Lease, writer: MemoryWriter, has_work: Callable[[], bool]
    ) -> AsyncIterator[None]:
        """During the block, the lease is also woken once a second while `has_work` holds."""
        self._watched[lease] = _Watched(writer, has_work)
        self._task = self._task or asyncio.create_task(self._keep_looking())
        try:
            yield
        finally:
            del self._watched[lease]
            if not self._watched and (task := self._task):
                self._task = None
                task.cancel()

    async def _keep_looking(self) -> None:
        looks = itertools.count(1)
        while self._task is asyncio.current_task():  # A library may swallow the cancellation.
            await asyncio.sleep(LOOK_SECONDS)
            idle = {}
            for lease, (writer, has_work) in self._watched.items():
                if has_work():
                    lease.wake()
                else:
                    idle[lease] = writer
            for lease in await self._in_doubt(idle, next(looks) % LOOKS_PER_LOG_CHECK == 0) if idle else ():
                lease.wake()

    async def _in_doubt(self, idle: dict[Lease, MemoryWriter], with_log: bool) -> list[Lease]:
        log, topic = self._context.log, self._context.topics.memories
        partitions = [lease.partition for lease in idle]
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                positions = await self._store.positions_of(partitions)
                ends = await log.ends(topic, partitions) if with_log else {}
        except Exception:
            return list(idle)
        return [
            lease
            for lease, writer in idle.items()
            if not writer.agrees_with(positions[lease.partition], ends.get(lease.partition))
        ]
