"""Which pairs of facts are put to the arbiter, and the limits on what its verdict may change.

A verdict only links two facts. Event time then decides which of them holds, and nothing is deleted.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from afterword.memory import Entry, Mention
from afterword.policy import DISLIKES, LIKES
from afterword.ports import Neighbour, Relation
from afterword.records import USER, Claim
from afterword.text import normalise, terms

NEIGHBOURS = 8
MAX_CANDIDATES = 3
MAX_CASES = 12

# The least cosine at which a pair is put to the arbiter. The more the structure agrees, the less is asked.
_SAME_ATTRIBUTE = 0.45
_SHARED_WORDS = 0.55
_OTHERWISE = 0.7
# Two texts that name the same speaker look more alike than they are, so the floor rises by this share of its gap to 1.
_NAME_PULL = 0.3

_NUMBER = re.compile(r"\d+")


def open_question(draft: Entry) -> bool:
    """Whether a verdict on a new entry could change anything: it is current, or it is a retraction."""
    return draft.status == "current" or (draft.status == "superseded" and draft.mentions[0].act == "retract")


def candidates(draft: Entry, neighbours: Sequence[Neighbour]) -> list[Entry]:
    near = [
        entry
        for entry, cosine in neighbours
        if cosine >= _SAME_ATTRIBUTE and cosine >= _floor(draft, entry) and _comparable(draft, entry)
    ]
    return near[:MAX_CANDIDATES]


def _comparable(draft: Entry, entry: Entry) -> bool:
    if entry.mentions[0].retires_us is not None:
        return False  # A summary resembles many episodes, and is the same as none.
    days = {each.claims[0].happened_on for each in (draft, entry) if each.kind == "episode"} - {None}
    same_slot = draft.mentions[0].slot and draft.mentions[0].slot == entry.mentions[0].slot
    return normalise(draft.subject) == normalise(entry.subject) and len(days) < 2 and not same_slot


def _floor(draft: Entry, entry: Entry) -> float:
    if draft.attribute and draft.attribute == entry.attribute:
        return _SAME_ATTRIBUTE
    shared = set(terms(draft.value or draft.text)) & set(terms(entry.value or entry.text))
    floor = _SHARED_WORDS if shared.difference(terms(draft.subject)) else _OTHERWISE
    named = draft.subject != USER and draft.subject in draft.text and draft.subject in entry.text
    return floor + _NAME_PULL * (1 - floor) if named else floor


def unchanged(judged: Entry, now: Entry | None) -> bool:
    return now is not None and (now.text, now.status) == (judged.text, judged.status)


def link(mention: Mention, judged: Entry, relation: Relation) -> Mention:
    """The mention, tied to the judged memory as far as the verdict is believable."""
    fact, claim = judged.mentions[0].facts[0], mention.claim
    if claim is None:
        return mention
    if mention.act == "retract":
        return replace(mention, rivals=(*mention.rivals, fact))
    if relation == "same":
        return mention if _differ(claim, judged) else replace(mention, facts=(*mention.facts, fact))
    if judged.kind == "episode":
        return mention  # What happened stays true, whatever happened next.
    if relation == "replaces" and not _beside_the_point(claim, judged):
        return replace(mention, rivals=(*mention.rivals, fact))
    return replace(mention, doubts=(*mention.doubts, fact))


def _differ(claim: Claim, judged: Entry) -> bool:
    """Whether merging the two would lose something: an opposite taste, another number or another value."""
    if {claim.attribute, judged.attribute} == {LIKES, DISLIKES}:
        return True
    new, old = (set(_NUMBER.findall(text)) for text in (claim.text, judged.text))
    if new - old and old - new:
        return True
    alike = _names(claim.value, judged.text) or _names(judged.value, claim.text)
    return bool(claim.value and judged.value) and claim.attribute == judged.attribute and not alike


def _names(value: str, text: str) -> bool:
    said = " ".join(terms(text))
    return any(term in said for term in terms(value))


def _beside_the_point(claim: Claim, judged: Entry) -> bool:
    """A home or a job ends by a new value or a retraction. A fact about something else can only dispute it."""
    one_value = judged.mentions[0].slot and judged.attribute not in (LIKES, DISLIKES)
    return bool(one_value and claim.attribute) and claim.attribute != judged.attribute
