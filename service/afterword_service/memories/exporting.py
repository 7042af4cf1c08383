"""Exporting the memories of a user, with their part in groups, or those of a whole group."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from afterword.memory import Memory
from afterword.records import Scope
from afterword.times import to_datetime, wall_clock
from afterword.wire import Export
from afterword_service.app.runtime import Runtime
from afterword_service.memories.inspection import STATUSES
from afterword_service.memories.reading import list_all, one_or_all
from afterword_streams.consolidate.commands import groups_with
from afterword_streams.transfer.taken_back import Carried, taken_back_by, taken_back_in


async def export_of(
    runtime: Runtime, whose: Scope, namespace: str | None, author: str, groups: Collection[str] | None
) -> Export:
    """A user's, with their part in these `groups` or in any. Or a group's, of which an `author` gets only theirs."""
    store, ledger, now_us = await runtime.reader(), await runtime.ledger([whose]), wall_clock()
    memories: list[Memory] = []
    gone: list[Carried] = []
    if not author:
        memories += await list_all(*await one_or_all(store, whose, namespace), STATUSES, now_us)
        gone += await taken_back_by(ledger, store, whose, namespace)
    member = author if whose.group else whose.user_id
    # As in any read, a former id finds nothing.
    if member and (ids := ledger.merges.ids_of(whose, member))[0] == member:
        wanted = [whose.group] if whose.group else groups
        for group in await groups_with(store, whose.tenant_id, ids, namespace):
            if wanted is None or group.group in wanted:
                memories += _said_by(ids, await list_all(store, group, STATUSES, now_us))
                gone += await taken_back_in(ledger, store, group, ids)
    memories.sort(key=lambda each: (each.valid_from, each.id))
    at, records = to_datetime(now_us), msgspec.to_builtins(gone)
    return Export(whose.tenant_id, member, at, memories, namespace, records, whose.group or None)


def _said_by(ids: Sequence[str], memories: Sequence[Memory]) -> list[Memory]:
    """Under the account's id. A recap that holds the words of others is no one's own."""
    own = (each for each in memories if each.members and set(each.members) <= set(ids))
    account = ids[0]
    return [
        replace(each, user_id=each.user_id and account, members=[account], only_for=each.only_for and account)
        for each in own
    ]
