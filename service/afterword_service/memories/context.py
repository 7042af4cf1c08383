"""Choosing the memories of a context block. It decodes a bounded number, however much is known of the user."""

from collections.abc import Mapping, Sequence

from afterword.context import Context
from afterword.records import Scope
from afterword_core.block import Choice, compose
from afterword_core.entries import Entry
from afterword_core.style import STYLES
from afterword_core.views.history import rivals
from afterword_sinks.qdrant.filters import SERVED, AtLeast, Clause, HasId, OneOf, recallable, visible
from afterword_sinks.qdrant.store import ScopedStore
from afterword_sinks.search.query import Search, search
from afterword_sinks.search.working_set import WorkingSet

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

_NAMED = Clause(
    should=[OneOf("attribute", ESSENTIAL_ATTRIBUTES + PROFILE_ATTRIBUTES), OneOf("kind", ["instruction"])]
)
_OF_OTHERS = Clause(
    should=[
        OneOf("attribute", ESSENTIAL_ATTRIBUTES),
        OneOf("kind", ["instruction"]),
        AtLeast("importance", ESSENTIAL),
    ]
)
_STANDING_AT_MOST, _IMPORTANT_AT_MOST, _RECALLED_AT_MOST = 128, 32, 500
_SUCCESSORS = 3
_SHORT_MEMORY_TOKENS, _USUAL_MEMORY_TOKENS = 10, 20


async def build_context(
    store: ScopedStore,
    scope: Scope,
    query: str,
    now_us: int,
    max_tokens: int,
    relevant_only: bool = False,
    member: str = "",
) -> Context:
    """What is always wanted, then what ranks best for the query until the budget is used.

    A blank query recalls nothing. With `relevant_only`, it recalls only what a search would find.
    `member` is who is answered, if the store reads groups. What the others said there takes none of their room.
    """
    if (known := await store.working_set(scope)) is None:
        return compose(Choice(), max_tokens, now_us)
    holding, shown = known.meeting(*visible(SERVED, now_us, None, None)), recallable(None)
    own = holding & known.meeting(OneOf("member", ["", member]))
    parts = [
        (own & known.meeting(_NAMED), _STANDING_AT_MOST),
        (own & known.meeting(AtLeast("importance", ESSENTIAL)), _STANDING_AT_MOST),
        (own & known.meeting(AtLeast("importance", IMPORTANT)), _IMPORTANT_AT_MOST),
    ]
    if (others := holding & ~own).any():
        parts.append((others & known.meeting(_OF_OTHERS), _STANDING_AT_MOST))
    places = [place for among, most in parts for place in among.nonzero()[0][:most].tolist()]
    known.expect(places)

    async def block_of(recalled: list[Entry], asks_back: float = 0) -> Context:
        standing = list((await known.entries(places)).values())
        return compose(
            await _choice(known, standing, recalled, asks_back, member, now_us), max_tokens, now_us
        )

    enough = min(_RECALLED_AT_MOST, max_tokens // _SHORT_MEMORY_TOKENS)
    if not (enough and query.strip()):
        return await block_of([])
    count = int(holding.sum())
    if (
        not relevant_only
        and count * _USUAL_MEMORY_TOKENS <= max_tokens
        and count == known.meeting(*shown).sum()
    ):
        # If nothing has ended and all of it fits, no ranking could change the block, and the query needs no vector.
        everything = _once_each(await known.first(holding))
        if len((block := await block_of(everything)).memories) == len(everything):
            return block
    ranked, intents = await search(known, Search(shown, query, now_us, enough, relevant_only, past=True))
    return await block_of([entry for entry, _ in ranked], intents.recalls)


async def _choice(
    known: WorkingSet,
    standing: list[Entry],
    recalled: list[Entry],
    asks_back: float,
    member: str,
    now_us: int,
) -> Choice:
    # What ranks comes first in every part, and then the newest.
    entries = _once_each([*recalled, *sorted(standing, key=lambda entry: (-entry.valid_from_us, entry.id))])
    holding = [each for each in entries if each.status_at(now_us) in SERVED and not each.recap]
    of_user = [each for each in holding if each.kind != "instruction"]
    lasting = [each for each in of_user if each.kind != "episode"]
    found = {entry.id for entry in recalled}
    others = {each.id for each in of_user if each.scope.group and each.user_id not in ("", member)}
    # A style is shown as evidence, like any preference. Only approved words stand as a request.
    essential = [
        *(each for each in lasting if each.attribute in ESSENTIAL_ATTRIBUTES),
        *(each for each in of_user if each.importance >= ESSENTIAL),
    ]
    lasting = [each for each in lasting if each.id not in others]
    return Choice(
        essential=[each for each in essential if each.id not in others],
        instructions=[each for each in holding if each.kind == "instruction"],
        profile=[
            *(each for name in PROFILE_ATTRIBUTES for each in lasting if each.attribute == name),
            *(each for each in lasting if each.importance >= IMPORTANT),
            *(each for each in essential if each.id in others),
        ],
        recalled=[each for each in entries if each.id in found],
        companions=await _companions(known, entries, now_us),
        asks_back=asks_back,
        member=member,
    )


def _once_each(entries: Sequence[Entry]) -> list[Entry]:
    """What several of the namespaces say in the same words takes room once."""
    if len({each.scope for each in entries}) == 1:
        return list({each.id: each for each in entries}.values())
    scopes: dict[tuple[object, ...], Scope] = {}
    kept: dict[str, Entry] = {}
    for entry in entries:
        said = entry.text, entry.kind, entry.status, entry.claims[0].happened_on
        words = entry.user_id, entry.subject, *said
        if scopes.setdefault(words, entry.scope) == entry.scope:
            kept.setdefault(entry.id, entry)
    return list(kept.values())


async def _companions(known: WorkingSet, entries: Sequence[Entry], now_us: int) -> dict[str, list[Entry]]:
    """By id, what replaced a memory or conflicts with it."""
    tied = [each for each in entries if each.superseded_by or each.status == "disputed"]
    near = {each.id: each for each in tied}
    if any(each.status == "disputed" for each in tied):
        near |= {each.id: each for each in await known.first(known.meeting(OneOf("status", ["disputed"])))}
    for _ in range(_SUCCESSORS):
        if missing := {each.superseded_by for each in near.values() if each.superseded_by} - near.keys():
            found = await known.first(known.meeting(HasId(list(missing)), *recallable(None)))
            near |= {each.id: each for each in found}
    near |= {each.id: each for each in entries}
    sides = rivals([each for each in near.values() if each.status_at(now_us) == "disputed"])
    return {each.id: [near[id] for id in sides.get(each.id, ())] or _heirs(each, near) for each in tied}


def _heirs(entry: Entry, known: Mapping[str, Entry]) -> list[Entry]:
    """What replaced it, and the last known of those that followed."""
    line: dict[str, Entry] = {}
    while entry.superseded_by and entry.superseded_by in known and entry.superseded_by not in line:
        entry = known[entry.superseded_by]
        line[entry.id] = entry
    heirs = [each for each in line.values() if not each.corrected]
    return heirs[:1] + heirs[1:][-1:]
