"""Reading a generation's store after an erasure, so that a receipt reports what was seen."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator

from msgspec.structs import replace

from afterword.errors import Unavailable
from afterword.records import Scope
from afterword_core.entries import Mention
from afterword_core.records import Erasure
from afterword_core.rules.merging import origin
from afterword_service.app.runtime import Runtime
from afterword_sinks.qdrant.backend import Gone
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.agreement import MEND, StoreBehind, reached_by
from afterword_streams.consolidate.commands import erased_scopes, groups_with
from afterword_streams.ledger.merges import Merges
from afterword_streams.ledger.standing import Bound

_RETRY_SECONDS = 0.2
_SCOPES_AT_ONCE = 16


async def read_back(runtime: Runtime, generation: int, erasure: Erasure) -> str:
    """Why the generation cannot be called free of what the erasure covers, or nothing if it is.

    Call it once the generation has applied the erasure. It waits for a store that is being filled again.
    """
    deadline = time.monotonic() + runtime.settings.wait_seconds
    # Other processes learn within this time how far the store has come, and then refuse any older one.
    await runtime.until_readers_know()
    while True:
        try:
            left = await _count_left(runtime, generation, erasure)
        except (Unavailable, Gone) as error:
            if time.monotonic() > deadline:
                return f"Not read back: {error}. Erase again to confirm."
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            return f"Erased memories still in the store: {left:,}. {MEND}, and erase again." if left else ""


async def _count_left(runtime: Runtime, generation: int, erasure: Erasure) -> int:
    log, generations = await runtime.log(), await runtime.generations()
    if generation not in generations.kept:
        return 0
    reached = await reached_by(log, generations.topics(generation))
    store = await runtime.existing_store(generation)
    if store is None:
        raise StoreBehind("the store is missing")
    left = (await count_covered(store, (await runtime.ledger()).merges, erasure)).total()
    for partition, each in reached.items():
        if not each.held_by(await store.position(partition)):
            raise StoreBehind("the store has gone back to an earlier state")
    return left


async def count_covered(store: ScopedStore, merges: Merges, erasure: Erasure) -> Counter[str]:
    """How many memories hold words that the erasure covers, by group. A user's own are under no name."""
    erasures = [erasure, *merges.of_former_ids(erasure)]
    members = {each.user_id if each.is_personal else each.author for each in erasures} - {""}
    bound = Bound.of([(erasure.until_us, erasure.arrived_us)])

    def covers(scope: Scope, mention: Mention) -> bool:
        said_under = origin(scope, mention)
        if scope.group and members:
            whose = not members.isdisjoint(mention.authors)
        else:
            whose = any(each.covers(scope) or each.covers(said_under) for each in erasures)
        return bool(mention.claim) and whose and bound.covers(mention.said_us, mention.sent_us)

    counts: Counter[str] = Counter()
    async for scopes in _scopes(store, merges, erasures):
        for entries in await asyncio.gather(*map(store.entries, scopes)):
            counts.update(e.scope.group for e in entries if any(covers(e.scope, each) for each in e.mentions))
    return counts


async def _scopes(store: ScopedStore, merges: Merges, erasures: list[Erasure]) -> AsyncIterator[list[Scope]]:
    first = erasures[0]
    later = merges.onward(Scope(first.tenant_id, first.user_id))[1:] if first.user_id else []
    found: set[Scope] = set()
    for erasure in (*erasures, *(replace(first, user_id=each.user_id) for each in later)):
        found.update(await erased_scopes(store, erasure))
    if first.is_personal:
        ids = (each.user_id or "" for each in erasures)
        found.update(await groups_with(store, first.tenant_id, ids, first.namespace))
    scopes = sorted(found)
    for start in range(0, len(scopes), _SCOPES_AT_ONCE):
        yield scopes[start : start + _SCOPES_AT_ONCE]
