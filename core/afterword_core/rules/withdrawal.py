"""Taking back what a deleted or edited turn said.

Unlike a forget, this leaves no place in time: the mentions go, and the rest are derived as if they had never been
there. What they had ended holds again, and a memory with other sources takes its text from the first of those.

The arbiter is asked once about each fact, and its verdict is kept on the mention that raised the question. So the
ties of a mention that goes are passed on to one that stays.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Scope
from afterword_core.entries import Entry, Mention
from afterword_core.rules.cap import heir
from afterword_core.rules.mentions import key, mention_id

_REREAD = "reread"


def withdrawn(entries: Sequence[Entry], is_void: Callable[[Mention], bool]) -> set[str]:
    """The ids of the void mentions, and of whatever upkeep made from them."""
    mentions = [mention for entry in entries for mention in entry.mentions]
    gone = {each.id for each in mentions if is_void(each)}
    derived = [each for each in mentions if each.basis]
    while fallen := {each.id for each in derived if any(b.id in gone for b in each.basis)} - gone:
        gone |= fallen
    return gone


def remaining(entries: Sequence[Entry], gone: Collection[str]) -> list[Mention]:
    """The other mentions of these entries."""
    kept = {each.id: each for entry in entries for each in entry.mentions if each.id not in gone}
    by_id = {entry.id: entry for entry in entries}
    for entry in entries:
        lost = [each for each in entry.mentions if each.id in gone]
        if not lost or entry.status == "pending":
            continue
        if stays := [each.id for each in entry.mentions if each.id in kept]:
            kept[stays[0]] = heir(kept[stays[0]], lost)
        elif successor := _successor(entry, by_id, kept):
            ended = (fact for each in lost for fact in each.rivals if fact not in successor.facts)
            kept[successor.id] = replace(successor, rivals=tuple(dict.fromkeys((*successor.rivals, *ended))))
    return list(kept.values())


def _successor(entry: Entry, by_id: dict[str, Entry], kept: dict[str, Mention]) -> Mention | None:
    """The later value of its attribute, which would have ended what this one ended."""
    later = entry
    while (later := by_id.get(later.superseded_by or "", entry)) is not entry:
        if later.attribute != entry.attribute or later.mentions[0].act == "retract":
            return None
        if found := next((kept[each.id] for each in later.mentions if each.id in kept), None):
            return found
    return None


def confirmed(stored: Iterable[Mention], reread: Iterable[Mention]) -> dict[str, Mention]:
    """By id, the stored mentions of the turns that a newer reading finds the same, as mentions of that reading.

    They keep their verdicts, their trimmed quotes and what upkeep made from them.
    """
    old, new = _by_turn(stored), _by_turn(reread)
    found: dict[str, Mention] = {}
    for turn, again in new.items():
        before = {id: each for id, each in old.get(turn, {}).items() if each.claim or id in again}
        if before.keys() == again.keys() and all(_agrees(each, again[id]) for id, each in before.items()):
            found |= {id: _as_read_in(each, again[id]) for id, each in before.items()}
    return found


def _by_turn(mentions: Iterable[Mention]) -> dict[str, dict[str, Mention]]:
    found: dict[str, dict[str, Mention]] = defaultdict(dict)
    for each in mentions:
        found[each.turn][each.id] = each
    return found


def _agrees(old: Mention, new: Mention) -> bool:
    if not (old.claim and new.claim):
        return True
    was, now = old.claim.evidence, new.claim.evidence
    return (
        _turn_ids.reading(was.event_id) < _turn_ids.reading(now.event_id)
        and (old.said_us, was.zone_minutes, was.tags) == (new.said_us, now.zone_minutes, now.tags)
        and old.claim == replace(new.claim, evidence=was, exchange="", plain=False)
    )


def _as_read_in(old: Mention, new: Mention) -> Mention:
    if not (old.claim and new.claim):
        return old
    evidence = replace(old.claim.evidence, event_id=new.claim.evidence.event_id, position=new.position)
    return replace(old, claim=replace(old.claim, evidence=evidence), position=new.position)


def place_of(scope: Scope, edited: Mention) -> Mention | None:
    """A note of when an edited turn was first said, for an edit that could learn it nowhere else."""
    if edited.claim is None or edited.basis or _turn_ids.version(id := edited.claim.evidence.event_id):
        return None
    own = mention_id(scope, "edited", root := _turn_ids.root(id))
    return Mention(own, "note", edited.said_us, edited.sent_us, (key(scope, own),), asked=(root,))


def reading_note(scope: Scope, text: str, stamp: str, sent_us: int) -> Mention:
    """A note that a turn's text was read again, so that the claims of an earlier reading are known if they are late."""
    own = mention_id(scope, "reread", text, stamp)
    return Mention(own, "note", sent_us, sent_us, (key(scope, own),), asked=(_REREAD, text, stamp))


def reading_in(mention: Mention) -> tuple[str, str] | None:
    """The text and the stamp of a `reading_note`."""
    return (mention.asked[1], mention.asked[2]) if mention.asked[:1] == (_REREAD,) else None


def in_place(mention: Mention, notes: Sequence[Mention]) -> Mention:
    """The mention of an edit, at the time of its turn."""
    if mention.claim is None or not _turn_ids.version(id := mention.claim.evidence.event_id):
        return mention
    said_us = next((each.said_us for each in notes if _turn_ids.root(id) in each.asked), mention.said_us)
    evidence = replace(mention.claim.evidence, said_us=said_us)
    return replace(mention, said_us=said_us, claim=replace(mention.claim, evidence=evidence))
