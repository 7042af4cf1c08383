"""Putting one reading of a turn in the place of another, as a tenant's promotion and its rollback do.

A turn's *reading* is what an extractor made of it: its statements that still have their text, and their links. All
else is the user's own doing, and no swap touches it: commands, corrections, and what a forget has left of a statement.
Those name turns and facts by key, so `derive` applies them to the new reading as it did to the old.

A promotion leaves its time on all that it brings, and a *blank* where the new reading is empty. So its rollback finds
what to take back, and the old extraction, which is still in the log, is never applied again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from afterword.records import Scope
from afterword.text import digest
from afterword_core.entries import (
    Assertion,
    Entry,
    Link,
    Mention,
    Note,
    Retraction,
    Statement,
    mentions_in,
    statements_in,
)
from afterword_core.rules import changes
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import key, mention_id
from afterword_core.rules.merging import origin
from afterword_core.turns import TurnId

Reading = Sequence[Mention]
_BLANK = "blank"


def name_of(scope: Scope, turn_id: str) -> str:
    """The same for all parts of a split turn. `scope` is where it was said."""
    return key(scope, "turn", str(TurnId.of(turn_id).text))


def turn_of(mention: Mention) -> str:
    """The id of the turn behind a statement of a reading, or behind a blank. Empty for any other mention."""
    if isinstance(mention, Note):
        return mention.asked[1] if mention.asked[:1] == (_BLANK,) else ""
    if isinstance(mention, Assertion | Retraction) and mention.claim and mention.origin == "extracted":
        return mention.claim.evidence.event_id
    return ""


def by_turn(scope: Scope, mentions: Sequence[Mention]) -> dict[str, list[Mention]]:
    """The readings, by `name_of` their turn."""
    names = {each.id: name_of(origin(scope, each), id) for each in mentions if (id := turn_of(each))}
    found: dict[str, list[Mention]] = defaultdict(list)
    for each in mentions:
        if name := names.get(each.statement if isinstance(each, Link) else each.id):
            found[name].append(each)
    return dict(found)


def stamp(reading: Reading) -> str:
    """It changes when the turn is read again, or one of its statements is forgotten."""
    return digest(*sorted(f"{m.id} {turn_of(m)} {promoted_us(m)}" for m in reading if turn_of(m)), size=8)


def promoted_us(mention: Mention) -> int:
    """The time of the promotion that brought it, or 0."""
    return mention.promoted_us if isinstance(mention, Statement | Note) else 0


def say_the_same(one: Reading, other: Reading) -> bool:
    """Whichever model and prompt gave them."""

    def essence(reading: Reading) -> set[Mention]:
        bare = (replace(m, model="", prompt_version="", promoted_us=0) for m in statements_in(reading))
        return {*bare, *(each for each in reading if isinstance(each, Link))}

    return essence(one) == essence(other)


def is_older(one: Reading, other: Reading) -> bool:
    """Whether the turn was read again for the other, after an edit or a delete in its window."""
    readings = [[TurnId.of(turn_of(m)).reading for m in statements_in(each)] for each in (one, other)]
    return all(readings) and max(readings[0]) < max(readings[1])


def promoted(scope: Scope, new: Reading, old: Reading, at_us: int) -> list[Mention]:
    """What a promotion puts in the place of the old reading."""
    if statements_in(new):
        return [replace(m, promoted_us=at_us) if isinstance(m, Statement | Note) else m for m in new]
    return list({each.turn: _blank(scope, each, at_us) for each in statements_in(old)}.values())


def _blank(scope: Scope, lost: Statement, at_us: int) -> Note:
    id, asked = mention_id(scope, _BLANK, lost.turn), (_BLANK, turn_of(lost))
    note = Note(id, lost.said_us, lost.sent_us, asked, promoted_us=at_us)
    return replace(note, turn=lost.turn, merged_from=lost.merged_from, authors=lost.authors)


def is_blanked(statement: Statement, stored: Iterable[Mention]) -> bool:
    """Whether a promotion found nothing in its turn, as that reads now."""
    blanks = (m for m in stored if isinstance(m, Note) and m.promoted_us and m.turn == statement.turn)
    return any(TurnId.of(turn_of(each)).reading >= TurnId.of(turn_of(statement)).reading for each in blanks)


def swap(
    scope: Scope,
    before: Sequence[Entry],
    stamps: Mapping[str, str],
    mentions: Sequence[Mention],
    unseen: Collection[str],
) -> list[Entry]:
    """The writes that give the readings in `mentions` to those turns that still have their `stamps`.

    `before` holds the whole scope. The `unseen` statements were never compared with the new readings, and so are
    left for the arbiter to review.
    """
    stored = mentions_in(before)
    old, new = by_turn(scope, stored), by_turn(scope, mentions)
    if not (turns := [name for name, seen in stamps.items() if stamp(old.get(name, ())) == seen]):
        return []
    gone = {each.id: each for name in turns for each in old.get(name, ())}
    brought = {each.id: each for name in turns for each in new.get(name, ())}
    kept = [each for each in stored if each.id not in gone]
    renamed = _renamed(gone, brought, kept)

    def adapted(each: Mention) -> Mention:
        if isinstance(each, Link):
            return replace(each, other=renamed.get(each.other, each.other))
        is_unseen = isinstance(each, Statement) and each.claim and each.id in unseen
        return replace(each, unjudged=True) if is_unseen else each

    return changes.difference(before, derive(scope, (brought | {m.id: adapted(m) for m in kept}).values()))


def _renamed(
    gone: Mapping[str, Mention], brought: Mapping[str, Mention], kept: Sequence[Mention]
) -> dict[str, str]:
    """The new key of each fact that is now said in other words, so that the verdicts on it still find it."""
    held = {fact for each in statements_in([*kept, *brought.values()]) for fact in each.facts}
    return {
        fact: new.facts[0]
        for old in statements_in(gone.values())
        if isinstance(new := brought.get(old.id), Statement)
        for fact in old.facts
        if fact not in held
    }
