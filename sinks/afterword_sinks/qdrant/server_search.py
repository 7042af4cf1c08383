"""Filters and vector searches on a Qdrant server."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from qdrant_client import AsyncQdrantClient, models

from afterword_sinks.qdrant.backend import DENSE, SPARSE, Hit, Probe, Sparse
from afterword_sinks.qdrant.filters import Clause, Dialect, OneOf

_SHARD_COUNT_SECONDS = 30
_SPARE_HITS = 128
"""For memories that are written between two requests of a search."""

translate = Dialect(
    models, lambda bound: models.Range(lt=bound), lambda ids: models.HasIdCondition(has_id=list(ids))
).translate


class ServerSearch:
    def __init__(self, client: AsyncQdrantClient) -> None:
        self._client = client
        self._shards: dict[str, tuple[int, float]] = {}

    async def nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]:
        if any(probe.sparse for probe in probes) and await self._shard_count(collection) > 1:
            return await asyncio.gather(*(self._across_shards(collection, probe) for probe in probes))
        return await self._nearest(collection, probes)

    async def _nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]:
        answers = await self._client.query_batch_points(collection, [_query(probe) for probe in probes])
        return [[Hit(str(hit.id), hit.score) for hit in answer.points] for answer in answers]

    async def _across_shards(self, collection: str, probe: Probe) -> list[Hit]:
        if not probe.sparse:
            return (await self._nearest(collection, [probe]))[0]
        scope = probe.where.whole
        with_terms = translate(scope.also(Clause(must_not=[OneOf("status", ["removed"])])).clause)
        counts = await self._client.facet(collection, "scope", with_terms, 1 + len(scope.beside))
        total = sum(hit.count for hit in counts.hits)
        requests = [
            _query(Probe(each, total + _SPARE_HITS, sparse=probe.sparse)) for each in (scope, probe.where)
        ]
        requests[0].with_vector = [SPARSE]
        holders, wanted = await self._client.query_batch_points(collection, requests)
        terms = {str(point.id): _sparse(point) for point in holders.points}
        return _bm25_hits(probe.sparse, terms, total, {str(each.id) for each in wanted.points})[: probe.limit]

    async def _shard_count(self, collection: str) -> int:
        if time.monotonic() >= self._shards.get(collection, (1, 0.0))[1]:
            count = (await self._client.get_collection(collection)).config.params.shard_number or 1
            self._shards[collection] = count, time.monotonic() + _SHARD_COUNT_SECONDS
        return self._shards[collection][0]


def _sparse(point: models.ScoredPoint) -> Sparse:
    vectors: Any = point.vector
    return Sparse(vectors[SPARSE].indices, vectors[SPARSE].values)


def _query(probe: Probe) -> models.QueryRequest:
    scoped = translate(probe.where.clause)
    if not probe.sparse:
        return models.QueryRequest(query=probe.dense, using=DENSE, filter=scoped, limit=probe.limit)
    corpus = models.IdfCorpusParams(corpus=translate(probe.where.whole.clause))
    return models.QueryRequest(
        query=models.SparseVector(**probe.sparse._asdict()),
        using=SPARSE,
        filter=scoped,
        limit=probe.limit,
        params=models.SearchParams(idf=corpus),
    )


def _bm25_hits(query: Sparse, holders: Mapping[str, Sparse], total: int, among: Collection[str]) -> list[Hit]:
    """Best first. `holders` are all the scope's memories that share a term with the query, out of `total`.

    Qdrant weighs a term by how rare it is within each shard, and a user's memories lie in all of them. This scores
    them as one shard would.
    """
    asked, total = dict(zip(*query, strict=True)), max(total, len(holders))
    held_by = Counter(term for each in holders.values() for term in each.indices if term in asked)
    weights = {
        term: asked[term] * math.log(1 + (total - count + 0.5) / (count + 0.5))
        for term, count in held_by.items()
    }
    hits = [
        Hit(id, sum(weights.get(term, 0) * value for term, value in zip(*terms, strict=True)))
        for id, terms in holders.items()
        if id in among
    ]
    return sorted(hits, key=lambda hit: (-hit.score, hit.id))
