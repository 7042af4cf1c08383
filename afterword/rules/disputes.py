"""What is worth asking the arbiter, and how little its answer may do.

A verdict only links two facts. Event time then decides which of them holds, and nothing is deleted.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from afterword.memory import Entry, Mention
from afterword.ports import Neighbour, Relation
from afterword.text import normalise, terms

NEIGHBOURS = 8
MAX_CANDIDATES = 3
MAX_CASES = 12

# The least cosine at which a pair is put to the arbiter. The more the structure agrees, the less is asked.
_SAME_ATTRIBUTE = 0.45
_SHARED_WORDS = 0.55
_OTHERWISE = 0.7


def open_question(draft: Entry) -> bool:
    return draft.status == "current" or (draft.status == "superseded" and draft.mentions[0].act == "retract")


def candidates(draft: Entry, neighbours: Sequence[Neighbour]) -> list[Entry]:
    near = [
        entry for entry, cosine in neighbours if _comparable(draft, entry) and cosine >= _floor(draft, entry)
    ]
    return near[:MAX_CANDIDATES]


def _comparable(draft: Entry, entry: Entry) -> bool:
    days = {each.claims[0].happened_on for each in (draft, entry) if each.kind == "episode"} - {None}
    same_slot = draft.mentions[0].slot and draft.mentions[0].slot == entry.mentions[0].slot
    return normalise(draft.subject) == normalise(entry.subject) and len(days) < 2 and not same_slot


def _floor(draft: Entry, entry: Entry) -> float:
    if draft.attribute and draft.attribute == entry.attribute:
        return _SAME_ATTRIBUTE
    shared = set(terms(draft.value or draft.text)) & set(terms(entry.value or entry.text))
    return _SHARED_WORDS if shared else _OTHERWISE


def unchanged(judged: Entry, now: Entry | None) -> bool:
    return now is not None and (now.text, now.status) == (judged.text, judged.status)


def link(mention: Mention, judged: Entry, relation: Relation) -> Mention:
    fact = judged.mentions[0].facts[0]
    if mention.act == "retract":
        return replace(mention, rivals=(*mention.rivals, fact))
    if relation == "same":
        return replace(mention, facts=(*mention.facts, fact))
    if judged.kind == "episode":
        return mention  # What happened stays true, whatever happened next.
    if relation == "replaces":
        return replace(mention, rivals=(*mention.rivals, fact))
    return replace(mention, doubts=(*mention.doubts, fact))
