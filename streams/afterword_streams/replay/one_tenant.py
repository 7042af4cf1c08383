"""Running stages on one tenant's part of the log, at a cost that follows that tenant's size.

Its memories come from the store, whose index knows the tenant. Its records are known by their keys, which begin
with its id, so no other tenant's value is decoded. They are still fetched: an index of offsets would save little
of that, since tenants alternate within Kafka's compressed batches, and every live write would pay for it.
"""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import msgspec

from afterword.errors import Unavailable
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.agreement import REFILLING, StoreBehind, is_filled, reached_by
from afterword_streams.log.items import decode_window
from afterword_streams.log.protocol import Batch, Checkpoint, Log, Outgoing, Record, Span, partition_of
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.tasks import all_finished
from afterword_streams.transfer.copying import in_store
from afterword_streams.transfer.tables import Snapshot

POLL_SECONDS = 0.1
BATCH_BYTES = 2**20
BATCH_OFFSETS = 100_000
_READERS = 16
_KEYED_BY_USER = ".commands", ".log", ".windows", ".extractions"


class TenantLog:
    """A `Log` in which the stages' topics hold only one tenant's records."""

    def __init__(self, log: Log, tenant_id: str) -> None:
        self._log, self._tenant_id = log, tenant_id
        self._prefix = msgspec.json.encode([tenant_id])[:-1] + b","

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        if topic.endswith(".log"):  # Intake reads every tenant's events. A tick has no key.
            records = [each for each in records if not each.key or each.key.startswith(self._prefix)]
        await self._log.append(topic, records)

    def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        batches = self._log.read(topic, partition, span)
        return self._own(batches, topic, partition, span) if topic.endswith(_KEYED_BY_USER) else batches

    def _shows(self, topic: str, partition: int, record: Record) -> bool:
        return True

    async def _own(
        self, batches: AsyncGenerator[Batch], topic: str, partition: int, span: Span
    ) -> AsyncGenerator[Batch]:
        """Gathered, since a stage commits for each batch."""
        records, size, start, prefix = list[Record](), 0, span.start, self._prefix
        async with aclosing(batches):
            async for batch in batches:
                keyed = [each for each in batch.records if not (key := each.key) or key.startswith(prefix)]
                records += (own := [each for each in keyed if self._shows(topic, partition, each)])
                size += sum(len(each.value or b"") for each in own)
                if size >= BATCH_BYTES or batch.end >= min(span.end, start + BATCH_OFFSETS):
                    yield Batch(records, batch.end)
                    records, size, start = [], 0, batch.end


class WithoutBacklog(TenantLog):
    """It also hides what waits in the live generation or is not yet taken in, which is left to that one."""

    def __init__(self, log: Log, tenant_id: str, live: Topics) -> None:
        super().__init__(log, tenant_id)
        self._live = live
        self._extractor: dict[int, Checkpoint] = {}

    async def end(self, topic: str, partition: int) -> int:
        return (await self.ends(topic, [partition]))[partition]

    async def span(self, topic: str, partition: int) -> Span:
        start = (await self._log.span(topic, partition)).start
        return Span(start, max(start, await self.end(topic, partition)))

    async def ends(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        ends, live = await self._log.ends(topic, partitions), self._live
        if topic in live.inputs("intake"):
            taken = await self._log.checkpoints(live.group("intake"), topic)
            return {n: min(end, taken.get(n, Checkpoint()).through) for n, end in ends.items()}
        if topic == live.windows:
            self._extractor = await self._log.checkpoints(live.group("extract"), topic)
            return {n: min([end, *self._cursors(n)]) for n, end in ends.items()}
        return ends

    def _cursors(self, partition: int) -> list[int]:
        """Those of a tenant that is merely behind may lie before turns which are in the store already."""
        checkpoint = self._extractor.get(partition, Checkpoint())
        if not any(self._tenant_id in each for each in checkpoint.waiting_tenants.values()):
            return []
        return [e.offset for e in checkpoint.aside if e.tenant_id == self._tenant_id and not e.backfill]

    def _shows(self, topic: str, partition: int, record: Record) -> bool:
        """Queued backfill lies among the live windows, so no end can leave it out."""
        checkpoint = self._extractor.get(partition, Checkpoint())
        if topic != self._live.windows or record.offset < checkpoint.offset:
            return True
        window = decode_window.unless_damaged(record)
        return not (window and window.backfill) or checkpoint.has_counted(window.scope, record.offset, True)


class LocalHost(Host):
    """Owns every partition, and reads through its own log. It joins no group, so the workers must have let go."""

    async def _start(self) -> None:
        log, readers = self.log, asyncio.Semaphore(_READERS)
        for stage in self.stages:
            commit, inputs = partial(log.commit, self.topics.group(stage)), self.topics.inputs(stage)
            counts = {topic: await log.partitions(topic) for topic in inputs}
            for partition in range(max(counts.values())):
                own = tuple(topic for topic, count in counts.items() if partition < count)
                self.assign(stage, partition, own, commit, lambda: None)

        async def offer(lease: Lease, topic: str, end: int) -> None:
            if end > (start := lease.positions[topic]):
                async with readers, aclosing(log.read(topic, lease.partition, Span(start, end))) as batches:
                    lease.offer(topic, start, await anext(batches))

        async def feed(topic: str) -> None:
            leases = [each.lease for each in self.owners if each.lease and topic in each.inputs]
            if leases := [each for each in leases if each.wants(topic)]:
                ends = await log.ends(topic, [each.partition for each in leases])
                await all_finished(offer(each, topic, ends[each.partition]) for each in leases)

        while True:
            for topic in (topic for stage in self.stages for topic in self.topics.inputs(stage)):
                with suppress(Unavailable):
                    await feed(topic)
            await asyncio.sleep(POLL_SECONDS)


async def load_tenant(
    log: Log,
    topics: Topics,
    store: TrackedStore,
    tenant_id: str,
    into: Snapshot,
    partition: int | None = None,
) -> None:
    """Copy a tenant's entries from a generation's store. Raises `StoreBehind` if that was restored or lost."""
    reached, count = await reached_by(log, topics), await log.partitions(topics.memories)

    async def check() -> None:
        if not await is_filled(store, reached):
            raise StoreBehind(REFILLING)

    await check()
    async for _, entries in in_store(
        store, tenant_id, lambda each: partition in (None, partition_of(each, count))
    ):
        into.put(entries)
    await check()
