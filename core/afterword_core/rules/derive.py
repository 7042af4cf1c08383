"""Entries as a pure function of mentions.

- Each mention ends up in exactly one entry, unless the cap on a long run of repeats drops it.
- A held mention changes no other memory until its wording is approved.
- A forgotten mention loses its text and keeps its place in time, so forgetting revives nothing.
- What upkeep wrote loses its text with any memory that it was made from.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry, Mention, StoredStatus
from afterword_core.rules.cap import cap
from afterword_core.rules.grounds import Grounds
from afterword_core.rules.keys import PENDING, attribute_key, with_exact_keys
from afterword_core.rules.marks import Removals, Reviews
from afterword_core.rules.mentions import MARKS, UPKEEP_MARKS, mention_id, offers, order
from afterword_core.rules.quotes import Trimming
from afterword_core.rules.timeline import Facts, Interval, expiry, sweep


def derive(scope: Scope, mentions: Iterable[Mention]) -> list[Entry]:
    """`mentions` have distinct ids, and include all that bear on any of them."""
    ordered = sorted(mentions, key=order)
    marks = [mention for mention in ordered if mention.act in MARKS]
    waiting = list(filter(Reviews(marks).hold, ordered))
    idle = {mention.id for mention in waiting} | {mark.id for mark in marks if mark.act != "forget"}
    tended = [mention for mention in ordered if mention.act in UPKEEP_MARKS]
    active = [mention for mention in ordered if mention.id not in idle and mention.act not in UPKEEP_MARKS]

    links = [mark for mark in tended if mark.act == "link"]
    facts = Facts([with_exact_keys(scope, each) for each in active if each.act != "forget"] + links)
    removals = Removals(marks, facts)
    intervals = sweep(active, facts)
    if tended or any(mention.basis for mention in ordered):
        waiting = Grounds(intervals, facts, removals).apply(waiting, tended)
    for interval in intervals:
        interval.mentions = [_blot(each, removals, interval.closed) for each in interval.mentions]
    waiting = [_blot(mention, removals, ()) for mention in waiting]
    if marks:
        gone = [each for each in ordered if each.claim and removals.on_request(each)]
        trim = Trimming(marks, gone, ordered).apply
        waiting = list(map(trim, waiting))
        for interval in intervals:
            interval.mentions = list(map(trim, interval.mentions))
    ids = _name(scope, intervals)

    entries = [
        _entry(
            scope,
            each.mentions,
            ids[each],
            _status(each),
            each.end_us,
            _successor(each, ids),
            each.decayed_us,
        )
        for each in intervals
    ]
    for group in _group_waiting(waiting):
        entries.append(_entry(scope, group, group[0].id, "pending"))
    return entries + [_entry(scope, [mark], mark.id, "removed") for mark in marks + tended]


def _blot(mention: Mention, removals: Removals, closed: Sequence[str]) -> Mention:
    """The mention, without its claim if a later forget or rejection removes it."""
    if mention.claim and removals.remove(mention):
        # A retraction may match a fact by its words alone. Those are being removed, so keep the facts' keys.
        return replace(mention, claim=None, rivals=tuple(sorted({*mention.rivals, *closed})))
    return mention


def _visible(interval: Interval) -> bool:
    return any(mention.claim for mention in interval.mentions)


def _name(scope: Scope, intervals: Sequence[Interval]) -> dict[Interval, str]:
    """An interval is named after its first mention. The newest correction takes its target's id."""
    heirs = {each.mentions[0].memory_id: each for each in intervals if each.mentions[0].act == "correct"}
    ids = {interval: memory_id for memory_id, interval in heirs.items()}
    for interval in intervals:
        own = interval.mentions[0].id
        ids.setdefault(interval, mention_id(scope, own, "corrected") if own in heirs else own)
    return ids


def _status(interval: Interval) -> StoredStatus:
    if interval.end_us is not None:
        return "superseded"
    return "disputed" if any(map(_visible, interval.contenders)) else "current"


def _successor(interval: Interval, ids: dict[Interval, str]) -> str | None:
    return ids[interval.successor] if interval.successor and _visible(interval.successor) else None


def _group_waiting(waiting: Iterable[Mention]) -> Iterable[list[Mention]]:
    """Group pending mentions by wording, so that an approval lets through only the text that was reviewed."""
    groups: dict[tuple[str, bool], list[Mention]] = defaultdict(list)
    for mention in waiting:
        groups[mention.wording, mention.claim is None].append(mention)
    return groups.values()


def _entry(
    scope: Scope,
    said: Sequence[Mention],
    id: str,
    status: StoredStatus,
    end_us: int | None = None,
    successor: str | None = None,
    decayed_us: int | None = None,
) -> Entry:
    mentions = cap(said)
    keys = {key for mention in mentions for key in offers(scope, mention)}
    spoken = [(mention, mention.claim) for mention in mentions if mention.claim]
    if not spoken:
        return Entry(id, scope, "removed", mentions=mentions, keys=tuple(sorted(keys)))
    first, claim = spoken[0]
    if status == "pending":
        keys.add(PENDING)
    elif status != "superseded" and claim.attribute:
        keys.add(attribute_key(scope, claim.subject, claim.attribute))
    return Entry(
        id=id,
        scope=scope,
        status=status,
        text=claim.text,
        kind=claim.kind,
        origin="user" if any(mention.origin == "user" for mention, _ in spoken) else first.origin,
        subject=claim.subject,
        attribute=claim.attribute,
        value=claim.value,
        importance=max(each.importance for _, each in spoken),
        valid_from_us=first.said_us,
        # A retraction ends at its first mention, which may have lost its text.
        valid_to_us=None if end_us is None else max(end_us, first.said_us),
        expires_us=expiry(mentions) if decayed_us is None else decayed_us,
        superseded_by=successor,
        recap=claim.recap,
        mentions=mentions,
        keys=tuple(sorted(keys)),
    )
