"""A request not to remember part of a chat, where it reaches beyond its own window.

It is kept as a wordless `Forget` that its session's key finds, so it holds over restarts and in whatever order
the windows arrive. It covers its speaker's statements and the session's recaps.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from msgspec.structs import replace

from afterword.records import Claim, Scope, Turn
from afterword.text import digest, normalise
from afterword_core.entries import Forget, Statement
from afterword_core.rules.mentions import mention_id

ATTRIBUTE = "off_record"
"""That of a claim which is such a request. Its value is a `Reach`."""

Reach = Literal["last", "rest", "all", "resume"]
"""The speaker's last turn, the rest of the chat, or all of it. `resume` ends the last two."""


def is_request(statement: Statement) -> bool:
    return bool(statement.claim and statement.claim.forgets and statement.claim.attribute == ATTRIBUTE)


def resumes(request: Statement) -> bool:
    return bool(request.claim and request.claim.value == "resume")


def points_back(claim: Claim) -> bool:
    return claim.forgets and (claim.attribute, claim.value) == (ATTRIBUTE, "last")


def pointed(request: Claim, asking: Turn, session: Iterable[Turn]) -> Claim:
    """With the time of the turn that it means. That turn may have left no memory, and one before it must stay."""
    own = (each for each in session if each.role == "user" and _speaker(each) == _speaker(asking))
    earlier = (each.said_us for each in own if _time(each) < _time(asking))
    return replace(request, points_to_us=max(earlier, default=0))


def _speaker(turn: Turn) -> str | None:
    return turn.author or turn.name


def mark(request: Statement) -> Forget:
    reach, speaker = (request.claim.value, _subject(request.claim)) if request.claim else ("", "")
    covers = _key(request.session, reach, speaker), _key(request.session, reach, "")
    at, points_to_us = _time(request), request.claim.points_to_us if request.claim else 0
    return Forget(
        request.id,
        *at,
        covers=covers,
        turn=request.session,
        points_to_us=points_to_us,
        authors=request.authors,
    )


def kept_of(mark: Forget, request: Statement, stored: Sequence[Statement]) -> Forget:
    """Once `last` has found its turn, it covers no other. A replay would else apply it to each earlier window."""
    found = (
        request.claim
        and request.claim.value == "last"
        and any(_time(each) < _time(mark) for each in filter(mark.bears_on, stored))
    )
    return replace(mark, covers=()) if found else mark


def covered(
    statements: Sequence[Statement], marks: Sequence[Forget], known: Sequence[Statement]
) -> list[Statement]:
    """Those of `statements` that the marks cover. `known` are all of the session's, which say what came last."""
    return [each for each in statements if _is_covered(each, marks, known)]


def removal(scope: Scope, request: Statement, statements: Iterable[Statement]) -> Forget:
    """Takes the text from what was stored before the request was heard of."""
    stored = list(statements)
    said_us = max(each.said_us for each in (request, *stored))
    turns = tuple(sorted({each.turn for each in stored}))
    return Forget(
        removal_id(scope, request.id), said_us, request.sent_us, covers=turns, authors=request.authors
    )


def removal_id(scope: Scope, request_id: str) -> str:
    return mention_id(scope, request_id, ATTRIBUTE)


def _is_covered(statement: Statement, marks: Sequence[Forget], known: Sequence[Statement]) -> bool:
    claim, at = statement.claim, _time(statement)
    if claim is None or claim.forgets:
        return False
    speaker, marks = _subject(claim), [each for each in marks if each.bears_on(statement)]
    known = list(filter(statement.bears_on, known))
    asked = {
        reach: [each for each in marks if _key(statement.session, reach, speaker) in each.covers]
        for reach in get_args(Reach)
    }
    since = [*map(_time, asked["all"]), *(each for each in map(_time, asked["rest"]) if each < at)]
    if since and not any(max(since) < _time(each) <= at for each in asked["resume"]):
        return True
    turns = [_time(each) for each in known if not (each.claim and each.claim.recap == "reply")]
    return any(
        at < _time(request) and not any(at < each < _time(request) for each in turns)
        for request in asked["last"]
        if statement.said_us >= request.points_to_us
        or claim.recap == "chat"  # A summary may tell of later turns.
    )


def _subject(claim: Claim) -> str:
    """In a group, a mark's `authors` say whose it is."""
    return "" if claim.recap or claim.member else claim.subject


def _time(act: Statement | Forget | Turn) -> tuple[int, int]:
    return act.said_us, act.sent_us


def _key(session: str, reach: str, speaker: str) -> str:
    return digest(ATTRIBUTE, session, reach, normalise(speaker), size=8)
