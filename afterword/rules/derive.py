"""Entries as a pure function of mentions.

- Each mention ends up in exactly one entry, unless the cap on a long run of repeats drops it.
- A held mention changes no other memory until its wording is approved.
- A forgotten mention loses its text and keeps its place in time, so forgetting revives nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.memory import Entry, Mention, StoredStatus
from afterword.records import Scope
from afterword.rules.mentions import mention_id, offers, order, reaches
from afterword.rules.timeline import Facts, Interval, sweep

KEPT_AT_EACH_END = 6
MAX_INHERITED_KEYS = 32
MARKS = ("approve", "reject", "forget")


def derive(scope: Scope, mentions: Iterable[Mention]) -> list[Entry]:
    """`mentions` have distinct ids, and include all that bear on any of them."""
    ordered = sorted(mentions, key=order)
    marks = [mention for mention in ordered if mention.act in MARKS]
    approved = _approved(marks)
    waiting = [mention for mention in ordered if mention.held and mention.wording not in approved]
    idle = {mention.id for mention in waiting} | {mark.id for mark in marks if mark.act != "forget"}
    active = [mention for mention in ordered if mention.id not in idle]

    facts = Facts([mention for mention in active if mention.act != "forget"])
    intervals = sweep(active, facts)
    for interval in intervals:
        interval.mentions = [_blot(each, marks, facts, interval.closed) for each in interval.mentions]
    ids = _name(scope, intervals)
    standing = [each for each in intervals if each.end_us is None and _visible(each)]

    entries = [
        _entry(scope, each, ids[each], _status(each, standing, facts), _successor(each, ids))
        for each in intervals
    ]
    for group in _group_waiting([_blot(mention, marks, facts, ()) for mention in waiting]):
        entries.append(_entry(scope, group, group.mentions[0].id, "pending", None))
    return entries + [_entry(scope, Interval("", [mark]), mark.id, "removed", None) for mark in marks]


def _approved(marks: Sequence[Mention]) -> set[str]:
    """An approval ends with a forget: what is said anew after it waits again."""
    wordings: set[str] = set()
    for mark in marks:
        wordings = wordings | set(mark.facts) if mark.act == "approve" else wordings - set(mark.facts)
    return wordings


def _blot(mention: Mention, marks: Sequence[Mention], facts: Facts, closed: Sequence[str]) -> Mention:
    """The mention, without its claim if a later forget or rejection removes it."""
    if mention.claim and any(_removes(mark, mention, facts) for mark in marks):
        # A retraction may have found its fact by words, which go with the claim.
        return replace(mention, claim=None, rivals=tuple(sorted({*mention.rivals, *closed})))
    return mention


def _removes(mark: Mention, mention: Mention, facts: Facts) -> bool:
    if mark.act == "approve" or mention.said_us > mark.said_us:
        return False
    if mark.act == "reject":
        return mention.held and mention.wording in mark.facts
    return reaches(mark, mention) or not facts.all_named(mark.facts).isdisjoint(
        facts.all_named(mention.facts)
    )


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


def _status(interval: Interval, standing: Sequence[Interval], facts: Facts) -> StoredStatus:
    if interval.end_us is not None:
        return "superseded"
    contested = any(
        facts.exclude(interval.fact, other.fact) or facts.doubt(interval.fact, other.fact)
        for other in standing
    )
    return "disputed" if contested else "current"


def _successor(interval: Interval, ids: dict[Interval, str]) -> str | None:
    return ids[interval.successor] if interval.successor and _visible(interval.successor) else None


def _group_waiting(waiting: Sequence[Mention]) -> list[Interval]:
    facts = Facts(waiting)
    groups: dict[tuple[str, bool, bool], list[Mention]] = defaultdict(list)
    for mention in waiting:
        groups[facts.of(mention), mention.act == "retract", mention.claim is None].append(mention)
    return [Interval(fact, mentions) for (fact, _, _), mentions in groups.items()]


def _cap(mentions: Sequence[Mention]) -> tuple[Mention, ...]:
    """Keep the earliest, the newest and the user's last own statement. The first inherits the links."""
    if len(mentions) <= 2 * KEPT_AT_EACH_END:
        return tuple(mentions)
    middle = mentions[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
    stated = [mention for mention in middle if mention.origin == "user"][-1:]
    first, *rest = *mentions[:KEPT_AT_EACH_END], *stated, *mentions[-KEPT_AT_EACH_END:]

    def inherit(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(keys))[:MAX_INHERITED_KEYS]

    first = replace(
        first,
        facts=inherit([*first.facts, *(each.facts[0] for each in (*rest, *middle))]),
        slot=first.slot or next((each.slot for each in middle if each.slot), ""),
        rivals=inherit(key for each in (first, *middle) for key in each.rivals),
        doubts=inherit(key for each in (first, *middle) for key in each.doubts),
    )
    return first, *rest


def _entry(scope: Scope, interval: Interval, id: str, status: StoredStatus, successor: str | None) -> Entry:
    mentions = _cap(interval.mentions)
    keys = tuple(sorted({key for mention in mentions for key in offers(scope, mention)}))
    spoken = [(mention, mention.claim) for mention in mentions if mention.claim]
    if not spoken:
        return Entry(id, scope, "removed", mentions=mentions, keys=keys)
    first, claim = spoken[0]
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
        valid_to_us=interval.end_us,
        expires_us=Interval(interval.fact, list(mentions)).expires_us,
        superseded_by=successor,
        mentions=mentions,
        keys=keys,
    )
