"""Finding the stored memories that an erasure covers, wherever merges have put them."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Mention
from afterword_core.records import Erasure
from afterword_core.rules.merging import origin
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.commands import erased_scopes
from afterword_streams.ledger.merges import Merges
from afterword_streams.ledger.standing import Bound

_SCOPES_AT_ONCE = 16


async def count_covered(store: ScopedStore, merges: Merges, erasure: Erasure) -> int:
    """How many memories hold words that the erasure covers."""
    erasures = [erasure, *merges.of_former_ids(erasure)]
    bound = Bound.of([(erasure.until_us, erasure.arrived_us)])

    def covers(scope: Scope, mention: Mention) -> bool:
        said_under = origin(scope, mention)
        whose = any(each.covers(scope) or each.covers(said_under) for each in erasures)
        return bool(mention.claim) and whose and bound.covers(mention.said_us, mention.sent_us)

    count = 0
    async for scopes in _scopes(store, merges, erasures):
        for entries in await asyncio.gather(*map(store.entries, scopes)):
            count += sum(any(covers(entry.scope, each) for each in entry.mentions) for entry in entries)
    return count


async def _scopes(store: ScopedStore, merges: Merges, erasures: list[Erasure]) -> AsyncIterator[list[Scope]]:
    first = erasures[0]
    later = merges.onward(Scope(first.tenant_id, first.user_id))[1:] if first.user_id else []
    for erasure in (*erasures, *(replace(first, user_id=each.user_id) for each in later)):
        scopes = await erased_scopes(store, erasure)
        for start in range(0, len(scopes), _SCOPES_AT_ONCE):
            yield scopes[start : start + _SCOPES_AT_ONCE]
