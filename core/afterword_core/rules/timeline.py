"""Sweep mentions in event time into validity intervals.

- The result depends on the set of mentions, never on the order in which they arrived.
- A repeat joins the open interval of its fact. A return to an old value opens a new one.
- An interval is closed by a rival, a retraction, a correction or a forget. It is never deleted.
- A retraction that matters stays open, as a memory of its own, until what it ended holds again.
- A statement whose time is only guessed ends no dated fact. The two are in dispute.
- Each step looks only at the open intervals that share a key with it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from afterword.text import normalise
from afterword_core.entries import (
    Correction,
    Forget,
    Link,
    Mention,
    Retraction,
    Statement,
    Tie,
    statements_in,
)
from afterword_core.rules.mentions import is_recap, reaches, withdraws, words

_MISTAKEN = re.compile(
    r"\b(?:after all|never (?:was|been|had|did|lived|worked)|was (?:wrong|a mistake|a typo)|misspoke)\b"
)
_ENDED = "ended "
"""Before a key, it indexes the open endings that a statement with that key closes."""


class Facts:
    """Groups keys that name the same fact, and knows what the verdicts say of each pair."""

    def __init__(self, mentions: Sequence[Mention]) -> None:
        self._parent: dict[str, str] = {}
        statements, links = statements_in(mentions), [each for each in mentions if isinstance(each, Link)]
        recaps = {each.facts[0] for each in statements if is_recap(each)}
        links = [each for each in links if recaps.isdisjoint((each.fact, each.other))]
        settled = {frozenset((each.fact, each.other)) for each in links if each.judged}
        links = [each for each in links if each.judged or frozenset((each.fact, each.other)) not in settled]
        added = {each.facts[0] for each in statements if each.adds}
        links = [each for each in links if each.judged or added.isdisjoint((each.fact, each.other))]
        aliases = [(each.facts[0], alias) for each in statements for alias in each.facts[1:]]
        for pair in aliases + [(each.fact, each.other) for each in links if each.relation == "same"]:
            low, high = sorted(map(self.named, pair))
            if low != high:
                self._parent[high] = low
        self.slots: dict[str, set[str]] = defaultdict(set)
        for each in statements:
            if each.slot and not isinstance(each, Retraction):
                self.slots[self.of(each)].add(each.slot)
        self._pairs: dict[tuple[Tie, str], set[str]] = defaultdict(set)
        self._own: dict[str, list[Link]] = defaultdict(list)
        for link in links:
            self._own[link.statement].append(link)
            if (fact := self.named(link.fact)) != (other := self.named(link.other)):
                self._pairs[link.relation, fact].add(other)
                self._pairs[link.relation, other].add(fact)

    def tied(self, fact: str, relation: Tie) -> set[str]:
        """The facts that stand in this relation to it, whichever of the two was judged."""
        return self._pairs.get((relation, fact), set())

    def judged(self, statement: Statement, relation: Tie) -> set[str]:
        """The facts that this very statement was found to stand in this relation to."""
        return self.all_named(
            each.other for each in self._own.get(statement.id, ()) if each.relation == relation
        )

    def refutes(self, statement: Statement, fact: str) -> bool:
        return any(each.wrong and self.named(each.other) == fact for each in self._own.get(statement.id, ()))

    def named(self, key: str) -> str:
        path = []
        while key in self._parent:
            path.append(key)
            key = self._parent[key]
        self._parent.update(dict.fromkeys(path, key))
        return key

    def of(self, mention: Statement) -> str:
        return self.named(mention.facts[0])

    def all_named(self, keys: Iterable[str]) -> set[str]:
        return {self.named(key) for key in keys}


@dataclass(eq=False)
class Interval:
    """A stretch of time in which a fact held, or the moment at which it was retracted."""

    fact: str
    mentions: list[Statement]
    end_us: int | None = None
    successor: "Interval | None" = None
    closed: list[str] = field(default_factory=list)
    """For a retraction: the facts that it ended."""
    contenders: list["Interval"] = field(default_factory=list)
    """For an open interval: those still open that it conflicts with."""
    decayed_us: int | None = None
    corrected: bool = False
    """Whether it ended because it was wrong."""
    hold: str = ""
    text: str = ""
    replaced: list["Interval"] = field(default_factory=list)
    """The intervals that it ended by a verdict."""


def expiry(mentions: Iterable[Statement]) -> int | None:
    """When a fact expires: never if its first mention has no expiry, and otherwise at the latest one given."""
    ends = (mention.claim.expires_us for mention in mentions if mention.claim)
    first = next(ends, None)
    return None if first is None else max([first, *(end for end in ends if end is not None)])


def _lapsed(interval: Interval, at_us: int) -> bool:
    """Whether the fact had expired by that time."""
    last = interval.mentions[-1].claim
    if last and last.expires_us is not None and last.expires_us > at_us:
        return False
    return (end_us := expiry(interval.mentions)) is not None and end_us <= at_us


class _Sweep:
    def __init__(self, facts: Facts, has_retractions: bool) -> None:
        """Only a retraction looks a fact up by its words, so without one they are not worked out."""
        self.facts, self._has_retractions = facts, has_retractions
        self.intervals: list[Interval] = []
        self._open: dict[str, Interval] = {}
        self._retracted: dict[str, Interval] = {}
        self._by_key: dict[str, set[Interval]] = defaultdict(set)
        """Intervals by slot, word, turn and quote. `_with` drops the closed ones as it meets them."""

    def affirm(self, mention: Statement) -> None:
        fact = self.facts.of(mention)
        self._retracted.pop(mention.kin, None)
        interval = self._join(mention, fact)
        named = words(mention) if self._has_retractions else frozenset()
        for other in self._displaced(mention, interval) | self._undone(mention, interval, named):
            self._close(other, mention, interval)
            if len(interval.mentions) == 1 and other.fact in self.facts.tied(fact, "replaces"):
                interval.replaced.append(other)
        if len(interval.mentions) == 1:
            self._index(interval, [*self.facts.slots[fact], *named])
        self._index(interval, (mention.turn, mention.quote, mention.kin))

    def retract(self, mention: Retraction) -> None:
        ended = self._ended_by(mention)
        record = self._stand(mention, ended) if mention.stands else self._record(mention, bool(ended))
        for other in ended:
            record.closed.append(other.fact)
            if self._open.get(other.fact) is other:
                self._close(other, mention, record)

    def forget(self, mention: Forget) -> None:
        for key in (*mention.kins, *mention.facts):
            self._retracted.pop(key, None)
        for held in self._holding(self.facts.all_named(mention.facts)):
            self._close(held, mention, None)

    def _join(self, mention: Statement, fact: str) -> Interval:
        """Adds the mention to its fact's open interval, or to a new one."""
        interval = held = self._open.get(fact)
        lapsed = held is not None and _lapsed(held, mention.said_us)
        if interval is None or lapsed or isinstance(mention, Correction):
            interval = self._start(fact)
            if held and not lapsed:
                self._close(held, mention, interval)
        interval.mentions.append(mention)
        self._open[fact] = interval
        return interval

    def _ended_by(self, mention: Retraction) -> list[Interval]:
        named = self._holding(self.facts.all_named((mention.kin, *mention.ends)))
        named |= self._holding(self.facts.judged(mention, "ends"))
        named |= self._with([mention.slot, mention.kin])
        named |= {other for other in self._with(words(mention)) if withdraws(mention, other.mentions[0])}
        spared = self.facts.judged(mention, "spares") | self.facts.all_named(
            mention.facts if mention.stands else ()
        )
        named = {each for each in named if not _outranks(each, mention)}
        return [each for each in named if each.mentions[-1].turn != mention.turn and each.fact not in spared]

    def _record(self, mention: Statement, ends_something: bool) -> Interval:
        """A retraction as history. A repeat that ends nothing joins the last one."""
        if ends_something or mention.kin not in self._retracted:
            record = self._retracted[mention.kin] = self._start(self.facts.of(mention))
            record.end_us = mention.said_us
        record = self._retracted[mention.kin]
        record.mentions.append(mention)
        return record

    def _stand(self, mention: Statement, ended: Sequence[Interval]) -> Interval:
        """A retraction as a current memory."""
        record = self._join(mention, self.facts.of(mention))
        for other in self._holding(self.facts.tied(record.fact, "replaces")).difference(ended):
            self._close(other, mention, record)
        keys = [mention.kin, mention.slot, *words(mention)]
        keys += (key for other in ended for key in (other.fact, *self.facts.slots[other.fact]))
        self._index(record, [mention.turn, mention.quote, *(_ENDED + key for key in keys if key)])
        return record

    def _undone(self, mention: Statement, interval: Interval, named: Iterable[str]) -> set[Interval]:
        """The endings that are over because their fact holds again, or has a new value."""
        slots = () if interval.mentions[0].adds else self.facts.slots[interval.fact]
        undone = self._with(_ENDED + key for key in (interval.fact, mention.kin, *slots))
        worded = self._with(_ENDED + word for word in named)
        undone |= {each for each in worded if withdraws(each.mentions[0], mention)}
        spared = {interval.fact} | self.facts.judged(mention, "both")
        return {each for each in undone if each.fact not in spared}

    def note_contenders(self) -> None:
        """Find the open intervals that conflict. One that expired before the other began does not count."""
        for fact, interval in self._open.items():
            interval.contenders = [
                other
                for other in self._excluded_by(interval) | self._holding(self.facts.tied(fact, "conflicts"))
                if not _lapsed(other, interval.mentions[0].said_us)
                and not _lapsed(interval, other.mentions[0].said_us)
            ]

    def _displaced(self, mention: Statement, interval: Interval) -> set[Interval]:
        """The open intervals that this statement closes. What a user states outright also settles older disputes."""
        fact, displaced = interval.fact, self._excluded_by(interval)
        if isinstance(mention, Correction):
            named = self._with(mention.covers) | self._holding(self.facts.all_named(mention.replaces))
            displaced |= {other for other in named if other.fact != fact and self._corrects(mention, other)}
        else:
            displaced = {
                other
                for other in displaced
                if not (_tied(mention, other.mentions[-1]) or _outranks(other, mention))
            }
        settled = self.facts.tied(fact, "conflicts") - self.facts.judged(mention, "conflicts")
        return displaced | self._holding(settled if mention.origin == "user" else ())

    def _corrects(self, by: Statement, other: Interval) -> bool:
        """Whether the statement says that the other fact was wrong, rather than that it has changed."""
        if not isinstance(by, Correction):
            mistaken = (
                isinstance(by, Retraction)
                and by.claim
                and _MISTAKEN.search(normalise(by.claim.evidence.quote))
            )
            return bool(mistaken) or self.facts.refutes(by, other.fact)
        named = other.fact in self.facts.all_named((*by.replaces, *by.facts))
        return named or any(reaches(by, each) and not is_recap(each) for each in other.mentions)

    def _excluded_by(self, interval: Interval) -> set[Interval]:
        fact, first = interval.fact, interval.mentions[0]
        others = {each for each in self._with(self.facts.slots[fact]) if not _beside(first, each.mentions[0])}
        others -= self._holding(self.facts.tied(fact, "both") | self.facts.tied(fact, "conflicts"))
        return {
            each for each in others | self._holding(self.facts.tied(fact, "replaces")) if each.fact != fact
        }

    def _holding(self, facts: Iterable[str]) -> set[Interval]:
        return {self._open[fact] for fact in facts if fact in self._open}

    def _with(self, keys: Iterable[str]) -> set[Interval]:
        found: set[Interval] = set()
        for key in filter(self._by_key.get, keys):
            self._by_key[key] = {each for each in self._by_key[key] if self._open.get(each.fact) is each}
            found |= self._by_key[key]
        return found

    def _index(self, interval: Interval, keys: Iterable[str]) -> None:
        for key in filter(None, keys):
            self._by_key[key].add(interval)

    def _start(self, fact: str) -> Interval:
        self.intervals.append(Interval(fact, []))
        return self.intervals[-1]

    def _close(self, interval: Interval, by: Statement | Forget, successor: Interval | None) -> None:
        interval.end_us, interval.successor = by.said_us, successor
        interval.corrected = not isinstance(by, Forget) and self._corrects(by, interval)
        del self._open[interval.fact]


def _beside(one: Statement, other: Statement) -> bool:
    """Whether both hold though they share a slot: one was added, or they are the same taste in other words."""
    return one.adds or other.adds or ((one.taste or other.taste) and one.kin == other.kin)


def _outranks(held: Interval, later: Statement) -> bool:
    """Whether the fact is dated, and the statement only seems later because its time is guessed."""
    return later.dated == "guessed" and not all(each.dated for each in held.mentions)


def _tied(one: Statement, other: Statement) -> bool:
    """Said at the same instant with the same authority, so that nothing tells which is newer."""
    ordered = one.session == other.session and one.position != other.position
    return one.said_us == other.said_us and (one.origin == "user") == (other.origin == "user") and not ordered


def sweep(mentions: Sequence[Statement | Forget], facts: Facts) -> list[Interval]:
    """`mentions` are in order of event time. So are the intervals' starts."""
    state = _Sweep(facts, any(isinstance(each, Retraction) for each in mentions))
    for mention in mentions:
        if isinstance(mention, Forget):
            state.forget(mention)
        elif isinstance(mention, Retraction):
            state.retract(mention)
        else:
            state.affirm(mention)
    state.note_contenders()
    return state.intervals
