"""One search of one collection: a dense query and a keyword query, one read of the best matches, then ranking."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Probe, Sparse
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.filters import Where, at_least
from afterword_sinks.search import periods, ranking
from afterword_sinks.search.calibration import Scale, scale_for
from afterword_sinks.search.relevance import answers, sharing_a_name
from afterword_sinks.search.terms import query_terms

_QUERY_CHARS = 8000
_DEPTH = 200
"""How many scores of each kind are fused."""
_SHORTLIST = 80
"""How many of the best matches are read and ranked."""
_FILLING_KEYWORDS = 1 / 3
"""Their share of their weight when a budget is filled. Far down a ranking, a shared word is mostly chance."""
_MATCH_GAIN = 2.0
"""In standard deviations of cosine, for holding a name or a time of the query that has no term."""

_OVERVIEWS = (
    "Tell me about myself",
    "What do you know about me?",
    "What do you remember about me?",
    "Who am I?",
    "Describe me",
    "Summarise my profile",
)
_PARTICULARS = (
    "What is my name?",
    "Where am I?",
    "Tell me about my job",
    "Do you remember my birthday?",
    "Tell me a joke",
)
"""Worded like those, but about one thing."""
_OVERVIEW_CHARS, _OVERVIEW_COSINE = 60, 0.7


class Search(NamedTuple):
    where: Where
    query: str
    at_us: int
    limit: int
    relevant_only: bool


async def search(collection: Collection, asked: Search, weights: ranking.Weights) -> ranking.Ranked:
    where, query, at_us, limit, relevant_only = asked
    # A command line can hold lone surrogates, which no tokeniser takes.
    query = query[:_QUERY_CHARS].encode("utf-8", "replace").decode()
    [vector], scale = await collection.embed_queries([query]), await scale_for(collection, query)
    days = periods.days_asked_at(query, at_us)
    raw, bm25 = await _scores(collection, where, vector, query_terms(query, days), max(_DEPTH, limit))
    cosines = {id: scale.standard(cosine) for id, cosine in raw.items()}
    keywords = weights.keywords * (1 if relevant_only or not scale.understood else _FILLING_KEYWORDS)
    fused = ranking.fuse(cosines, bm25, keywords)
    shortlist = max(_SHORTLIST, 2 * limit if relevant_only else limit)
    entries = await collection.fetch(where, list(fused)[:shortlist])
    timely = {entry.id for entry in entries if days and periods.falls_in(entry, query, at_us)}
    matched = timely | sharing_a_name(query, entries)
    fused |= {id: fused[id] + _MATCH_GAIN for id in matched}
    ranked = ranking.rank(query, entries, fused, at_us, weights)
    overview = bool(entries) and await _asks_for_overview(collection, query, vector, scale)
    if relevant_only or overview:
        topic = periods.without_phrase(query) if timely else query
        kept = answers(topic, entries, cosines, *_floors(weights, scale), matched, scale.understood)
        ranked = [pair for pair in ranked if pair[0].id in kept]
    if overview:
        return await _overview(collection, asked, ranked, entries, weights)
    if weights.reranker and len(ranked) > 1:
        logits = await weights.reranker.score(query, [entry for entry, _ in ranked[: weights.rerank_depth]])
        ranked = ranking.rerank(ranked, logits, weights.rerank)
    return ranked[:limit]


async def _scores(
    collection: Collection, where: Where, vector: list[float], terms: Sparse, depth: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Cosines and BM25 scores by id. Every id has a cosine."""
    dense, sparse = await collection.nearest(
        [Probe(where, depth, dense=vector), Probe(where, depth, sparse=terms)]
    )
    # What the dense probe left out is no nearer than the last it gave.
    farthest = min((hit.score for hit in dense), default=0.0)
    return {hit.id: farthest for hit in sparse} | dict(dense), dict(sparse)


def _floors(weights: ranking.Weights, scale: Scale) -> tuple[float, float]:
    """On the standard scale. A floor that an operator set is a cosine of their own embedder."""

    def standard(floor: float, default: float) -> float:
        return floor if floor == default else scale.standard(floor)

    usual = ranking.DEFAULT_WEIGHTS
    return standard(weights.floor, usual.floor), standard(weights.stranger_floor, usual.stranger_floor)


async def _asks_for_overview(collection: Collection, query: str, vector: list[float], scale: Scale) -> bool:
    """Such a question has no topic, so it resembles no memory. It is known by its meaning."""
    if len(query) > _OVERVIEW_CHARS or not scale.understood:
        return False
    cosines = np.array(await collection.embed_queries(_OVERVIEWS + _PARTICULARS)) @ vector
    return (
        int(cosines.argmax()) < len(_OVERVIEWS) and scale.standard(float(cosines.max())) >= _OVERVIEW_COSINE
    )


async def _overview(
    collection: Collection,
    asked: Search,
    found: ranking.Ranked,
    entries: list[Entry],
    weights: ranking.Weights,
) -> ranking.Ranked:
    """The most important memories, after any that answer the question as it stands."""
    where = asked.where.also(at_least("importance", 0.75))
    important, _ = await collection.page(where, _SHORTLIST, None)
    known = {entry.id: entry for entry in (*important, *entries)}
    gains = dict.fromkeys(known, 0.0) | {entry.id: 4 + max(0.0, score) for entry, score in found}
    by_importance = replace(weights, relevance=1, nearby=0, importance=3)
    return ranking.rank("", list(known.values()), gains, asked.at_us, by_importance)[: asked.limit]
