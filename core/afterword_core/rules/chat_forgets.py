"""A user's request, made in chat, to forget something."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.records import Claim
from afterword.text import normalise, terms
from afterword_core.entries import Entry, Forget, Removal, Statement
from afterword_core.records import Command
from afterword_core.rules import decisions
from afterword_core.rules.mentions import order


def reachable(request: Statement, entry: Entry) -> bool:
    """A speaker can have forgotten only what was said about them, and before the request."""
    if request.claim is None or entry.status == "removed":
        return False
    first = next(each for each in entry.statements if each.claim)
    earlier = order(first) < order(request) or (
        first.said_us == request.said_us and first.session != request.session
    )
    own = normalise(entry.subject) == normalise(request.claim.subject)
    return own and earlier and first.turn != request.turn


def named(claim: Claim, entry: Entry) -> bool:
    """With no model to judge: whether the request gives the memory's attribute, or all its own words are there."""
    held = set(terms(f"{entry.text} {entry.value} {entry.attribute}"))
    if claim.attribute and claim.attribute == entry.attribute:
        return held.issuperset(terms(claim.value))
    wanted = set(terms(claim.value if not claim.attribute else "") or terms(claim.text)) - set(
        terms(claim.subject)
    )
    return bool(wanted) and wanted <= held


def of_memory(request: Statement, target: Entry, sharing: Sequence[Entry]) -> Removal:
    """The forget of one memory, up to the time of the request. What was said again since then stays."""
    command = Command(f"{request.id} {target.id}", target.scope, "forget", request.said_us, request.sent_us)
    return replace(decisions.forget(command, target, sharing), said_us=request.said_us)


def standing(request: Statement, kept: Iterable[Statement]) -> Forget:
    """Records the request, and forgets by attribute what was said before it but has yet to arrive."""
    has_value = bool(request.claim and request.claim.value)
    return Forget(
        request.id,
        request.said_us,
        request.sent_us,
        kins=(request.kin,) if has_value or not request.slot else (request.kin, request.slot),
        turn=request.turn,
        spares=tuple(sorted({each.id for each in kept})),
    )
