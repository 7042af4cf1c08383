"""Choosing the memories of a context block. Three bounded reads, however much is known of the user."""

import asyncio
from collections.abc import Iterable

from afterword.context import Context, compose
from afterword.memory import Entry, Memory
from afterword.records import Scope
from afterword_service.memories.reading import recall
from afterword_sinks.qdrant.store import ScopedStore

PROFILE_ATTRIBUTES = (
    "name",
    "allergy",
    "diet",
    "home",
    "time_zone",
    "job",
    "employer",
    "age",
    "birthday",
    "relationship_status",
)
"""The attributes that every block holds, most wanted first."""

PROFILE_MEMORIES, INSTRUCTIONS, RECALLED_MEMORIES = 12, 20, 20
_READ_AT_MOST = 64


async def build_context(
    store: ScopedStore, scope: Scope, query: str, now_us: int, max_tokens: int
) -> Context:
    """With a blank query, the profile and the instructions alone."""
    facts, orders, recalled = await asyncio.gather(
        store.having(scope, "attribute", PROFILE_ATTRIBUTES, now_us=now_us, limit=_READ_AT_MOST),
        store.having(scope, "kind", ["instruction"], now_us=now_us, limit=_READ_AT_MOST),
        recall(store, scope, query, now_us, RECALLED_MEMORIES),
    )
    profile = [memory for memory in _newest_first(facts, now_us) if memory.kind in ("fact", "preference")]
    profile.sort(key=lambda memory: PROFILE_ATTRIBUTES.index(memory.attribute))
    instructions = _newest_first(orders, now_us)
    return compose(profile[:PROFILE_MEMORIES], instructions[:INSTRUCTIONS], recalled, max_tokens)


def _newest_first(entries: Iterable[Entry], now_us: int) -> list[Memory]:
    return [entry.view(now_us) for entry in sorted(entries, key=lambda entry: -entry.valid_from_us)]
