"""Whether a store and its `memories` topic agree.

A store that is behind is filled again from the topic. One that is ahead may hold the only copy of
some memories, so an operator chooses which side to keep.
"""

import zlib
from collections.abc import Mapping
from contextlib import aclosing
from typing import NamedTuple, Self

from msgspec.structs import replace

from afterword.errors import Misconfigured, Unavailable
from afterword_core.entries import Entry
from afterword_sinks.qdrant.position import LastRecord, Position, TrackedStore
from afterword_streams.log.items import decode_entry
from afterword_streams.log.protocol import Checkpoint, Log, Record, Span, partition_of, record_at
from afterword_streams.log.topics import Topics

REFILLING = "not ready: the store was restored or lost, and is being filled again from the log"
MEND = (
    "Stop all workers, then run `afterword reconcile --keep store` to copy the store's memories into the log,"
    " or `--keep log` to discard them"
)


class StoreBehind(Unavailable):
    """The store lacks changes that it once had. A consolidator mends that, with no model call."""


class StoreAhead(Misconfigured):
    def __init__(self, topic: str, partition: int) -> None:
        super().__init__(
            f"the store holds changes that partition {partition} of {topic} does not: the topic was made anew,"
            f" or an older or different log was put back. {MEND}"
        )


class Reached(NamedTuple):
    """A position that the store is known to have had.

    The consolidator commits it with its `commands` checkpoint, after the store has it. So ordinary
    lag never leaves the store short of it, and it outlives both the store and the worker.
    """

    applied: int = 0
    lineage: int = 0
    last_offset: int = 0
    last_version: int = 0
    """With `last_offset`, the newest record of `memories`. It shows a lost topic even if the store is lost too."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(*(checkpoint.snapshot.get(f"store_{name}", 0) for name in cls._fields))

    def noted_in(self, checkpoint: Checkpoint) -> Checkpoint:
        noted = {f"store_{name}": value for name, value in self._asdict().items()}
        return replace(checkpoint, snapshot=checkpoint.snapshot | noted)

    def held_by(self, position: Position) -> bool:
        return not self.applied or (position.lineage == self.lineage and position.applied >= self.applied)


async def reached_by(log: Log, topics: Topics) -> dict[int, Reached]:
    """By partition, the positions that a generation's store is known to have had."""
    checkpoints = await log.checkpoints(topics.group("consolidate"), topics.commands)
    return {partition: Reached.of(checkpoint) for partition, checkpoint in checkpoints.items()}


async def is_filled(store: TrackedStore, reached: Mapping[int, Reached]) -> bool:
    """Whether it still has what it had when the checkpoints of `reached_by` were committed."""
    positions = await store.positions_of(list(reached))
    return all(each.held_by(positions[partition]) for partition, each in reached.items())


async def partitions_ahead(log: Log, topics: Topics, store: TrackedStore) -> list[int]:
    """Those of `memories` that have lost something. It is certain only while no worker writes them."""
    reached, topic = await reached_by(log, topics), topics.memories
    return [
        each
        for each in range(await log.partitions(topic))
        if await is_ahead(log, topic, each, store, await store.position(each), reached.get(each, Reached()))
    ]


def last_record(offset: int, entry: Entry, value: bytes) -> LastRecord:
    return LastRecord(offset, entry.id, entry.version, zlib.crc32(value))


async def is_ahead(
    log: Log, topic: str, partition: int, store: TrackedStore, position: Position, reached: Reached
) -> bool:
    """Whether the store was ever given something that this partition does not hold, however long it has grown."""
    end, last = await log.end(topic, partition), position.last
    if position.applied > end:
        return True
    if await has_lost(log, topic, partition, reached):
        return True
    if last is None:
        # A write may have reached a store that was restored or deleted just before, and so has no note of it.
        count, scopes = await log.partitions(topic), () if end else await store.scopes()
        is_held = any(partition_of(each, count) == partition for each in scopes)
        return is_held and not await log.end(topic, partition)
    async with aclosing(log.read(topic, partition, Span(last.offset, end))) as batches:
        async for batch in batches:
            for record in batch.records:
                if record.offset == last.offset:
                    return not _is_same(record, last)
                if record.key == last.entry_id.encode():
                    return False  # Compaction removed it in favour of this one.
    return True


async def has_lost(log: Log, topic: str, partition: int, reached: Reached) -> bool:
    """Whether the partition lacks a record that the consolidator's checkpoint knows of."""
    if not reached.last_version:
        return False
    record = await record_at(log, topic, partition, reached.last_offset)
    if record is None:
        return True
    # Compaction may have removed it in favour of a later one.
    return record.offset == reached.last_offset and decode_entry(record).version != reached.last_version


def _is_same(record: Record, last: LastRecord) -> bool:
    if zlib.crc32(record.value or b"") == last.checksum:
        return True
    # An erasure blanks records of the embedded log where they lie.
    entry = decode_entry(record)
    return (entry.id, entry.version, entry.status) == (last.entry_id, last.version, "removed")
