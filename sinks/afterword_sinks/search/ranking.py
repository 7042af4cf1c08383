"""Ordering search results. Pure: equal inputs give an equal order, and ties go to the lower id."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from afterword.records import USER
from afterword.text import normalise
from afterword.times import DAY
from afterword_core.entries import Entry
from afterword_sinks.search.intents import Intents

# Among a handful of memories the spread can be near zero, which would magnify noise.
_LEAST_COSINE_SPREAD, _LEAST_BM25_SPREAD, _LEAST_LOGIT_SPREAD = 0.05, 0.5, 1.0
_NEARBY_TURNS, _SESSION_TURNS = 4, 2**40
# In standard deviations of cosine.
_MATCH_GAIN, _LAST_CHAT_GAIN, _RECAP_GAIN, _AMOUNT_GAIN = 2.0, 2.0, 1.2, 0.6
_LENGTH_LOSS = 0.005
"""For each character, when a story is asked for: it needs many short memories more than a few long ones."""
_TASTE_GAIN = 0.8
_RECAP_LOSS, _NEW_TASK_RECAP_LOSS, _ENDED_LOSS = 0.7, 0.4, 0.3
_ANSWER_SHARE = 0.5
"""What a reply gets of the best match said near it, beyond `Weights.nearby`, when a reply is asked for."""
_AMOUNT = re.compile(r"(?<![\d-])\d{1,3}(?![\d-])|[$€£¥]\d")
_POSSESSIVE = re.compile(r"['’]s\b")

_NO_INTENT = Intents()

Ranked = list[tuple[Entry, float]]


class Reranker(Protocol):
    async def score(self, query: str, entries: Sequence[Entry]) -> list[float]:
        """One logit for each entry, higher for a better answer."""


class Weights(Struct, frozen=True):
    """How a search ranks, and what it leaves out. A weight of 1 is a standard deviation of cosine."""

    relevance: float = 1.0
    """Scales all that depends on the query: cosine, `keywords`, `speaker` and `nearby`."""
    keywords: float = 0.6
    """Per standard deviation of BM25 score."""
    speaker: float = 1.5
    """For a memory whose subject the query names."""
    nearby: float = 0.3
    """The share that a memory gets of the best match said within a few turns of it."""
    recency: float = 0.2
    """What a memory mentioned just now gains over a very old one."""
    half_life_days: float = 90.0
    importance: float = 0.3
    floor: float = 0.25
    stranger_floor: float = 0.6
    """Both floors are the least cosine that a result needs if it shares no term with the query.

    The defaults are on the standard scale of `calibration.py`. Other values are on the embedder's own.
    """
    reranker: Reranker | None = None
    rerank_depth: int = 20
    rerank: float = 2.0
    """Per standard deviation of the reranker's logits."""


DEFAULT_WEIGHTS = Weights()


def fuse(cosines: ArrayLike, bm25: ArrayLike, keywords: float) -> NDArray[np.float64]:
    """The weighted sum of the two z-scores."""
    return _z_scores(cosines, _LEAST_COSINE_SPREAD) + keywords * _z_scores(bm25, _LEAST_BM25_SPREAD)


def gain(
    entry: Entry, intents: Intents, matched: Collection[str], resumed: Collection[str], ended: Collection[str]
) -> float:
    """For being the kind of memory that the query asks for, whatever its words.

    Those in `matched` have a name or a time of the query, and those in `resumed` are from the chat to go on with.
    """
    asked_for, is_new_task = 0.0, intents.is_new_task
    if entry.recap:
        asked_for = intents.reply if entry.recap == "reply" else max(intents.chat, float(intents.resumes))
    counts = intents.amount > 0 and (
        entry.times > 1 or (entry.recap != "chat" and bool(_AMOUNT.search(entry.text)))
    )
    return (
        _MATCH_GAIN * (entry.id in matched)
        + _LAST_CHAT_GAIN * (entry.id in resumed) * (1 + (entry.recap == "chat"))
        + _RECAP_GAIN * asked_for
        + _AMOUNT_GAIN * intents.amount * counts
        + _TASTE_GAIN * is_new_task * (entry.kind == "preference")
        - _LENGTH_LOSS * intents.chat * len(entry.text)
        # A recap is long, and resembles many queries.
        - (_RECAP_LOSS + _NEW_TASK_RECAP_LOSS * is_new_task) * bool(entry.recap) * (1 - asked_for)
        - _ENDED_LOSS * (entry.id in ended) * (1 - intents.recalls)
    )


def last_chat(entries: Sequence[Entry]) -> set[str]:
    """The ids of those from the session that was last spoken in."""
    said = [
        (each.said_us, each.session_id, entry.id)
        for entry in entries
        for each in entry.evidence
        if each.session_id
    ]
    last = max(said)[1] if said else None
    return {id for _, session_id, id in said if session_id == last}


def rank(
    query: str,
    entries: Sequence[Entry],
    fused: Mapping[str, float],
    at_us: int,
    weights: Weights,
    intents: Intents = _NO_INTENT,
) -> Ranked:
    named, nearby = _named_subjects(query, entries), _best_nearby(entries, fused)

    def score(entry: Entry) -> float:
        # The query has the words of the user's question, and the memory those of its answer.
        share = weights.nearby + _ANSWER_SHARE * intents.reply * (entry.recap == "reply")
        relevance = fused[entry.id] + weights.speaker * (entry.subject in named) + share * nearby[entry.id]
        return (
            weights.relevance * relevance
            + weights.recency * _recency(entry, at_us, weights.half_life_days)
            + weights.importance * entry.importance
        )

    return _best_first((entry, score(entry)) for entry in entries)


def rerank(ranked: Ranked, logits: Sequence[float], weight: float) -> Ranked:
    """`logits` are those of the first entries. None of them falls behind an entry that has no logit."""
    scores = _z_scores(logits, _LEAST_LOGIT_SPREAD)
    gains = dict(enumerate((weight * (scores - scores.min())).tolist()))
    return _best_first((entry, score + gains.get(place, 0.0)) for place, (entry, score) in enumerate(ranked))


def _best_first(scored: Iterable[tuple[Entry, float]]) -> Ranked:
    # Engines differ in the last bits of a score.
    rounded = [(entry, round(score, 4)) for entry, score in scored]
    return sorted(rounded, key=lambda pair: (-pair[1], pair[0].id))


def _z_scores(scores: ArrayLike, least_spread: float) -> NDArray[np.float64]:
    values = np.asarray(scores, dtype=np.float64)
    return (values - float(values.mean())) / max(float(values.std()), least_spread)


def _named_subjects(query: str, entries: Sequence[Entry]) -> set[str]:
    words = set(normalise(_POSSESSIVE.sub("", query)).split())
    subjects = {entry.subject for entry in entries} - {USER}
    return {subject for subject in subjects if not words.isdisjoint(normalise(subject).split()[:1])}


def _best_nearby(entries: Sequence[Entry], fused: Mapping[str, float]) -> dict[str, float]:
    """Each entry's best neighbour's score. A story spans turns, and often only one has the query's words."""
    sessions: dict[str, int] = {}
    places = {
        entry.id: {
            sessions.setdefault(said.session_id, len(sessions) * _SESSION_TURNS) + said.position
            for claim in entry.claims
            if (said := claim.evidence).session_id and entry.recap != "chat"
        }
        for entry in entries
    }
    # Two are kept for each turn, because an entry must not count as its own neighbour.
    best: dict[int, list[str]] = defaultdict(list)
    for id in sorted(places, key=fused.__getitem__, reverse=True):
        for place in places[id]:
            if len(best[place]) < 2:
                best[place].append(id)
    nearby = dict.fromkeys(places, 0.0)
    for id, own in places.items():
        for place in own:
            for others in filter(
                None, map(best.get, range(place - _NEARBY_TURNS, place + _NEARBY_TURNS + 1))
            ):
                for other in others:
                    if other != id and fused[other] > nearby[id]:
                        nearby[id] = fused[other]
    return nearby


def _recency(entry: Entry, at_us: int, half_life_days: float) -> float:
    said = (mention.said_us for mention in entry.mentions if mention.said_us <= at_us)
    age_us = max(0, at_us - max(said, default=entry.valid_from_us))
    return float(0.5 ** (age_us / (half_life_days * DAY)))
