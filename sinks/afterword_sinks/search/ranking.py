"""Ordering search results. Pure: equal inputs give an equal order, and ties go to the lower id."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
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
_NEARBY_TURNS = 4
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


def gains(
    entries: Sequence[Entry], intents: Intents, matched: Set[str], resumed: Set[str], ended: Set[str]
) -> dict[str, float]:
    """By id, for being the kind of memory that the query asks for, whatever its words.

    Those in `matched` have a name or a time of the query, and those in `resumed` are from the chat to go on with.
    """
    # A recap is long, and resembles many queries.
    loss = _RECAP_LOSS + _NEW_TASK_RECAP_LOSS * intents.is_new_task
    asked_for = {"reply": intents.reply, "chat": max(intents.chat, float(intents.resumes))}
    by_recap = {"": 0.0} | {name: _RECAP_GAIN * lean - loss * (1 - lean) for name, lean in asked_for.items()}
    taste, length = _TASTE_GAIN * intents.is_new_task, _LENGTH_LOSS * intents.chat
    found = {}
    for entry in entries:
        gain = by_recap[entry.recap] + taste * (entry.kind == "preference") - length * len(entry.text)
        if intents.amount and (entry.times > 1 or (entry.recap != "chat" and _AMOUNT.search(entry.text))):
            gain += _AMOUNT_GAIN * intents.amount
        if entry.id in matched:
            gain += _MATCH_GAIN
        if entry.id in resumed:
            gain += _LAST_CHAT_GAIN * (1 + (entry.recap == "chat"))
        if entry.id in ended:
            gain -= _ENDED_LOSS * (1 - intents.recalls)
        found[entry.id] = gain
    return found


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

    scored, half_life_us = [], weights.half_life_days * DAY
    for entry in entries:
        # The query has the words of the user's question, and the memory those of its answer.
        share = weights.nearby + _ANSWER_SHARE * intents.reply if entry.recap == "reply" else weights.nearby
        relevance = fused[entry.id] + weights.speaker * (entry.subject in named) + share * nearby[entry.id]
        recency = 0.5 ** (_age_us(entry, at_us) / half_life_us)
        score = (
            weights.relevance * relevance + weights.recency * recency + weights.importance * entry.importance
        )
        scored.append((entry, score))
    return _best_first(scored)


def rerank(ranked: Ranked, logits: Sequence[float], weight: float) -> Ranked:
    """`logits` are those of the first entries. None of them falls behind an entry that has no logit."""
    scores = _z_scores(logits, _LEAST_LOGIT_SPREAD)
    gains = dict(enumerate((weight * (scores - scores.min())).tolist()))
    return _best_first((entry, score + gains.get(place, 0.0)) for place, (entry, score) in enumerate(ranked))


def _best_first(scored: Iterable[tuple[Entry, float]]) -> Ranked:
    # Engines differ in the last bits of a score.
    rounded = [(entry, round(score * 10_000) / 10_000) for entry, score in scored]
    return sorted(rounded, key=lambda pair: (-pair[1], pair[0].id))


def _z_scores(scores: ArrayLike, least_spread: float) -> NDArray[np.float64]:
    values = np.asarray(scores, dtype=np.float64)
    apart = values - float(values.sum()) / len(values)
    return apart / max(math.sqrt(apart @ apart / len(apart)), least_spread)


def _named_subjects(query: str, entries: Sequence[Entry]) -> set[str]:
    subjects = {entry.subject for entry in entries} - {USER}
    words = set(normalise(_POSSESSIVE.sub("", query)).split() if subjects else ())
    return {subject for subject in subjects if not words.isdisjoint(normalise(subject).split()[:1])}


def _best_nearby(entries: Sequence[Entry], fused: Mapping[str, float]) -> dict[str, float]:
    """Each entry's best neighbour's score. A story spans turns, and often only one has the query's words."""
    sessions: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: -fused[each.id]):
        for mention in entry.mentions if entry.recap != "chat" else ():
            if mention.claim and (said := mention.claim.evidence).session_id:
                sessions[said.session_id].append((entry.id, said.position))
    nearby = {entry.id: 0.0 for entry in entries}
    for best_first in sessions.values():
        for id, position in best_first:
            for other, its_position in best_first:
                if fused[other] <= nearby[id]:
                    break
                if other != id and abs(position - its_position) <= _NEARBY_TURNS:
                    nearby[id] = fused[other]
                    break
    return nearby


def _age_us(entry: Entry, at_us: int) -> int:
    """Since it was last mentioned."""
    last_us = None
    for mention in entry.mentions:
        if mention.said_us <= at_us and (last_us is None or mention.said_us > last_us):
            last_us = mention.said_us
    return max(0, at_us - entry.valid_from_us) if last_us is None else at_us - last_us
