"""Writing a store's entries back into a `memories` topic that has lost them."""

import msgspec
from msgspec.structs import replace

from afterword.memory import Entry
from afterword.ports import Store
from afterword.records import Scope
from afterword.rules import changes
from streams.followers import Erasures
from streams.log import Log, Outgoing, partition_of
from streams.topics import Topics

_ENTRIES_PER_WRITE = 256


async def copy_to_log(log: Log, topics: Topics, store: Store, partition: int) -> None:
    """The entries get new versions, so the store must be emptied and filled again afterwards."""
    partitions, erasures = await log.partitions(topics.memories), Erasures(log, topics.erasures)
    await erasures.refresh()
    scopes = [scope for scope in await store.scopes() if partition_of(scope, partitions) == partition]
    writer = await log.fence(topics.memories, partition)
    try:
        end, waiting = await log.end(topics.memories, partition), []
        for scope in scopes:
            waiting += _without_erased(scope, await store.entries(scope), erasures.until(scope))
            if waiting and (len(waiting) >= _ENTRIES_PER_WRITE or scope == scopes[-1]):
                end = await writer.append([_record(partition, each, end + 1) for each in waiting])
                waiting = []
    finally:
        await writer.close()


def _without_erased(scope: Scope, entries: list[Entry], until_us: int) -> list[Entry]:
    if until_us == Erasures.NEVER:
        return entries
    return list({each.id: each for each in (*entries, *changes.erase(scope, entries, until_us))}.values())


def _record(partition: int, entry: Entry, version: int) -> Outgoing:
    return Outgoing(partition, entry.id.encode(), msgspec.json.encode(replace(entry, version=version)))
