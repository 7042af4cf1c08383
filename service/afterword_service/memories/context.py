"""Choosing the memories of a context block. Six bounded reads, however much is known of the user."""

import asyncio
from collections.abc import Iterable

from afterword.context import Context
from afterword.memory import Memory
from afterword.records import Scope
from afterword_core.block import compose
from afterword_core.entries import Entry
from afterword_core.style import STYLES
from afterword_sinks.qdrant.store import ScopedStore

ESSENTIAL, IMPORTANT = 0.95, 0.75
"""The least importance of a model's 5 and 4."""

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
"""What belongs to the profile even if it was given little importance, most wanted first."""

_READ_AT_MOST, _RECALLED_AT_MOST = 64, 500
_SHORT_MEMORY_TOKENS = 8


async def build_context(
    store: ScopedStore, scope: Scope, query: str, now_us: int, max_tokens: int, relevant_only: bool = False
) -> Context:
    """What is always wanted, then what ranks best for the query until the budget is used.

    A blank query recalls nothing. With `relevant_only`, it recalls only what a search would find.
    """
    bounds = {"now_us": now_us, "limit": _READ_AT_MOST}
    enough = min(_RECALLED_AT_MOST, max_tokens // _SHORT_MEMORY_TOKENS)
    essential, important, basic, styles, instructions, ranked = await asyncio.gather(
        store.important(scope, ESSENTIAL, **bounds),
        store.important(scope, IMPORTANT, **bounds),
        store.having(scope, "attribute", PROFILE_ATTRIBUTES, **bounds),
        store.having(scope, "attribute", STYLES, **bounds),
        store.having(scope, "kind", ["instruction"], **bounds),
        store.search(scope, query, now_us=now_us, limit=enough, relevant_only=relevant_only),
    )
    recalled = [entry for entry, _ in ranked]
    places = {entry.id: place for place, entry in enumerate(recalled)}

    def best_first(entries: Iterable[Entry]) -> list[Entry]:
        return sorted(entries, key=lambda entry: (places.get(entry.id, len(places)), -entry.valid_from_us))

    firsts: dict[tuple[object, ...], Entry] = {}

    def once(entry: Entry) -> Entry:
        """What several of the namespaces say in the same words takes room once."""
        words = entry.subject, entry.text, entry.kind, entry.status, entry.claims[0].happened_on
        first = firsts.setdefault(words, entry)
        return entry if first.scope == entry.scope else first

    def views(entries: Iterable[Entry]) -> list[Memory]:
        return [once(entry).view(now_us) for entry in entries]

    basic = sorted(best_first(basic), key=lambda entry: PROFILE_ATTRIBUTES.index(entry.attribute))
    profile = [entry for entry in (*basic, *best_first(important)) if entry.kind in ("fact", "preference")]
    # A style is shown as evidence, like any preference. Only approved words stand as a request.
    essential = [entry for entry in best_first(styles) + best_first(essential) if entry.kind != "instruction"]
    zones = {entry.id: _zone_minutes(entry) for entry in (*essential, *profile, *instructions, *recalled)}
    return compose(
        views(profile),
        views(sorted(instructions, key=lambda entry: -entry.valid_from_us)),
        views(recalled),
        max_tokens,
        essential=views(essential),
        zone_minutes=zones,
    )


def _zone_minutes(entry: Entry) -> int:
    """The speaker's offset from UTC when the memory began."""
    evidence = (claim.evidence for claim in entry.claims)
    return min(evidence, key=lambda each: abs(each.said_us - entry.valid_from_us)).zone_minutes
