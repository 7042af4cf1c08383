"""Which labelled claims a memory stands for. Only those of the turns that it cites can count.

- `closest` picks the one claim whose text is most like the memory's. It suits a script that gives the labels back.
- `fair` suits a live model, which rewords, joins facts in one sentence and keeps things that have no label. A memory
  stands for the closest claim only if the two are alike, and also for any other whose value it names.

Likeness is the overlap of short runs of characters, so it needs no model and works without spaces between words.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from afterword.memory import Memory
from afterword.text import normalise
from afterword_service.evaluation.chats import LabelledClaim

Matching = Literal["fair", "closest"]

_ALIKE = 0.3
"""The least overlap of two wordings of one fact."""
_NAMED = 0.7
"""The share of a value's runs that a text must hold to name it. The rest allows for inflection."""
_FIRST_IDEOGRAPH = "\u2e80"


class Matcher:
    def __init__(self, claims: Sequence[LabelledClaim], matching: Matching) -> None:
        self._matching = matching
        self._by_turn: dict[tuple[str, str | None, str | None], list[LabelledClaim]] = defaultdict(list)
        by_language: dict[str, list[str]] = defaultdict(list)
        for claim in claims:
            self._by_turn[claim.user_id, claim.session_id, claim.turn_id].append(claim)
            by_language[claim.language].append(claim.text)
        self._common = frozenset().union(*map(_common_runs, by_language.values()))

    def candidates(self, memory: Memory) -> list[LabelledClaim]:
        turns = dict.fromkeys((memory.user_id, each.session_id, each.turn_id) for each in memory.sources)
        return [claim for turn in turns for claim in self._by_turn.get(turn, ())]

    def claims_of(self, memory: Memory) -> set[str]:
        candidates = self.candidates(memory)
        if not candidates:
            return set()
        if self._matching == "closest":
            return {max(candidates, key=lambda claim: likeness(claim.text, memory.text)).id}
        closest = max(candidates, key=lambda claim: self._likeness(claim, memory))
        named = {claim.id for claim in candidates if _names(memory.text, claim.value)}
        return named | ({closest.id} if self._likeness(closest, memory) >= _ALIKE else set())

    def _likeness(self, claim: LabelledClaim, memory: Memory) -> float:
        """The attribute is English in every language, so it still matches a memory that was translated."""
        texts = _overlap(_runs(claim.text) - self._common, _runs(memory.text) - self._common)
        values = likeness(claim.value, memory.value)
        attributes = claim.attribute != "" and claim.attribute == memory.attribute
        return max(texts, values, _ALIKE * attributes) + texts / 100


def likeness(one: str, other: str) -> float:
    """From 0, with nothing in common, to 1."""
    return _overlap(_runs(one), _runs(other))


def _names(text: str, value: str) -> bool:
    runs = _runs(value)
    return bool(runs) and len(runs & _runs(text)) >= _NAMED * len(runs)


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0


def _common_runs(texts: list[str]) -> set[str]:
    """What most labels of a language share, such as "The user", and so tells no two apart."""
    if len(texts) < 5:
        return set()
    runs = list(map(_runs, texts))
    return {run for run in frozenset().union(*runs) if 2 * sum(run in each for each in runs) > len(texts)}


@lru_cache(maxsize=4096)
def _runs(text: str) -> frozenset[str]:
    runs = set()
    for word in normalise(text).split():
        size, word = (2, word) if max(word) >= _FIRST_IDEOGRAPH else (3, f" {word} ")
        runs |= {word[start : start + size] for start in range(max(1, len(word) - size + 1))}
    return frozenset(runs)
