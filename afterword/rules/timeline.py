"""Sweep mentions in event time into validity intervals.

- The result depends on the set of mentions, never on the order in which they arrived.
- A repeat joins the open interval of its fact. A return to an old value opens a new one.
- An interval is closed by a rival, a retraction, a correction or a forget. It is never deleted.
- Each step looks only at the open intervals that share a key with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from afterword.memory import Mention
from afterword.rules.mentions import reaches, withdraws, words


class Facts:
    """Groups keys that name the same fact, and knows which facts exclude or doubt each other."""

    def __init__(self, mentions: Sequence[Mention]) -> None:
        self._parent: dict[str, str] = {}
        for mention in mentions:
            for alias in mention.facts[1:]:
                low, high = sorted((self.named(alias), self.of(mention)))
                if low != high:
                    self._parent[high] = low
        self.slots: dict[str, set[str]] = defaultdict(set)
        self.rivals: dict[str, set[str]] = defaultdict(set)
        self.doubts: dict[str, set[str]] = defaultdict(set)
        for mention in mentions:
            if mention.act != "retract":
                fact = self.of(mention)
                self.slots[fact] |= {mention.slot} - {""}
                self._link(self.rivals, fact, mention.rivals)
                self._link(self.doubts, fact, mention.doubts)

    def named(self, key: str) -> str:
        path = []
        while key in self._parent:
            path.append(key)
            key = self._parent[key]
        self._parent.update(dict.fromkeys(path, key))
        return key

    def of(self, mention: Mention) -> str:
        return self.named(mention.facts[0])

    def all_named(self, keys: Iterable[str]) -> set[str]:
        return {self.named(key) for key in keys}

    def _link(self, links: dict[str, set[str]], fact: str, keys: Iterable[str]) -> None:
        for other in self.all_named(keys) - {fact}:
            links[fact].add(other)
            links[other].add(fact)


@dataclass(eq=False)
class Interval:
    """A stretch of time in which a fact held, or the moment at which it was retracted."""

    fact: str
    mentions: list[Mention]
    end_us: int | None = None
    successor: "Interval | None" = None
    closed: list[str] = field(default_factory=list)
    """For a retraction: the facts that it ended."""
    contenders: list["Interval"] = field(default_factory=list)
    """For an open interval: those still open that it conflicts with."""
    decayed_us: int | None = None


def expiry(mentions: Iterable[Mention]) -> int | None:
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
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.intervals: list[Interval] = []
        self._open: dict[str, Interval] = {}
        self._retracted: dict[str, Interval] = {}
        self._by_key: dict[str, set[Interval]] = defaultdict(set)
        """Intervals by slot, word, turn and quote. `_with` drops the closed ones as it meets them."""

    def affirm(self, mention: Mention) -> None:
        fact = self.facts.of(mention)
        self._retracted.pop(fact, None)
        held = self._open.get(fact)
        lapsed = held is not None and _lapsed(held, mention.said_us)
        if held is None or lapsed or mention.act == "correct":
            interval = self._start(fact)
            if held and not lapsed:
                self._close(held, mention, interval)
        else:
            interval = held
        for other in self._displaced(mention, fact):
            self._close(other, mention, interval)
        if not interval.mentions:
            self._index(interval, [*self.facts.slots[fact], *words(mention)])
        interval.mentions.append(mention)
        self._index(interval, (mention.turn, mention.quote))
        self._open[fact] = interval

    def retract(self, mention: Mention) -> None:
        fact = self.facts.of(mention)
        named = self._holding({fact} | self.facts.all_named(mention.rivals)) | self._with([mention.slot])
        named |= {other for other in self._with(words(mention)) if withdraws(mention, other.mentions[0])}
        ended = [other for other in named if other.mentions[-1].turn != mention.turn]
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

    def note_contenders(self) -> None:
        """Find the open intervals that conflict. One that expired before the other began does not count."""
        for fact, interval in self._open.items():
            interval.contenders = [
                other
                for other in self._excluded_by(fact) | self._holding(self.facts.doubts[fact])
                if not _lapsed(other, interval.mentions[0].said_us)
                and not _lapsed(interval, other.mentions[0].said_us)
            ]

    def _displaced(self, mention: Mention, fact: str) -> set[Interval]:
        """The open intervals that this statement closes. What a user states outright also settles disputes."""
        displaced = self._excluded_by(fact)
        if mention.act == "correct":
            displaced |= {
                other
                for other in self._with(mention.covers)
                if other.fact != fact and any(reaches(mention, each) for each in other.mentions)
            }
        else:
            displaced = {other for other in displaced if not _tied(mention, other.mentions[-1])}
        return displaced | self._holding(self.facts.doubts[fact] if mention.origin == "user" else ())

    def _excluded_by(self, fact: str) -> set[Interval]:
        others = self._with(self.facts.slots[fact]) | self._holding(self.facts.rivals[fact])
        return {other for other in others if other.fact != fact}

    def _holding(self, facts: Iterable[str]) -> set[Interval]:
        return {self._open[fact] for fact in facts if fact in self._open}

    def _with(self, keys: Iterable[str]) -> set[Interval]:
        found: set[Interval] = set()
        for key in keys:
            self._by_key[key] = {each for each in self._by_key[key] if self._open.get(each.fact) is each}
            found |= self._by_key[key]
        return found

    def _index(self, interval: Interval, keys: Iterable[str]) -> None:
        for key in filter(None, keys):
            self._by_key[key].add(interval)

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
    state.note_contenders()
    return state.intervals
