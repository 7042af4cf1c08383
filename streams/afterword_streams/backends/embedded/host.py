"""Runs the stages over a `SqliteLog`, owning every partition."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from functools import partial

from afterword.errors import Unavailable
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.log.protocol import Batch, Log, Span
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Lease, Stage
from afterword_streams.runtime.traffic import GATHER_SECONDS, Traffic

POLL_SECONDS = 0.1
"""How soon another process's append is noticed."""
TRIM_SECONDS = 3600


class EmbeddedHost(Host):
    def __init__(self, log: SqliteLog, topics: Topics, stages: Mapping[StageName, Stage]) -> None:
        super().__init__(log, topics, stages)
        self._sqlite = log
        self._traffic, self._gathers_until = Traffic(), 0.0

    async def _start(self) -> None:
        log = self._sqlite
        for stage in self.stages:
            inputs, commit = self.topics.inputs(stage), partial(log.commit, self.topics.group(stage))
            for partition in range(await log.partitions(inputs[0])):
                self.assign(stage, partition, inputs, commit, log.changed.set)
        self.keep(self._trim())
        while True:
            log.changed.clear()
            await self._feed_all()
            log.unwatched = [self.topics.turns] if time.monotonic() < self._gathers_until else ()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await log.changed.wait()

    async def _feed_all(self) -> None:
        """Only intake waits for steady traffic to gather. The later stages then get batches anyway."""
        ends, now = self._sqlite.all_ends(), time.monotonic()
        for lease in [each.lease for each in self.owners if each.lease]:
            if not any(ends.get((topic, lease.partition), 0) > at for topic, at in lease.positions.items()):
                continue
            if self.topics.turns not in lease.positions:
                await feed(self._sqlite, lease)
            elif now >= self._gathers_until:
                has_waited = self._gathers_until > 0
                for batch in await feed(self._sqlite, lease):
                    if has_waited and len({each.timestamp for each in batch.records}) < 2:
                        self._traffic = Traffic()  # Nothing gathered, so the only sender may be waiting.
                    self._traffic.note(batch, now)
                self._gathers_until = now + GATHER_SECONDS if self._traffic.is_steady(now) else 0

    async def _trim(self) -> None:
        while True:
            # Let the stages commit first. Records that no checkpoint has yet claimed would be dropped unread.
            await asyncio.sleep(POLL_SECONDS * 10)
            with contextlib.suppress(Unavailable):  # On a full disk, the next pass does it.
                await self._sqlite.trim()
            await asyncio.sleep(TRIM_SECONDS)


async def feed(log: Log, lease: Lease) -> list[Batch]:
    """Offer the next batch of each topic for which the lease has room."""
    offered = []
    for topic, start in lease.positions.items():
        if lease.wants(topic) and (end := await log.end(topic, lease.partition)) > start:
            offered.append(await anext(log.read(topic, lease.partition, Span(start, end))))
            lease.offer(topic, start, offered[-1])
    return offered
