"""Choosing the memories of a context block. A few bounded reads, however much is known of the user."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from afterword.context import Context
from afterword.records import Scope
from afterword_core.block import Choice, compose
from afterword_core.entries import Entry
from afterword_core.style import STYLES
from afterword_core.views.history import rivals
from afterword_sinks.qdrant.filters import SERVED
from afterword_sinks.qdrant.points import Facet
from afterword_sinks.qdrant.store import ScopedStore

ESSENTIAL, IMPORTANT = 0.95, 0.75
"""The least importance of a model's 5 and 4."""

ESSENTIAL_ATTRIBUTES = (*STYLES, "allergy", "diet")
PROFILE_ATTRIBUTES = (
    "name",
    "home",
    "time_zone",
    "job",
    "employer",
    "age",
    "birthday",
    "relationship_status",
)
"""What belongs to the profile even if it was given little importance, most wanted first."""

_FACETS: list[tuple[Facet, str]] = [("attribute", each) for each in ESSENTIAL_ATTRIBUTES + PROFILE_ATTRIBUTES]
_FACETS.append(("kind", "instruction"))
_STANDING_AT_MOST, _IMPORTANT_AT_MOST, _RECALLED_AT_MOST = 128, 32, 500
_SUCCESSOR_READS = 3
_SHORT_MEMORY_TOKENS = 10


async def build_context(
    store: ScopedStore, scope: Scope, query: str, now_us: int, max_tokens: int, relevant_only: bool = False
) -> Context:
    """What is always wanted, then what ranks best for the query until the budget is used.

    A blank query recalls nothing. With `relevant_only`, it recalls only what a search would find.
    """
    enough = min(_RECALLED_AT_MOST, max_tokens // _SHORT_MEMORY_TOKENS)
    standing, important, (ranked, intents) = await asyncio.gather(
        store.standing(scope, _FACETS, ESSENTIAL, now_us=now_us, limit=_STANDING_AT_MOST),
        store.standing(scope, (), IMPORTANT, now_us=now_us, limit=_IMPORTANT_AT_MOST),
        store.recall(scope, query, now_us=now_us, limit=enough, relevant_only=relevant_only),
    )
    # What ranks comes first in every part, and then the newest.
    unranked = sorted([*standing, *important], key=lambda entry: -entry.valid_from_us)
    entries = _once_each([*(entry for entry, _ in ranked), *unranked])
    companions = await _companions(store, scope, entries, now_us)
    holding = [each for each in entries if each.status_at(now_us) in SERVED and not each.recap]
    of_user = [each for each in holding if each.kind != "instruction"]
    lasting = [each for each in of_user if each.kind != "episode"]
    found = {entry.id for entry, _ in ranked}
    choice = Choice(
        # A style is shown as evidence, like any preference. Only approved words stand as a request.
        essential=[
            *(each for each in lasting if each.attribute in ESSENTIAL_ATTRIBUTES),
            *(each for each in of_user if each.importance >= ESSENTIAL),
        ],
        instructions=[each for each in holding if each.kind == "instruction"],
        profile=[
            *(each for name in PROFILE_ATTRIBUTES for each in lasting if each.attribute == name),
            *(each for each in lasting if each.importance >= IMPORTANT),
        ],
        recalled=[each for each in entries if each.id in found],
        companions=companions,
        asks_back=intents.recalls,
    )
    return compose(choice, max_tokens, now_us)


def _once_each(entries: Iterable[Entry]) -> list[Entry]:
    """What several of the namespaces say in the same words takes room once."""
    scopes: dict[tuple[object, ...], Scope] = {}
    kept: dict[str, Entry] = {}
    for entry in entries:
        words = entry.subject, entry.text, entry.kind, entry.status, entry.claims[0].happened_on
        if scopes.setdefault(words, entry.scope) == entry.scope:
            kept.setdefault(entry.id, entry)
    return list(kept.values())


async def _companions(
    store: ScopedStore, scope: Scope, entries: Sequence[Entry], now_us: int
) -> dict[str, list[Entry]]:
    """By id, what replaced a memory or conflicts with it. The store is read only if some are not at hand."""
    known = {each.id: each for each in entries}
    disputed, asked = any(each.status == "disputed" for each in entries), set(known)
    for _ in range(_SUCCESSOR_READS):
        missing = {each.superseded_by for each in known.values() if each.superseded_by} - asked
        known |= {each.id: each for each in await store.related(scope, missing, disputed)}
        disputed, asked = False, asked | missing
    sides = rivals([each for each in known.values() if each.status_at(now_us) == "disputed"])
    return {each.id: [known[id] for id in sides.get(each.id, ())] or _heirs(each, known) for each in entries}


def _heirs(entry: Entry, known: Mapping[str, Entry]) -> list[Entry]:
    """What replaced it, and the last known of those that followed."""
    line: dict[str, Entry] = {}
    while entry.superseded_by and entry.superseded_by in known and entry.superseded_by not in line:
        entry = known[entry.superseded_by]
        line[entry.id] = entry
    heirs = [each for each in line.values() if not each.corrected]
    return heirs[:1] + heirs[1:][-1:]
