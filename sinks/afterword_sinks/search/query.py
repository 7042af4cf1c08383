"""One search of one collection: a dense query and a keyword query, one read of the best matches, then ranking."""

from typing import NamedTuple

from afterword_sinks.qdrant.backend import Probe
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.filters import Where
from afterword_sinks.search import ranking
from afterword_sinks.search.relevance import answers
from afterword_sinks.search.terms import query_terms

_QUERY_CHARS = 8000
_DEPTH = 200
"""How many scores of each kind are fused."""
_SHORTLIST = 80
"""How many of the best matches are read and ranked."""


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
    cosines, bm25 = await _scores(collection, where, query, max(_DEPTH, limit))
    fused = ranking.fuse(cosines, bm25, weights.keywords)
    shortlist = max(_SHORTLIST, 2 * limit if relevant_only else limit)
    entries = await collection.fetch(where, list(fused)[:shortlist])
    ranked = ranking.rank(query, entries, fused, at_us, weights)
    if relevant_only:
        kept = answers(query, entries, cosines, weights.floor, weights.stranger_floor)
        ranked = [pair for pair in ranked if pair[0].id in kept]
    if weights.reranker and len(ranked) > 1:
        logits = await weights.reranker.score(query, [entry for entry, _ in ranked[: weights.rerank_depth]])
        ranked = ranking.rerank(ranked, logits, weights.rerank)
    return ranked[:limit]


async def _scores(
    collection: Collection, where: Where, query: str, depth: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Cosines and BM25 scores by id. Every id has a cosine."""
    [vector] = await collection.embed_queries([query])
    dense, sparse = await collection.nearest(
        [Probe(where, depth, dense=vector), Probe(where, depth, sparse=query_terms(query))]
    )
    # What the dense probe left out is no nearer than the last it gave.
    farthest = min((hit.score for hit in dense), default=0.0)
    return {hit.id: farthest for hit in sparse} | dict(dense), dict(sparse)
