"""How upkeep's summaries, proposed instructions and decays depend on the memories that they were made from.

Those memories are a mention's *grounds*, and its `basis` names them.

- A summary or a proposal *falls*, which means that it loses its text, when one of its grounds is forgotten,
  corrected or ended.
- A summary that has not fallen closes its episodes. Forgetting the summary does not reopen them.
- An episode that was said again after upkeep read it is neither closed by a summary nor decayed.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from afterword_core.entries import Correction, Decay, Derived, Retraction, Statement, basis_of
from afterword_core.rules.marks import Removals
from afterword_core.rules.mentions import reaches
from afterword_core.rules.timeline import Facts, Interval, expiry


class Grounds:
    def __init__(self, intervals: Sequence[Interval], facts: Facts, removals: Removals) -> None:
        self._intervals, self._facts, self._removals = intervals, facts, removals
        self._by_id = {mention.id: each for each in intervals for mention in each.mentions}
        self._corrections = [first for each in intervals if isinstance(first := each.mentions[0], Correction)]
        self._by_fact: dict[str, list[Interval]] = defaultdict(list)
        for interval in intervals:
            if not isinstance(interval.mentions[0], Retraction):
                self._by_fact[interval.fact].append(interval)

    def apply(self, waiting: Sequence[Statement], marks: Sequence[Decay]) -> list[Statement]:
        """Changes the intervals in place, and returns `waiting` without the text of what has fallen."""
        placed = [
            (mention, each)
            for each in self._intervals
            for mention in each.mentions
            if isinstance(mention, Derived)
        ]
        derived = [*waiting, *(mention for mention, _ in placed)]
        fallen = {mention.id for mention in derived if any(map(self._gone, basis_of(mention)))}

        def blotted(mentions: Sequence[Statement]) -> list[Statement]:
            return [replace(each, claim=None) if each.id in fallen else each for each in mentions]

        for mention, interval in placed:
            interval.mentions = blotted(interval.mentions)
            if mention.retires_us is not None and mention.id not in fallen:
                for episode in self._untouched(mention):
                    episode.end_us, episode.successor = mention.retires_us, interval
        for mark in marks:
            for episode in self._untouched(mark):
                episode.decayed_us = mark.retires_us
        return blotted(waiting)

    def _gone(self, ground: Statement) -> bool:
        holder = self._holder(ground)
        return (
            self._removals.remove(ground)
            or any(each.said_us > ground.said_us and reaches(each, ground) for each in self._corrections)
            or (not isinstance(ground, Retraction) and holder is not None and holder.end_us is not None)
        )

    def _holder(self, ground: Statement) -> Interval | None:
        """The interval that holds a ground: found by mention id, or else by its fact and time."""
        same_fact = reversed(self._by_fact[self._facts.of(ground)])
        begun = (each for each in same_fact if each.mentions[0].said_us <= ground.said_us)
        return self._by_id.get(ground.id) or next(begun, None)

    def _untouched(self, mention: Derived | Decay) -> set[Interval]:
        """The episodes in a mention's basis that have not been repeated, ended or disputed since upkeep read them."""
        return {
            holder
            for ground in mention.basis
            if (holder := self._holder(ground))
            and holder.mentions[-1].said_us <= ground.said_us
            and holder.end_us is None
            and not holder.contenders
            and expiry(holder.mentions) is None
            and all(each.claim.kind == "episode" for each in holder.mentions if each.claim)
        }
