"""Which pairs of facts are put to the arbiter, and the limits on what its verdict may change.

A verdict only links two facts. Event time then decides which of them holds, and nothing is deleted.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from afterword.policy import DISLIKES, LIKES
from afterword.records import Claim
from afterword.text import terms
from afterword_core.entries import (
    Entry,
    Link,
    Retraction,
    Statement,
    Tie,
)
from afterword_core.ports import Neighbour, Relation
from afterword_core.rules import mentions, unjudged, wording
from afterword_core.rules.candidates import comparable, is_over, ranked, words_of
from afterword_core.rules.keys import exact

NEIGHBOURS = 8
MAX_CANDIDATES = 3
MAX_CASES = 12

_NUMBER = re.compile(r"\d+")


class Finding(NamedTuple):
    """How a new statement relates to a memory."""

    entry: Entry
    relation: Relation
    keeps: str = ""
    """Words of the memory that still hold, though it is replaced."""
    judged: bool = True
    """False for a guess of the rules."""


def candidates(draft: Entry, neighbours: Sequence[Neighbour]) -> list[Entry]:
    """The few stored memories that upkeep compares with another. The rules have settled those of one slot."""
    slot = draft.first.slot if not draft.first.taste else ""
    near = [each for each in neighbours if comparable(draft, each.entry) and slot not in each.entry.keys]
    return [each.entry for each in ranked(draft, near, words_of)[:MAX_CANDIDATES]]


def unchanged(judged: Entry, now: Entry | None) -> bool:
    return now is not None and (now.text, now.status) == (judged.text, judged.status)


def link(mention: Statement, finding: Finding) -> tuple[Statement, list[Link]]:
    """The statement, and its links to the memory as far as the finding is believable."""
    judged, relation = finding.entry, finding.relation
    old, claim = judged.first, mention.claim
    if claim is None or claim.recap or judged.recap:
        return mention, []
    if judged.status == "pending":
        return _as_repeat(mention, claim, judged) if relation == "same" else mention, []
    keeps = wording.kept_part(judged.text, finding.keeps) if old.said_us <= mention.said_us else None
    if isinstance(mention, Retraction):
        tie = _ending_tie(mention, old, relation)
    elif relation == "same":
        tie = None if old.facts[0] in mention.facts or _differ(claim, judged) else "same"
    else:
        mention = _apart(mention, claim, judged)
        # A stored statement may have a guess of the rules to outrank.
        explicit = bool(keeps or (mention.unjudged and unjudged.relation(claim, judged)))
        tie = _tie(mention, claim, judged, relation, explicit)
    if tie is None:
        return mention, []
    wrong = relation == "corrects" and tie != "conflicts"
    made = mentions.link(mention, tie, old.facts[0], wrong=wrong, judged=finding.judged)
    return mention, [replace(made, keeps=keeps) if tie == "replaces" else made]


def _tie(mention: Statement, claim: Claim, judged: Entry, relation: Relation, explicit: bool) -> Tie | None:
    """None where the rules need no link, since a chain without any stays cheap to extend."""
    old = judged.first
    in_slot = bool(mention.slot) and mention.slot == old.slot
    excluded = in_slot and not (old.adds or mention.adds or (mention.taste and mention.kin == old.kin))
    is_field = claim.profiled and claim.attribute == judged.attribute
    is_settled = claim.profiled == "outright" and (in_slot or claim.adds)
    if is_field and (is_settled or (excluded and relation in ("both", "conflicts"))):
        return None  # The tenant has said how many values hold, and no verdict outranks that.
    if relation == "both":
        return "both" if excluded or explicit or isinstance(old, Retraction) else None
    if relation == "corrects":
        return "conflicts" if _beside_the_point(mention, claim, judged) else "replaces"
    if relation == "replaces" and is_over(judged):
        return "both" if explicit else None  # What happened stays true, whatever happened next.
    if relation == "replaces" and not _beside_the_point(mention, claim, judged):
        return None if excluded and not explicit else "replaces"
    return "conflicts"


def _ending_tie(ending: Retraction, old: Statement, relation: Relation) -> Tie | None:
    if relation == "both":
        return "spares"
    if not isinstance(old, Retraction):
        return "ends"
    return "same" if relation == "same" and ending.stands and old.stands else None


def _apart(mention: Statement, claim: Claim, judged: Entry) -> Statement:
    """Without the key that would merge it with the judged memory as a plain rewording."""
    reworded = all(exact(claim.text) != exact(each.text) for each in judged.claims)
    shared = (
        reworded and len(mention.facts) > 1 and any(each.kin == mention.kin for each in judged.statements)
    )
    return replace(mention, facts=mention.facts[1:]) if shared else mention


def _as_repeat(mention: Statement, claim: Claim, pending: Entry) -> Statement:
    """One more source of a pending memory. It takes that text, so an approval serves only what was reviewed."""
    old = pending.first
    if not mention.held or _differ(claim, pending):
        return mention
    said = replace(pending.claims[0], evidence=claim.evidence, exchange=claim.exchange)
    return replace(mention, claim=said, facts=old.facts, wording=old.wording, kin=old.kin, slot=old.slot)


def _differ(claim: Claim, judged: Entry) -> bool:
    """Whether merging the two would lose something: an opposite taste, another number or another value."""
    if {claim.attribute, judged.attribute} == {LIKES, DISLIKES}:
        return True
    if claim.profiled or any(each.profiled for each in judged.claims):
        return (claim.attribute, exact(claim.value)) != (judged.attribute, exact(judged.value))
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


def _beside_the_point(mention: Statement, claim: Claim, judged: Entry) -> bool:
    """A home or a job ends by a retraction or a change of that rank. A lesser fact can only dispute it."""
    one_value = judged.first.slot and judged.attribute not in (LIKES, DISLIKES)
    return bool(one_value and claim.attribute) and claim.attribute != judged.attribute and not mention.slot
