"""Sweep mentions in event time into validity intervals.

- The result depends on the set of mentions, never on the order in which they arrived.
- A repeat joins the open interval of its fact. A return to an old value opens a new one.
- An interval is closed by a rival, a retraction, a correction or a forget. It is never deleted.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from afterword.memory import Mention
from afterword.rules.mentions import reaches, withdraws


class Facts:
    """Groups keys that name the same fact, and knows which facts exclude or doubt each other."""

    def __init__(self, mentions: Sequence[Mention]) -> None:
        self._parent: dict[str, str] = {}
        for mention in mentions:
            for alias in mention.facts[1:]:
                low, high = sorted((self.named(alias), self.of(mention)))
                if low != high:
                    self._parent[high] = low
        self._slots: dict[str, set[str]] = defaultdict(set)
        self._rivals: set[frozenset[str]] = set()
        self._doubts: set[frozenset[str]] = set()
        for mention in mentions:
            if mention.act != "retract":
                fact = self.of(mention)
                self._slots[fact] |= {mention.slot} - {""}
                self._rivals |= {frozenset((fact, self.named(each))) for each in mention.rivals}
                self._doubts |= {frozenset((fact, self.named(each))) for each in mention.doubts}

    def named(self, key: str) -> str:
        while key in self._parent:
            key = self._parent[key]
        return key

    def of(self, mention: Mention) -> str:
        return self.named(mention.facts[0])

    def all_named(self, keys: Iterable[str]) -> set[str]:
        return {self.named(key) for key in keys}

    def in_slot(self, fact: str, slot: str) -> bool:
        return slot in self._slots[fact]

    def exclude(self, one: str, other: str) -> bool:
        shared = self._slots[one] & self._slots[other]
        return one != other and (bool(shared) or frozenset((one, other)) in self._rivals)

    def doubt(self, one: str, other: str) -> bool:
        return one != other and frozenset((one, other)) in self._doubts


@dataclass(eq=False)
class Interval:
    """A stretch of time in which a fact held, or the moment at which it was retracted."""

    fact: str
    mentions: list[Mention]
    end_us: int | None = None
    successor: "Interval | None" = None
    closed: list[str] = field(default_factory=list)
    """For a retraction: the facts that it ended."""

    @property
    def expires_us(self) -> int | None:
        """A fact first given with no end keeps none. Otherwise each repeat may put its end off."""
        ends = [mention.claim.expires_us for mention in self.mentions if mention.claim]
        return max(end for end in ends if end is not None) if ends and ends[0] is not None else None


class _Sweep:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.intervals: list[Interval] = []
        self._open: dict[str, Interval] = {}
        self._retracted: dict[str, Interval] = {}

    def affirm(self, mention: Mention) -> None:
        fact = self.facts.of(mention)
        self._retracted.pop(fact, None)
        held = self._open.get(fact)
        lapsed = held is not None and (end := held.expires_us) is not None and end <= mention.said_us
        if held is None or lapsed or mention.act == "correct":
            interval = self._start(fact)
            if held and not lapsed:
                self._close(held, mention, interval)
        else:
            interval = held
        for other in [each for each in self._open.values() if each.fact != fact]:
            if self._displaces(mention, fact, other):
                self._close(other, mention, interval)
        interval.mentions.append(mention)
        self._open[fact] = interval

    def retract(self, mention: Mention) -> None:
        fact = self.facts.of(mention)
        named = {fact} | self.facts.all_named(mention.rivals)
        ended = [
            other
            for other in self._open.values()
            if other.mentions[-1].turn != mention.turn
            and (
                other.fact in named
                or self.facts.in_slot(other.fact, mention.slot)
                or withdraws(mention, other.mentions[0])
            )
        ]
        if ended or fact not in self._retracted:
            self._retracted[fact] = self._start(fact)
            self._retracted[fact].end_us = mention.said_us
        record = self._retracted[fact]
        record.mentions.append(mention)
        for other in ended:
            record.closed.append(other.fact)
            self._close(other, mention, record)

    def forget(self, mention: Mention) -> None:
        for fact in self.facts.all_named(mention.facts):
            self._retracted.pop(fact, None)
            if held := self._open.get(fact):
                self._close(held, mention, None)

    def _displaces(self, mention: Mention, fact: str, other: Interval) -> bool:
        if mention.act == "correct" and any(reaches(mention, each) for each in other.mentions):
            return True
        if self.facts.exclude(fact, other.fact):
            return mention.act == "correct" or not _tied(mention, other.mentions[-1])
        return mention.origin == "user" and self.facts.doubt(fact, other.fact)

    def _start(self, fact: str) -> Interval:
        self.intervals.append(Interval(fact, []))
        return self.intervals[-1]

    def _close(self, interval: Interval, by: Mention, successor: Interval | None) -> None:
        interval.end_us, interval.successor = by.said_us, successor
        del self._open[interval.fact]


def _tied(one: Mention, other: Mention) -> bool:
    """Said at the same instant with the same authority, so that nothing tells which is newer."""
    ordered = one.session == other.session and one.position != other.position
    return one.said_us == other.said_us and (one.origin == "user") == (other.origin == "user") and not ordered


def sweep(mentions: Sequence[Mention], facts: Facts) -> list[Interval]:
    """`mentions` are in order of event time. So are the intervals' starts."""
    state = _Sweep(facts)
    steps = {
        "assert": state.affirm,
        "correct": state.affirm,
        "retract": state.retract,
        "forget": state.forget,
    }
    for mention in mentions:
        steps[mention.act](mention)
    return state.intervals
