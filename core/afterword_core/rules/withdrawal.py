"""Taking back what a deleted or edited turn said.

Unlike a forget, this leaves no place in time: the mentions go, and the rest are derived as if they had never been
there. What they had ended holds again, and a memory with other sources takes its text from the first of those.

The arbiter is asked once about each fact, and its verdict goes with the statement that raised the question. So the
links of a statement that goes are passed on to one that stays.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import (
    Derived,
    Entry,
    Link,
    Mention,
    Note,
    Retraction,
    Statement,
    basis_of,
    mentions_in,
    statements_in,
)
from afterword_core.rules.changes import difference
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mention_id
from afterword_core.turns import TurnId

_REREAD = "reread"


def changed(
    entries: Sequence[Entry], standing: Callable[[Mention], Mention | None]
) -> dict[str, Mention | None]:
    """By id, what is left of each mention that does not stand whole. What upkeep made from one goes."""
    mentions = [mention for entry in entries for mention in entry.mentions]
    found = {each.id: left for each in mentions if (left := standing(each)) is not each}
    derived = [each for each in mentions if basis_of(each)]
    while (
        fallen := {each.id for each in derived if any(b.id in found for b in basis_of(each))} - found.keys()
    ):
        found |= dict.fromkeys(fallen)
    return found


def without(
    scope: Scope, before: Sequence[Entry], changed: Mapping[str, Mention | None], added: Sequence[Mention]
) -> list[Entry]:
    """The writes that change or remove these mentions. `before` holds every entry that bears on them."""
    renewed = [
        replace(each, mentions=tuple(changed.get(m.id) or m for m in each.mentions)) for each in before
    ]
    kept = [*added, *remaining(renewed, {id for id, left in changed.items() if left is None})]
    return difference(before, derive(scope, {each.id: each for each in kept}.values()))


def restated(entry: Entry, standing: Sequence[Mention | None]) -> Entry | None:
    """The entry in the words of what stands of its mentions, until it is derived afresh."""
    mentions = tuple(filter(None, standing))
    if (claim := next((each.claim for each in mentions if each.claim), None)) is None:
        return None
    if entry.status == "removed":
        return replace(entry, mentions=mentions)
    named = {name: getattr(claim, name) for name in ("text", "subject", "attribute", "value")}
    return replace(entry, mentions=mentions, **named)


def blotted(entry: Entry, standing: Sequence[Mention | None]) -> Entry:
    """As `restated`, but a mention that is gone keeps its keys, by which the consolidator then finds it."""
    pairs = zip(entry.mentions, standing, strict=True)
    mentions = tuple(left or (replace(m, claim=None) if isinstance(m, Statement) else m) for m, left in pairs)
    gone = Entry(entry.id, entry.scope, "removed", entry.version, mentions=mentions, keys=entry.keys)
    return restated(entry, mentions) or gone


def remaining(entries: Sequence[Entry], gone: Collection[str]) -> list[Mention]:
    """The other mentions of these entries."""
    kept = {each.id: each for each in mentions_in(entries) if each.id not in gone}
    by_id = {entry.id: entry for entry in entries}
    parts: dict[str, list[Mention]] = defaultdict(list)
    for entry in entries:
        parts[entry.moved_to or entry.id] += entry.mentions
    staying = {id: [each for each in statements_in(own) if each.id in kept] for id, own in parts.items()}
    for id, own in parts.items():
        lost = [each for each in statements_in(own) if each.id in gone]
        if not lost or id not in by_id or (by_id[id].status == "pending" and not by_id[id].hold):
            continue
        links = [each for each in own if isinstance(each, Link) and each.statement in gone]
        if heir := next(iter(staying[id]), None):
            facts = dict.fromkeys(key for each in (heir, *lost) for key in each.facts)
            slot = next((each.slot for each in (heir, *lost) if each.slot), "")
            kept[heir.id] = replace(heir, facts=tuple(facts), slot=slot)
        elif heir := _successor(by_id[id], by_id, staying):
            links = [each for each in links if each.relation == "replaces" and each.other not in heir.facts]
        for link in links if heir else ():
            kept[link.id] = _passed_on(link, heir or lost[0])
    return list(kept.values())


def _passed_on(link: Link, heir: Statement) -> Link:
    times = replace(link, said_us=heir.said_us, sent_us=heir.sent_us, merged_from=heir.merged_from)
    return replace(times, fact=heir.facts[0], statement=heir.id, turn=heir.turn, authors=heir.authors)


def _successor(
    entry: Entry, by_id: dict[str, Entry], staying: dict[str, list[Statement]]
) -> Statement | None:
    """The later value of its attribute, which would have ended what this one ended."""
    later = entry
    while (later := by_id.get(later.superseded_by or "", entry)) is not entry:
        if later.attribute != entry.attribute or isinstance(later.first, Retraction):
            return None
        if staying[later.id]:
            return staying[later.id][0]
    return None


def confirmed(stored: Iterable[Mention], reread: Iterable[Mention]) -> dict[str, Statement]:
    """By id, the stored mentions of the turns that a newer reading finds the same, as mentions of that reading.

    They keep their verdicts, their trimmed quotes and what upkeep made from them.
    """
    old, new = _by_turn(statements_in(stored)), _by_turn(statements_in(reread))
    found: dict[str, Statement] = {}
    for turn, again in new.items():
        before = {id: each for id, each in old.get(turn, {}).items() if each.claim or id in again}
        if before.keys() == again.keys() and all(_agrees(each, again[id]) for id, each in before.items()):
            found |= {id: _as_read_in(each, again[id]) for id, each in before.items()}
    return found


def _by_turn(mentions: Iterable[Statement]) -> dict[str, dict[str, Statement]]:
    found: dict[str, dict[str, Statement]] = defaultdict(dict)
    for each in mentions:
        found[each.turn][each.id] = each
    return found


def _agrees(old: Statement, new: Statement) -> bool:
    if not (old.claim and new.claim):
        return True
    was, now = old.claim.evidence, new.claim.evidence
    return (
        TurnId.of(was.event_id).reading < TurnId.of(now.event_id).reading
        and (old.said_us, was.zone_minutes, was.tags) == (new.said_us, now.zone_minutes, now.tags)
        and old.claim == replace(new.claim, evidence=was, exchange="", plain=False, drew_on=old.claim.drew_on)
    )


def _as_read_in(old: Statement, new: Statement) -> Statement:
    if not (old.claim and new.claim):
        return old
    evidence = replace(old.claim.evidence, event_id=new.claim.evidence.event_id, position=new.position)
    return replace(
        old, claim=replace(old.claim, evidence=evidence, drew_on=new.claim.drew_on), position=new.position
    )


def place_of(scope: Scope, edited: Mention) -> Mention | None:
    """A note of when an edited turn was first said, for an edit that could learn it nowhere else."""
    if (
        edited.claim is None
        or isinstance(edited, Derived)
        or (id := TurnId.of(edited.claim.evidence.event_id)).version
    ):
        return None
    own = mention_id(scope, "edited", id.root)
    return Note(own, edited.said_us, edited.sent_us, (id.root,), id.root)


def reading_note(scope: Scope, text: str, stamp: str, sent_us: int) -> Mention:
    """A note that a turn's text was read again, so that the claims of an earlier reading are known if they are late."""
    own = mention_id(scope, "reread", text, stamp)
    return Note(own, sent_us, sent_us, (_REREAD, text, stamp), text)


def reading_in(mention: Mention) -> tuple[str, str] | None:
    """The text and the stamp of a `reading_note`."""
    asked = mention.asked if isinstance(mention, Note) else ()
    return (asked[1], asked[2]) if asked[:1] == (_REREAD,) else None


def in_place(mention: Statement, notes: Sequence[Note]) -> Statement:
    """The mention of an edit, at the time of its turn."""
    if mention.claim is None or not TurnId.of(id := mention.claim.evidence.event_id).version:
        return mention
    said_us = next((each.said_us for each in notes if TurnId.of(id).root in each.asked), mention.said_us)
    evidence = replace(mention.claim.evidence, said_us=said_us)
    return replace(mention, said_us=said_us, claim=replace(mention.claim, evidence=evidence))
