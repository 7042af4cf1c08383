"""Writing a store's entries back into a `memories` topic that has lost them."""

from collections.abc import AsyncIterator, Collection

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.ports import Store
from afterword_core.rules import changes
from afterword_streams.consolidate.agreement import Reached, decode_entry
from afterword_streams.log.followers import Erasures
from afterword_streams.log.protocol import Log, Outgoing, encode, partition_of
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.lease import Starts

_ENTRIES_PER_WRITE = 256


async def copy_to_log(log: Log, topics: Topics, store: Store, partition: int) -> None:
    """Make the partition hold what the store holds, and nothing else.

    The entries get new versions, so the store must be emptied and filled again afterwards.
    """
    writer = await log.fence(topics.memories, partition)
    try:
        end, waiting = await log.end(topics.memories, partition), []
        async for entries in _wanted(log, topics, store, partition):
            waiting += entries
            if len(waiting) >= _ENTRIES_PER_WRITE:
                end = await writer.append([_record(partition, each, end + 1) for each in waiting])
                waiting = []
        if waiting:
            await writer.append([_record(partition, each, end + 1) for each in waiting])
    finally:
        await writer.close()


async def rewind(log: Log, topics: Topics, topic: str, partitions: Collection[int], starts: Starts) -> None:
    """Have the consolidator read one of its inputs again, which changes only what had been lost."""
    group = topics.group("consolidate")
    for partition, found in (await log.checkpoints(group, topic)).items():
        if partition in partitions:
            first = max(
                (await log.span(topic, partition)).start, starts[topic][partition] if topic in starts else 0
            )
            await log.commit(
                group, topic, partition, replace(found, offset=first, through=first, aside=[], ahead=0)
            )


async def accept_log(log: Log, topics: Topics) -> None:
    """Let the consolidators go on with `memories` as it is now."""
    group = topics.group("consolidate")
    for partition, found in (await log.checkpoints(group, topics.commands)).items():
        reached = Reached.of(found)._replace(last_offset=0, last_version=0)
        await log.commit(group, topics.commands, partition, reached.noted_in(found))


async def _wanted(log: Log, topics: Topics, store: Store, partition: int) -> AsyncIterator[list[Entry]]:
    """The store's entries, and then a tombstone for each that only the log has."""
    only_logged: dict[str, Scope] = {}
    async for batch in log.read(topics.memories, partition, await log.span(topics.memories, partition)):
        only_logged |= {entry.id: entry.scope for entry in map(decode_entry, batch.records)}
    partitions, erasures = await log.partitions(topics.memories), Erasures(log, topics.erasures)
    await erasures.refresh()
    for scope in await store.scopes():
        if partition_of(scope, partitions) == partition:
            entries = _without_erased(scope, await store.entries(scope), erasures.until(scope))
            for entry in entries:
                only_logged.pop(entry.id, None)
            yield entries
    for id, scope in only_logged.items():
        yield [Entry(id, scope, "removed")]


def _without_erased(scope: Scope, entries: list[Entry], until_us: int) -> list[Entry]:
    if until_us == Erasures.NEVER:
        return entries
    return list({each.id: each for each in (*entries, *changes.erase(scope, entries, until_us))}.values())


def _record(partition: int, entry: Entry, version: int) -> Outgoing:
    return Outgoing(partition, entry.id.encode(), encode(replace(entry, version=version)))
