"""Ordering search results. Pure: equal inputs give an equal order, and ties go to the lower id."""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from afterword.memory import Entry
from afterword.times import DAY

# Among a handful of memories the spread can be near zero, which would magnify noise.
_LEAST_COSINE_SPREAD, _LEAST_BM25_SPREAD = 0.05, 0.5


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    relevance: float = 1.0
    """Per standard deviation of cosine or BM25 score."""
    recency: float = 0.2
    """What a memory mentioned just now gains over a very old one."""
    importance: float = 0.3
    floor: float = 0.15
    """A memory with a lower cosine, and no term in common with the query, is no answer."""
    half_life_days: float = 90.0


DEFAULT_WEIGHTS = Weights()


def fuse(cosines: Mapping[str, float], bm25: Mapping[str, float], floor: float) -> dict[str, float]:
    """Relevance by id, best first. It orders as the sum of the two z-scores does."""
    ids = sorted(cosines.keys() | bm25.keys())
    if not ids:
        return {}
    # What the dense search left out is no nearer than the last it gave.
    farthest = min(cosines.values(), default=0.0)
    dense = np.array([cosines.get(each, farthest) for each in ids])
    sparse = np.array([bm25.get(each, 0.0) for each in ids])
    fused = dense / max(dense.std(), _LEAST_COSINE_SPREAD) + sparse / max(sparse.std(), _LEAST_BM25_SPREAD)
    answers = (dense >= floor) | (sparse > 0)
    return {ids[place]: float(fused[place]) for place in np.argsort(-fused, kind="stable") if answers[place]}


def rank(
    entries: Iterable[Entry], relevance: Mapping[str, float], at_us: int, weights: Weights
) -> list[tuple[Entry, float]]:
    def score(entry: Entry) -> float:
        recency = _recency(entry, at_us, weights.half_life_days)
        return (
            weights.relevance * relevance[entry.id]
            + weights.recency * recency
            + weights.importance * entry.importance
        )

    # Engines differ in the last bits of a score.
    scored = [(entry, round(score(entry), 4)) for entry in entries]
    return sorted(scored, key=lambda pair: (-pair[1], pair[0].id))


def _recency(entry: Entry, at_us: int, half_life_days: float) -> float:
    said = (mention.said_us for mention in entry.mentions if mention.said_us <= at_us)
    age_us = max(0, at_us - max(said, default=entry.valid_from_us))
    return float(0.5 ** (age_us / (half_life_days * DAY)))
