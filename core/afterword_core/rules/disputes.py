"""Which pairs of facts are put to the arbiter, and the limits on what its verdict may change.

A verdict only links two facts. Event time then decides which of them holds, and nothing is deleted.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from afterword.policy import DISLIKES, LIKES
from afterword.records import Claim
from afterword.text import terms
from afterword_core.entries import Entry, Mention
from afterword_core.ports import Neighbour, Relation
from afterword_core.rules.candidates import comparable, names, ranked
from afterword_core.rules.keys import exact, kin

NEIGHBOURS = 8
MAX_CANDIDATES = 3
MAX_CASES = 12

_NUMBER = re.compile(r"\d+")


def open_question(draft: Entry) -> bool:
    """Whether a verdict on a new entry could change anything: it is current, or it is a retraction."""
    return draft.status == "current" or (draft.status == "superseded" and draft.mentions[0].act == "retract")


def candidates(draft: Entry, neighbours: Sequence[Neighbour]) -> list[Entry]:
    """The few stored memories that upkeep compares with another. The rules have settled those of one slot."""
    slot = draft.mentions[0].slot if not draft.mentions[0].taste else ""
    near = [each for each, _ in neighbours if comparable(draft, each) and slot not in each.keys]
    return ranked(draft, near, names)[:MAX_CANDIDATES]


def unchanged(judged: Entry, now: Entry | None) -> bool:
    return now is not None and (now.text, now.status) == (judged.text, judged.status)


def link(mention: Mention, judged: Entry, relation: Relation) -> Mention:
    """The mention, tied to the judged memory as far as the verdict is believable."""
    old, claim = judged.mentions[0], mention.claim
    if claim is None:
        return mention
    if judged.status == "pending":
        return _as_repeat(mention, claim, judged) if relation == "same" else mention
    if mention.act == "retract":
        return _link_ending(mention, old, relation)
    if relation == "same":
        known = old.facts[0] in mention.facts or _differ(claim, judged)
        return mention if known else replace(mention, facts=(*mention.facts, old.facts[0]))
    mention = _apart(mention, claim, judged)
    in_slot = bool(mention.slot) and mention.slot == old.slot
    if relation == "both":
        return _beside(mention, old, in_slot)
    if judged.kind == "episode":
        return mention  # What happened stays true, whatever happened next.
    if in_slot and not old.adds and not (mention.taste and kin(mention) == kin(old)):
        # The slot ends the earlier one, and a chain with no other links stays cheap to extend.
        return replace(mention, adds=False) if relation == "replaces" else mention
    if relation == "replaces" and not _beside_the_point(mention, claim, judged):
        return replace(mention, rivals=(*mention.rivals, old.facts[0]))
    return replace(mention, doubts=(*mention.doubts, old.facts[0]))


def _link_ending(ending: Mention, old: Mention, relation: Relation) -> Mention:
    if relation == "both":
        return replace(ending, spares=(*ending.spares, old.facts[0]))
    if old.act != "retract":
        return replace(ending, rivals=(*ending.rivals, old.facts[0]))
    repeats = relation == "same" and ending.stands and old.stands
    return replace(ending, facts=(*ending.facts, old.facts[0])) if repeats else ending


def _apart(mention: Mention, claim: Claim, judged: Entry) -> Mention:
    """Without the key that would merge it with the judged memory as a plain rewording."""
    reworded = all(exact(claim.text) != exact(each.text) for each in judged.claims)
    shared = (
        reworded and len(mention.facts) > 1 and any(kin(each) == kin(mention) for each in judged.mentions)
    )
    return replace(mention, facts=mention.facts[1:]) if shared else mention


def _beside(mention: Mention, old: Mention, in_slot: bool) -> Mention:
    if old.act == "retract":
        return replace(mention, spares=(*mention.spares, old.facts[0]))
    same_taste = mention.taste and kin(mention) == kin(old)
    return replace(mention, adds=True) if in_slot and not (old.adds or same_taste) else mention


def _as_repeat(mention: Mention, claim: Claim, pending: Entry) -> Mention:
    """One more source of a pending memory. It takes that text, so an approval serves only what was reviewed."""
    old = pending.mentions[0]
    if not mention.held or _differ(claim, pending):
        return mention
    said = replace(pending.claims[0], evidence=claim.evidence, exchange=claim.exchange)
    return replace(mention, claim=said, facts=old.facts, wording=old.wording, kin=kin(old), slot=old.slot)


def _differ(claim: Claim, judged: Entry) -> bool:
    """Whether merging the two would lose something: an opposite taste, another number or another value."""
    if {claim.attribute, judged.attribute} == {LIKES, DISLIKES}:
        return True
    new, old = (set(_NUMBER.findall(text)) for text in (claim.text, judged.text))
    if new - old and old - new:
        return True
    if claim.value and claim.attribute == judged.attribute and _only_signs_differ(claim.value, judged.value):
        return True
    alike = _names(claim.value, judged.text) or _names(judged.value, claim.text)
    return bool(claim.value and judged.value) and claim.attribute == judged.attribute and not alike


def _only_signs_differ(one: str, other: str) -> bool:
    return exact(one) != exact(other) and exact(one).strip("+\u2212") == exact(other).strip("+\u2212")


def _names(value: str, text: str) -> bool:
    said = " ".join(terms(text))
    return any(term in said for term in terms(value))


def _beside_the_point(mention: Mention, claim: Claim, judged: Entry) -> bool:
    """A home or a job ends by a retraction or a change of that rank. A lesser fact can only dispute it."""
    one_value = judged.mentions[0].slot and judged.attribute not in (LIKES, DISLIKES)
    return bool(one_value and claim.attribute) and claim.attribute != judged.attribute and not mention.slot
