"""Entries as a pure function of mentions.

- Each mention ends up in exactly one entry. Only a link whose statement is gone is dropped.
- A held statement changes no other memory until its wording is approved.
- A forgotten statement loses its text and keeps its place in time, so forgetting revives nothing.
- What upkeep wrote loses its text with any memory that it was made from.
- A memory cites its first and last few statements. The rest lie in entries of their own, which no read sees.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import (
    Correction,
    Decay,
    Derived,
    Entry,
    Forget,
    Link,
    Mark,
    Mention,
    Removal,
    Retraction,
    Statement,
    StoredStatus,
    statements_in,
)
from afterword_core.rules import wording
from afterword_core.rules.echoes import Echoes
from afterword_core.rules.forget_requests import FORGET_REQUESTED
from afterword_core.rules.grounds import Grounds
from afterword_core.rules.keys import PENDING, attribute_key
from afterword_core.rules.marks import Removals, Reviews
from afterword_core.rules.mentions import mention_id, offers, order
from afterword_core.rules.quotes import Trimming
from afterword_core.rules.timeline import Facts, Interval, expiry, sweep
from afterword_core.style import STYLES

KEPT_AT_EACH_END = 6
KEPT_FOR_TAGS = 12
REPEATS_PER_ENTRY = 32

Links = Mapping[str, Sequence[Link]]
"""By the id of their statement."""


def derive(scope: Scope, mentions: Iterable[Mention]) -> list[Entry]:
    """`mentions` have distinct ids, and include all that bear on any of them."""
    ordered = sorted(mentions, key=order)
    statements = statements_in(ordered)
    reviews = Reviews(each for each in ordered if isinstance(each, Mark))
    waiting = list(filter(reviews.hold, statements))
    idle = {each.id for each in waiting}
    active = [each for each in ordered if isinstance(each, Statement | Forget) and each.id not in idle]
    links: dict[str, list[Link]] = defaultdict(list)
    for link in (each for each in ordered if isinstance(each, Link)):
        links[link.statement].append(link)

    facts = Facts([*active, *links[""], *(link for each in active for link in links.get(each.id, ()))])
    intervals = sweep(active, facts)
    echoes = Echoes(scope, (each for each in ordered if isinstance(each, Removal)))
    guesses = {each: found for each in intervals if (found := _guesses(each.mentions, echoes))}
    spared = {m.id for found in guesses.values() for m in found} | {
        m.id for m in filter(echoes.is_guess, waiting)
    }
    waiting = _take_text(ordered, intervals, waiting, facts, echoes, spared)
    ids = _name(scope, intervals)

    entries: list[Entry] = []
    for each in intervals:
        each.hold = reviews.reason_to_hide(each.mentions[0], facts)
        if each in guesses and not reviews.approves(each.mentions[0], _asked_us(guesses[each], echoes)):
            each.hold = FORGET_REQUESTED
        entries += _entries(scope, each, ids[each], _status(each), _successor(each, ids), links)
    for group in _group_waiting(waiting):
        entries += _entries(scope, Interval("", group), group[0].id, "pending", None, links)
    if scope.group:
        entries = [_for_whom(each, reviews) for each in entries]
    alone = [each for each in ordered if not isinstance(each, Statement | Link)]
    return entries + [_tombstone(scope, each.id, [each]) for each in (*alone, *links[""])]


def _for_whom(entry: Entry, reviews: Reviews) -> Entry:
    """What shapes answers does so for its own member alone, until its wording is approved."""
    if entry.status in ("removed", "pending") or not (
        entry.kind == "instruction" or entry.attribute in STYLES
    ):
        return entry
    waits = reviews.hold(replace(wording.fullest(entry.statements)[-1], held=True))
    return replace(entry, only_for=entry.claims[0].member) if waits else entry


def _guesses(said: Sequence[Statement], echoes: Echoes) -> list[Statement]:
    """Those of a memory that may or may not give a forgotten fact away. None if the memory stands without them."""
    spoken = (each for each in said if each.claim)
    return list(filter(echoes.is_guess, said)) if all(map(echoes.in_text, spoken)) else []


def _asked_us(guesses: Sequence[Statement], echoes: Echoes) -> int:
    return max(mark.said_us for each in guesses for mark in echoes.in_text(each))


def _take_text(
    ordered: Sequence[Mention],
    intervals: Sequence[Interval],
    waiting: list[Statement],
    facts: Facts,
    echoes: Echoes,
    guesses: Collection[str],
) -> list[Statement]:
    """Apply removals and upkeep to the intervals in place, and return `waiting` with them applied."""
    marks = [each for each in ordered if isinstance(each, Removal)]
    statements = statements_in(ordered)
    removals = Removals(marks, facts, echoes, [each for each in statements if each.untraceable], guesses)
    if any(isinstance(each, Derived | Decay) for each in ordered):
        decays = [each for each in ordered if isinstance(each, Decay)]
        waiting = Grounds(intervals, facts, removals).apply(waiting, decays)
    if not marks:
        return waiting
    gone = [each for each in statements if each.claim and removals.on_request(each)]
    trim = Trimming(marks, gone, statements, echoes).apply
    for interval in intervals:
        interval.mentions = [trim(_blot(each, removals, interval.closed)) for each in interval.mentions]
    return [trim(_blot(each, removals, ())) for each in waiting]


def _blot(statement: Statement, removals: Removals, closed: Sequence[str]) -> Statement:
    """The statement, without its claim if a later forget or rejection removes it."""
    if not (statement.claim and removals.remove(statement)):
        return statement
    if isinstance(statement, Retraction):
        return replace(statement, claim=None, ends=tuple(sorted({*statement.ends, *closed})))
    return replace(statement, claim=None)


def _visible(interval: Interval) -> bool:
    return any(mention.claim for mention in interval.mentions)


def _name(scope: Scope, intervals: Sequence[Interval]) -> dict[Interval, str]:
    """An interval is named after its first mention. The newest correction takes its target's id."""
    heirs = {first.memory_id: each for each in intervals if isinstance(first := each.mentions[0], Correction)}
    ids = {interval: memory_id for memory_id, interval in heirs.items()}
    for interval in intervals:
        own = interval.mentions[0].id
        ids.setdefault(interval, mention_id(scope, own, "corrected") if own in heirs else own)
    return ids


def _status(interval: Interval) -> StoredStatus:
    if interval.hold:
        return "pending"
    if interval.end_us is not None:
        return "superseded"
    return "disputed" if any(map(_visible, interval.contenders)) else "current"


def _successor(interval: Interval, ids: dict[Interval, str]) -> str | None:
    return ids[interval.successor] if interval.successor and _visible(interval.successor) else None


def _group_waiting(waiting: Iterable[Statement]) -> Iterable[list[Statement]]:
    """Group pending mentions by wording, so that an approval lets through only the text that was reviewed."""
    groups: dict[tuple[str, bool], list[Statement]] = defaultdict(list)
    for mention in waiting:
        groups[mention.wording, mention.claim is None].append(mention)
    return groups.values()


def _entries(
    scope: Scope, interval: Interval, id: str, status: StoredStatus, successor: str | None, links: Links
) -> Iterator[Entry]:
    """The memory, and then the entries that hold its uncited repeats."""

    def with_links(statements: Sequence[Statement]) -> list[Mention]:
        return [*statements, *(link for each in statements for link in links.get(each.id, ()))]

    chosen = wording.fullest(interval.mentions)
    interval.text = _text(chosen, interval, links) if chosen else ""
    cited, repeats = _capped(interval.mentions, chosen)
    yield _filled(_tombstone(scope, id, with_links(cited)), interval, status, successor)
    for start in range(0, len(repeats), REPEATS_PER_ENTRY):
        some = repeats[start : start + REPEATS_PER_ENTRY]
        yield replace(
            _tombstone(scope, mention_id(scope, some[0].id, "repeats"), with_links(some)), moved_to=id
        )


def _text(chosen: Sequence[Statement], interval: Interval, links: Links) -> str:
    """With what still holds of the memories that it replaced. Earlier intervals have their text by now."""
    text = wording.text_of(chosen)
    if isinstance(chosen[0], Correction):
        return text
    replaced = [each for each in interval.replaced if not (each.hold or each.mentions[0].held)]
    if len(replaced) == len(interval.replaced) == 1:
        text = wording.with_what_still_holds(text, replaced[0].text)
    for part in (link.keeps for link in links.get(interval.mentions[0].id, ()) if link.keeps):
        for old in replaced:
            text = wording.with_kept_part(text, old.text, part)
    return text


def _capped(
    said: Sequence[Statement], worded: Sequence[Statement]
) -> tuple[Sequence[Statement], list[Statement]]:
    """Those to cite, and the rest.

    Between the earliest and the newest, it cites those that its text is `worded` by, the user's last own statement,
    and those without which a filter would no longer find it by some tag.
    """
    if len(said) <= 2 * KEPT_AT_EACH_END:
        return said, []
    spoken = [each for each in said if each.claim]
    stated = [each for each in spoken[:-KEPT_AT_EACH_END] if each.origin == "user"][-1:]
    kept = [said[0], *spoken[:KEPT_AT_EACH_END], *stated, *worded, *spoken[-KEPT_AT_EACH_END:], said[-1]]
    seen = {tag for each in kept if each.claim for tag in each.claim.evidence.tags}
    tagged = []
    for each in reversed(spoken):
        if each.claim and not seen.issuperset(each.claim.evidence.tags):
            seen.update(each.claim.evidence.tags)
            tagged.append(each)
    ids = {each.id for each in (*kept, *tagged[:KEPT_FOR_TAGS])}
    return [each for each in said if each.id in ids], [each for each in said if each.id not in ids]


def _tombstone(scope: Scope, id: str, mentions: Sequence[Mention]) -> Entry:
    keys = {key for mention in mentions for key in offers(scope, mention)}
    return Entry(id, scope, "removed", mentions=tuple(mentions), keys=tuple(sorted(keys)))


def _filled(entry: Entry, interval: Interval, status: StoredStatus, successor: str | None) -> Entry:
    """The entry as a memory, unless none of its statements has any text left."""
    spoken = [(each, each.claim) for each in interval.mentions if each.claim]
    if not spoken:
        return entry
    first, claim = spoken[0]
    keys = set(entry.keys)
    if status == "pending":
        keys.add(PENDING)
    elif status != "superseded" and claim.attribute:
        keys.add(attribute_key(entry.scope, claim))
    return replace(
        entry,
        status=status,
        text=interval.text,
        kind=claim.kind,
        origin="user" if any(each.origin == "user" for each, _ in spoken) else first.origin,
        subject=claim.subject,
        attribute=claim.attribute,
        value=claim.value,
        importance=max(each.importance for _, each in spoken),
        valid_from_us=first.said_us,
        # A retraction ends at its first mention, which may have lost its text.
        valid_to_us=None if interval.end_us is None else max(interval.end_us, first.said_us),
        expires_us=expiry(interval.mentions) if interval.decayed_us is None else interval.decayed_us,
        superseded_by=successor,
        recap=claim.recap,
        corrected=interval.corrected,
        hold=interval.hold,
        timed=spoken[-1][0].timed,
        times=wording.times(interval.mentions),
        keys=tuple(sorted(keys)),
    )
