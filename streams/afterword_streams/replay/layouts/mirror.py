"""Making a generation's memories equal to those of the live one, which has another partition count."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.rules.changes import difference
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.writer import MemoryWriter, take_over, unless_erased
from afterword_streams.log.protocol import Checkpoint, partition_of
from afterword_streams.log.topics import Topics
from afterword_streams.replay.stages import ENTRIES_PER_WRITE, Pace
from afterword_streams.replay.tables import Snapshot
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease


class Mirror:
    """It writes in place of the generation's consolidators, which must not run meanwhile."""

    def __init__(
        self, context: Context, owners: Sequence[tuple[Lease, MemoryWriter]], live: Snapshot, own: Snapshot
    ) -> None:
        self._context, self._owners, self._live, self._own = context, owners, live, own
        self._compared = 0

    async def copy(self, applied: Mapping[int, int], pace: Pace) -> None:
        """Write what has changed since the last call. The live generation has the commands below `applied`."""
        await self._live.load_all()
        await self._context.erasures.refresh()
        waiting: dict[int, list[Entry]] = defaultdict(list)
        for scope in self._scopes_to_compare():
            partition = partition_of(scope, self._context.partitions)
            waiting[partition] += difference(self._own.entries(scope), self._wanted(scope))
            if len(waiting[partition]) >= pace.portion(ENTRIES_PER_WRITE):
                await self._write(partition, waiting.pop(partition), pace)
            await asyncio.sleep(0)
        self._compared = self._live.version
        for partition, entries in waiting.items():
            await self._write(partition, entries, pace)
        topic = self._context.topics.commands
        for lease, writer in self._owners:
            await writer.make_durable()
            await writer.check()
            offset = applied[lease.partition]
            checkpoint = replace(lease.checkpoints[topic], offset=offset, through=offset)
            await lease.commit(topic, writer.reached.noted_in(checkpoint))

    def _scopes_to_compare(self) -> Iterator[Scope]:
        if not self._compared:
            yield from (each for each in list(self._own.scopes()) if not self._live.entries(each))
        yield from self._live.scopes(since=self._compared)

    def _wanted(self, scope: Scope) -> list[Entry]:
        entries = self._live.entries(scope)
        return [
            self._standing(replace(each, version=0)) for each in entries if each.mentions or each.moved_to
        ]

    def _standing(self, entry: Entry) -> Entry:
        erasures = self._context.erasures
        return erasures.amendments.without_text(unless_erased(entry, erasures.until(entry.scope)))

    async def _write(self, partition: int, entries: Sequence[Entry], pace: Pace) -> None:
        if entries:
            await pace.take(len(entries))
            await self._context.erasures.refresh()
            entries = [self._standing(each) for each in entries]
            await self._owners[partition][1].write(entries)
            self._own.put(entries)


@asynccontextmanager
async def mirroring(context: Context, store: TrackedStore, live: Topics) -> AsyncIterator[Mirror]:
    """`context` and `store` are those of the generation that is written."""
    log, topics = context.log, context.topics
    group = topics.group("consolidate")
    found = {topic: await log.checkpoints(group, topic) for topic in topics.inputs("consolidate")}
    async with AsyncExitStack() as stack:
        owners = []
        for partition in range(context.partitions):
            checkpoints = {topic: each.get(partition, Checkpoint()) for topic, each in found.items()}
            lease = Lease(partition, checkpoints, partial(log.commit, group), lambda: None)
            writer = await stack.enter_async_context(take_over(context, store, lease))
            owners.append((lease, writer))
        own = stack.enter_context(Snapshot(log, topics.memories))
        await own.load_all()
        yield Mirror(context, owners, stack.enter_context(Snapshot(log, live.memories)), own)
