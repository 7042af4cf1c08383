"""What upkeep has left to do in a scope. A question that a note records is not asked again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from afterword.policy import Policy
from afterword.text import digest, normalise
from afterword.times import DAY
from afterword_core.entries import (
    Derived,
    Entry,
    Forget,
    Link,
    Note,
    basis_of,
)
from afterword_core.ports import Neighbour
from afterword_core.rules import disputes
from afterword_core.rules.tending import spoken
from afterword_core.rules.timeline import Facts

MIN_EPISODES = 3
MAX_EPISODES = 20
MAX_FOLDS = 3
"""How often an episode is folded, when its summaries keep being removed."""
MIN_CORRECTIONS = 3
LASTING_IMPORTANCE = 0.75

_CORRECTING = re.compile(
    r"^(?:no|nope|not)\b|\b(?:again|wrong|incorrect|stop|dont|do not|instead|i (?:already )?(?:said|told|asked))\b"
)


class Pair(NamedTuple):
    older: Entry
    newer: Entry

    @classmethod
    def of(cls, *both: Entry) -> "Pair":
        return cls(*sorted(both, key=lambda each: (each.valid_from_us, each.id)))

    @property
    def question(self) -> str:
        """A hash for a note to record. It changes when either memory is said again, so the pair is asked anew."""
        return digest(*(each.last.id for each in self), size=8)


def question(chore: str, entry: Entry) -> str:
    return digest(chore, entry.id, entry.text, size=8)


class Survey:
    def __init__(self, entries: Sequence[Entry], policy: Policy, now_us: int) -> None:
        """`entries` hold the whole scope, tombstones included."""
        self._policy, self._now_us = policy, now_us
        self._mentions = [mention for entry in entries for mention in entry.mentions]
        self._asked = {key for each in self._mentions if isinstance(each, Note) for key in each.asked}
        self._forgotten = {key for each in self._mentions if isinstance(each, Forget) for key in each.facts}
        self._said = sorted(
            (
                each
                for each in entries
                if each.status != "removed" and not (each.recap or isinstance(each.first, Derived))
            ),
            key=lambda each: (each.valid_from_us, each.id),
        )
        self._served = {
            each.id: each for each in self._said if each.status_at(now_us) in ("current", "disputed")
        }

    def uncompared(self) -> list[Entry]:
        return self._open("compare", self._served.values())

    def lookalikes(self, entry: Entry, neighbours: Sequence[Neighbour]) -> list[Pair]:
        others = [each for each in neighbours if each.entry.id != entry.id and each.entry.id in self._served]
        pairs = (Pair.of(entry, self._served[each.id]) for each in disputes.candidates(entry, others))
        return list(filter(self._worth_asking, pairs))

    def disputes(self) -> list[Pair]:
        """Disputed pairs that came from a verdict. Two values said at one instant are left to the user."""
        disputed = [each for each in self._served.values() if each.status == "disputed"]
        links = [each for each in self._mentions if isinstance(each, Link) and not each.statement]
        facts = Facts([mention for each in disputed for mention in each.mentions] + links)
        by_fact = {facts.of(each.first): each for each in disputed}
        pairs = (
            Pair.of(entry, by_fact[other])
            for fact, entry in by_fact.items()
            for other in sorted(facts.tied(fact, "conflicts"))
            if other in by_fact and fact < other
        )
        return list(filter(self._worth_asking, pairs))

    def foldable(self) -> list[list[Entry]]:
        """Old episodes, oldest first, in batches of one subject."""
        folds = Counter(each.id for mention in self._mentions for each in basis_of(mention))
        before_us = self._now_us - self._policy.fold_after_days * DAY
        by_subject: dict[str, list[Entry]] = defaultdict(list)
        for each in self._open("fold", self._episodes()):
            if each.last.said_us < before_us and folds[each.last.id] < MAX_FOLDS:
                by_subject[each.speaker].append(each)
        batches = (
            episodes[start : start + MAX_EPISODES]
            for episodes in by_subject.values()
            for start in range(0, len(episodes), MAX_EPISODES)
        )
        return [batch for batch in batches if len(batch) >= MIN_EPISODES]

    def unused(self) -> list[Entry]:
        """Minor episodes that nobody has said again. Time counts from arrival too, which spares a backfill."""
        before_us = self._now_us - self._policy.decay_after_days * DAY
        return [
            each
            for each in self._episodes()
            if each.importance < LASTING_IMPORTANCE
            and all(max(mention.said_us, mention.sent_us) < before_us for mention in each.mentions)
        ]

    def corrections(self) -> list[Entry]:
        """Memories whose quotes may be one correction, repeated. The model decides whether they are."""
        if "instruction" not in self._policy.kinds:
            return []
        denials = [each for each in self._said if each.status == "superseded" and each.claims[0].retracts]
        return self._open("propose", filter(_insisted_on, [*self._served.values(), *denials]))

    def _episodes(self) -> list[Entry]:
        """The episodes that may be summarised or decayed, which leaves out those that the user stated outright."""
        return [
            each
            for each in self._served.values()
            if (each.kind, each.status, each.expires_us) == ("episode", "current", None)
            and each.origin != "user"
        ]

    def _open(self, chore: str, entries: Iterable[Entry]) -> list[Entry]:
        return [each for each in entries if question(chore, each) not in self._asked]

    def _worth_asking(self, pair: Pair) -> bool:
        """Not if it was asked, or if either fact was once forgotten: a merge would extend that forget to both."""
        facts = {key for entry in pair for mention in entry.statements for key in mention.facts}
        return pair.question not in self._asked and self._forgotten.isdisjoint(facts)


def _insisted_on(entry: Entry) -> bool:
    if entry.kind in ("episode", "instruction"):
        return False
    turns = {
        each.turn
        for each in spoken(entry)
        if (claim := each.claim)
        and each.origin == "extracted"
        and (
            claim.kind == "preference"
            or claim.retracts
            or _CORRECTING.search(normalise(claim.evidence.quote))
        )
    }
    return len(turns) >= MIN_CORRECTIONS
