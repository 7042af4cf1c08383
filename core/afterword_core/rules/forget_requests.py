"""A request to forget that gives words, and no memory's id.

It is a claim that `forgets`. One that was made in chat describes what is to go. One that follows a `forget` command
has the forgotten text, and `cites` its sources: it asks for the same fact in other memories.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.records import Claim, Evidence, Scope
from afterword.text import digest, terms
from afterword.times import MINUTE
from afterword_core.entries import Derived, Entry, Forget, Hold, Mention, Removal, Statement
from afterword_core.records import Command
from afterword_core.rules import decisions, echoes
from afterword_core.rules.mentions import key, mention_id, order

EVERYTHING = "everything"
"""The attribute of a request to forget all about its speaker."""
FORGET_REQUESTED = "forget_requested"
"""Why the likely targets of an open request are pending."""

_MEMORIES_PER_FORGET = 200


def is_request(mention: Mention) -> bool:
    return bool(mention.claim and mention.claim.forgets)


def after_command(forget: Mention, target: Entry) -> Claim | None:
    """None for any other decision, for a summary, which tells many facts, and for a version that was wrong."""
    if (
        not isinstance(forget, Forget)
        or target.recap
        or target.corrected
        or isinstance(target.first, Derived)
    ):
        return None
    sources = tuple(replace(each, quote="") for each in target.evidence)
    evidence = Evidence(digest(forget.id, "elsewhere"), "", forget.said_us, forget.sent_us)
    member = target.claims[0].member
    return Claim(target.text, evidence, subject=target.subject, cites=sources, forgets=True, keyed_as=member)


def reachable(request: Statement, entry: Entry) -> bool:
    """A speaker can have forgotten only recaps and what was said about them, and only from before the request."""
    claim = request.claim
    if claim is None or entry.status == "removed":
        return False
    if claim.cites and is_rewrite(entry.last, claim.cites[-1].said_us, request.said_us):
        return False
    first = next(each for each in entry.statements if each.claim)
    earlier = order(first) < order(request) or (
        first.said_us == request.said_us and first.session != request.session
    )
    own = request.bears_on(first) if entry.recap else entry.speaker == claim.speaker
    return own and earlier and first.turn != request.turn


def is_rewrite(statement: Statement, said_us: int, forgotten_us: int) -> bool:
    """Whether it rewords a memory with these times. An agent's tools state the new text, and then forget the old."""
    return statement.origin == "agent" and statement.said_us > max(said_us, forgotten_us - MINUTE)


def named(claim: Claim, entry: Entry) -> bool:
    """Whether a request in chat gives the memory's attribute, or all its own words are there."""
    if claim.cites or claim.attribute == EVERYTHING:
        return not claim.cites
    held = set(terms(f"{entry.text} {entry.value} {entry.attribute}"))
    if claim.attribute and claim.attribute == entry.attribute:
        return held.issuperset(terms(claim.value))
    wanted = set(terms(claim.value if not claim.attribute else "") or terms(claim.text))
    wanted.difference_update(terms(claim.subject))
    return bool(wanted) and wanted <= held and bool(entry.recap or echoes.states(entry.claims[0], wanted))


def of_memories(request: Statement, targets: Sequence[tuple[Entry, Sequence[Entry]]]) -> list[Removal]:
    """Removes these memories up to the time of the request. Each comes with the entries of its `sharing_keys`."""
    marks = []
    for target, sharing in targets:
        id = f"{request.id} {target.id}"
        command = Command(id, target.scope, "forget", request.said_us, request.sent_us)
        mark = decisions.forget(command, target, sharing)
        authors = dict.fromkeys((*request.authors, *(() if target.recap else mark.authors)))
        marks.append(replace(mark, said_us=request.said_us, authors=tuple(authors)))
    if not (request.claim and request.claim.attribute == EVERYTHING):
        return marks
    forgets = [each for each in marks if isinstance(each, Forget)]
    starts = range(0, len(forgets), _MEMORIES_PER_FORGET)
    joined = [_joined(forgets[start : start + _MEMORIES_PER_FORGET]) for start in starts]
    return [*joined, *(each for each in marks if not isinstance(each, Forget))]


def _joined(forgets: Sequence[Forget]) -> Forget:
    """One mark for many memories. It goes by their facts alone, since `wide_keys` cover the rest."""
    facts = tuple(sorted({fact for each in forgets for fact in each.facts}))
    covers = tuple(sorted({key for each in forgets if not each.facts for key in each.covers}))
    first = forgets[0]
    return Forget(first.id, first.said_us, first.sent_us, facts, covers, authors=first.authors)


def record(request: Statement) -> Forget:
    """Says that the request was dealt with, and removes nothing."""
    return Forget(request.id, request.said_us, request.sent_us, turn=request.turn, authors=request.authors)


def standing(scope: Scope, request: Statement, kept: Iterable[Statement]) -> Forget:
    """The record of a request that also covers what was said before it, and has yet to arrive."""
    claim = request.claim
    kins = (request.kin, request.slot) if request.slot and not (claim and claim.value) else (request.kin,)
    if claim and claim.attribute == EVERYTHING:
        kins = wide_keys(scope, claim.speaker)
    return replace(record(request), kins=kins, spares=tuple(sorted({each.id for each in kept})))


def wide_keys(scope: Scope, speaker: str = "") -> tuple[str, str]:
    """Those of a forget of everything: the first finds any such forget, and the second one by this speaker."""
    return key(scope, EVERYTHING), key(scope, EVERYTHING, speaker)


def is_outrun(scope: Scope, statement: Statement, wide: Iterable[Mention]) -> bool:
    """Whether a forget of everything was applied before this earlier statement arrived."""
    claim = statement.claim
    if claim is None:
        return False
    wanted = wide_keys(scope, claim.speaker)[0 if claim.recap else 1]
    return any(
        isinstance(each, Forget)
        and wanted in each.kins
        and each.bears_on(statement)
        and statement.said_us <= each.said_us
        and statement.id not in each.spares
        for each in wide
    )


def hold(scope: Scope, request: Statement, likely: Iterable[Entry]) -> Hold:
    """Says that the request is open, and hides its likely targets until someone decides about each."""
    facts = tuple(sorted({each.first.facts[0] for each in likely}))
    times = request.said_us, request.sent_us
    return Hold(hold_id(scope, request.id), *times, facts, FORGET_REQUESTED, authors=request.authors)


def hold_id(scope: Scope, request_id: str) -> str:
    return mention_id(scope, request_id, "open")
