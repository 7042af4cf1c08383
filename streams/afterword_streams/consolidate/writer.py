"""Writes a partition's memories: first to `memories`, in a fenced transaction, and then to the store.

The store can be restored or deleted at any moment. Each change of its position is therefore
conditional on the one before, and the writer checks the position before it commits anything.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from msgspec.structs import replace

from afterword.errors import Misconfigured, Unavailable
from afterword.times import SECOND
from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Full, Gone
from afterword_sinks.qdrant.position import LastRecord, Position, TrackedStore
from afterword_streams.consolidate.agreement import (
    REFILLING,
    Reached,
    StoreAhead,
    StoreBehind,
    is_ahead,
    last_record,
)
from afterword_streams.consolidate.changes import between
from afterword_streams.consolidate.full_store import erase_outright
from afterword_streams.log.items import decode_entry
from afterword_streams.log.protocol import Batch, Checkpoint, FencedWriter, Outgoing, Record, Span, encode
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease

QUIET_US = 5 * SECOND
"""How long after a write the topic's end is compared with it. Kafka shows a commit a moment late."""


class MemoryWriter:
    def __init__(self, context: Context, store: TrackedStore, writer: FencedWriter, partition: int) -> None:
        self._context, self._store, self._writer, self._partition = context, store, writer, partition
        self._topic = context.topics.memories
        self._position = Position()
        """What the store's position is, unless something else has changed the store."""
        self._written = 0
        """The store has been given every record below this offset."""
        self._moving = asyncio.Lock()
        self._log_check_due_us = 0

    def noted_in(self, topic: str, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint of `commands` holds the store's position. Call it once `check` has passed."""
        position, last = self._position, self._position.last
        reached = Reached(position.applied, position.lineage, *((last.offset, last.version) if last else ()))
        return reached.noted_in(checkpoint) if topic == self._context.topics.commands else checkpoint

    @property
    def durable(self) -> bool:
        return self._position.applied >= self._written

    def agrees_with(self, position: Position, log_end: int | None) -> bool:
        """Whether the store's position, and the topic's end if it is given, are as this writer left them."""
        return position.stamp == self._position.stamp and (log_end is None or log_end >= self._written)

    async def check(self) -> None:
        """On return, all that was read from the store since the takeover was up to date.

        Raises `StoreBehind` otherwise, and the next takeover fills the store again.
        """
        async with self._moving:
            try:
                found = await self._store.position(self._partition)
            except Gone:
                raise StoreBehind(REFILLING) from None
            if found.stamp != self._position.stamp:
                raise StoreBehind(REFILLING)

    async def write(self, entries: Sequence[Entry], changes: Sequence[Outgoing] = ()) -> None:
        """On return they are committed, and given to the store. After an error, a new writer sorts out which."""
        if not entries:
            return
        await self.check()
        # Offsets only rise, and only this writer can commit, so they order all versions of an entry.
        entries = [replace(entry, version=self._written + 1) for entry in entries]
        records = [Outgoing(self._partition, entry.id.encode(), encode(entry)) for entry in entries]
        end = await self._writer.append(records, (self._context.topics.changes, changes) if changes else None)
        if end - len(records) < self._written:
            raise self._log_went_back()
        await self._apply(entries, last_record(end - 1, entries[-1], records[-1].value), end)

    async def make_durable(self) -> None:
        """Spare the next owner from applying again what is applied."""
        if self.durable:
            await self._check_log()
        else:
            await self._store.flush()
            await self._advance(replace(self._position, applied=self._written))

    async def claim(self, reached: Reached) -> Position:
        """Returns the position that the store had. Raises `StoreAhead`."""
        stamp = _new_stamp()
        await self._store.claim(self._partition, stamp)
        found = await self._store.position(self._partition)
        if found.stamp != stamp:  # A second look could find the stamp again, in a store that was restored.
            raise StoreBehind(REFILLING)
        self._position, self._written = found, found.applied
        if await is_ahead(self._context.log, self._topic, self._partition, self._store, found, reached):
            raise StoreAhead(self._topic, self._partition)
        if not found.lineage:
            await self._advance(replace(self._position, lineage=1 + secrets.randbits(48)))
        return found

    async def catch_up(self, lease: Lease, reached: Reached) -> None:
        """Apply whatever the store lacks.

        What was taken back since is left out. No round will see it go, so its changes are told here.
        """
        log, blotted = self._context.log, dict[str, tuple[Entry, Entry]]()
        span = Span(self._written, await log.end(self._topic, self._partition))
        async with aclosing(log.read(self._topic, self._partition, span)) as batches:
            async for batch in batches:
                lease.beat()
                await self._apply_batch(batch, blotted)
                await self.make_durable()
                await self.check()
        if reached.last_version and self._written <= reached.last_offset:  # It was lost since `claim`.
            raise self._log_went_back()
        logged, standing = ([pair[side] for pair in blotted.values()] for side in (0, 1))
        await log.append(
            self._context.topics.changes, await between(self._context, logged, standing, "erasure")
        )

    async def _apply_batch(self, batch: Batch, blotted: dict[str, tuple[Entry, Entry]]) -> None:
        last = self._position.last
        if batch.records and (last is None or last.offset < batch.records[-1].offset):
            newest = batch.records[-1]
            last = last_record(newest.offset, decode_entry(newest), newest.value or b"")
        latest = {each.id: each for each in (_versioned(record, self._written) for record in batch.records)}
        await self._context.ledger.refresh(each.scope for each in latest.values())
        standing = [self._context.ledger.standing(each) or each for each in latest.values()]
        for logged, left in zip(latest.values(), standing, strict=True):
            blotted.pop(logged.id, None)
            if left is not logged:
                blotted[logged.id] = logged, left
        await self._apply(standing, last, batch.end)

    async def _apply(self, entries: Sequence[Entry], last: LastRecord | None, end: int) -> None:
        # The stamp changes before and after the write, so a snapshot from before or within it has an old one.
        await self._advance(replace(self._position, last=last))
        await self.check()  # Or the store could hold them with no note of their record.
        await self._store.write(entries)
        await self._advance(self._position)
        # A snapshot that was both taken and restored between the two has passed for the store itself.
        if not await self._store.holds(entries):
            raise StoreBehind(REFILLING)
        self._written, self._log_check_due_us = end, self._context.clock() + QUIET_US

    async def _advance(self, to: Position) -> None:
        async with self._moving:
            before, self._position = self._position, replace(to, stamp=_new_stamp())
            await self._store.advance(self._partition, before.stamp, self._position)

    async def _check_log(self) -> None:
        if self._context.clock() >= self._log_check_due_us:
            if await self._context.log.end(self._topic, self._partition) < self._written:
                raise self._log_went_back()
            self._log_check_due_us = self._context.clock() + QUIET_US

    def _log_went_back(self) -> Unavailable:
        return Unavailable(f"{self._topic} is shorter than it was, and is being compared with the store")


@asynccontextmanager
async def take_over(context: Context, store: TrackedStore, lease: Lease) -> AsyncIterator[MemoryWriter]:
    """Fence the last owner, and bring the store up to date. A lost store mends with no model call."""
    topics, generations = context.topics, context.generations
    await generations.refresh()
    if topics.generation.number in generations.kept:
        await store.ensure()
    fenced = await context.log.fence(topics.memories, lease.partition)
    writer = MemoryWriter(context, store, fenced, lease.partition)
    try:
        reached = Reached.of(lease.checkpoints[topics.commands])
        went_back = not reached.held_by(await writer.claim(reached))
        if went_back:
            await lease.report(topics.extractions, REFILLING)
        await writer.catch_up(lease, reached)
        commands = Finished(topics.commands, lease.checkpoints[topics.commands])
        await Committer("consolidate", context, lease).commit(commands, sink=writer)
        if went_back:
            await lease.report(topics.extractions, "")
        yield writer
    except Full:
        await erase_outright(context, store, fenced, lease)
        raise
    except StoreAhead:
        raise
    except Misconfigured:
        # A collection that was deleted, or that another worker is making again, refuses requests.
        await writer.check()
        raise
    finally:
        await fenced.close()


def _versioned(record: Record, written: int) -> Entry:
    """A version is at most its offset plus one. A higher one is from a lost topic, and would outrank new writes.

    It is also above all that was written, even where a batch began inside a round, since readers ask for what is newer.
    """
    entry = decode_entry(record)
    return replace(entry, version=min(max(entry.version, written + 1), record.offset + 1))


def _new_stamp() -> str:
    return secrets.token_hex(8)
