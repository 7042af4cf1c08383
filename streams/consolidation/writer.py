"""The order of writing: first `memories`, in a fenced transaction, then the store, which is its view."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace

from afterword.errors import Unavailable
from afterword.memory import Entry
from afterword.ports import Store
from afterword.rules.changes import erased
from streams.lease import Lease
from streams.log import Codec, FencedWriter, Outgoing, Span
from streams.stages.context import Context

decode_entry = Codec(msgspec.json.Decoder(Entry))


class MemoryWriter:
    def __init__(self, store: Store, writer: FencedWriter, partition: int, end: int) -> None:
        self._store, self._writer, self._partition = store, writer, partition
        self._applied = self._marked = end

    async def write(self, entries: Sequence[Entry]) -> None:
        """On return they are committed and can be read. After an error, a new writer sorts out which."""
        if not entries:
            return
        # Offsets only rise, and only this writer can commit, so they order all versions of an entry.
        entries = [replace(entry, version=self._applied + 1) for entry in entries]
        records = [
            Outgoing(self._partition, entry.id.encode(), msgspec.json.encode(entry)) for entry in entries
        ]
        end = await self._writer.append(records)
        await self._store.write(entries)
        self._applied = end

    async def mark(self) -> None:
        """Spare the next owner from applying again what is applied."""
        if self._marked < self._applied:
            if await self._store.marked(self._partition) < self._marked:
                raise Unavailable("the store has gone back to an earlier state, and is being filled again")
            await self._store.mark(self._partition, self._applied)
            self._marked = self._applied


@asynccontextmanager
async def take_over(context: Context, store: Store, lease: Lease) -> AsyncIterator[MemoryWriter]:
    """Fence the last owner, then apply whatever the store lacks. A lost store mends with no model call."""
    log, topic, partition = context.log, context.topics.memories, lease.partition
    start = await store.marked(partition)
    writer = await log.fence(topic, partition)
    try:
        end = await log.end(topic, partition)
        await context.erasures.refresh()
        async for batch in log.read(topic, partition, Span(start, end)):
            lease.beat()
            latest = {entry.id: entry for entry in map(decode_entry, batch.records)}
            await store.write(
                [unless_erased(entry, context.erasures.until(entry.scope)) for entry in latest.values()]
            )
            await store.mark(partition, batch.end)
        yield MemoryWriter(store, writer, partition, end)
    finally:
        await writer.close()


def unless_erased(entry: Entry, until_us: int) -> Entry:
    """Erased text stays out of the store even while `memories` still holds it.

    A later record, or the erasure's own command, then replaces this stand-in.
    """
    if not any(erased(mention, until_us) for mention in entry.mentions):
        return entry
    mentions = tuple(replace(each, claim=None) if erased(each, until_us) else each for each in entry.mentions)
    return Entry(entry.id, entry.scope, "removed", entry.version, mentions=mentions, keys=entry.keys)
