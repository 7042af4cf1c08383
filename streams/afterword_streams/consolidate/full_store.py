"""Erasing from a store that has reached its quota.

Such a store takes no tombstone and no new position, so the consolidator waits. It still deletes whole points. The
tombstones go to `memories` first, and reach the store when it has room and is caught up.
"""

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.records import Erasure
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate import changes
from afterword_streams.consolidate.commands import erased_scopes
from afterword_streams.log.commands import decode_command
from afterword_streams.log.items import decode_entry
from afterword_streams.log.protocol import (
    FencedWriter,
    Outgoing,
    encode,
    partition_of,
    read_records,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease


async def erase_outright(context: Context, store: TrackedStore, writer: FencedWriter, lease: Lease) -> None:
    """On return, the store holds nothing that a waiting erasure covers. The erasures are still to be applied."""
    topics, ledger, partition = context.topics, context.ledger, lease.partition
    waiting = decode_command.all_in(
        context.log, topics.commands, partition, lease.checkpoints[topics.commands].offset
    )
    erasures = [each async for each in waiting if isinstance(each, Erasure)]
    covered = {scope for each in erasures for scope in await erased_scopes(store, each)}
    scopes = sorted(each for each in covered if partition_of(each, context.partitions) == partition)
    await ledger.refresh(scopes)
    if not scopes:
        return
    applied = (await store.position(partition)).applied
    logged: dict[Scope, list[Entry]] = {}
    async for record in read_records(context.log, topics.memories, partition, applied):
        entry = decode_entry(record)
        logged.setdefault(entry.scope, []).append(entry)
    end = await context.log.end(topics.memories, partition)
    for scope in scopes:
        lease.beat()
        stored = await store.entries(scope)
        if erased := [each.id for each in stored if not ledger.is_whole(each)]:
            now = {each.id: each for each in (*stored, *logged.get(scope, ()))}
            changed = [
                each for each in ledger.rederived(scope, list(now.values())) if each != now.get(each.id)
            ]
            if records := [
                Outgoing(partition, e.id.encode(), encode(replace(e, version=end + 1))) for e in changed
            ]:
                told = await changes.between(context, now.values(), changed, "erasure")
                end = await writer.append(records, (topics.changes, told))
            await store.delete(scope, erased)
