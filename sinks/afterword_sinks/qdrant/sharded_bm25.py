"""BM25 on a collection with several shards.

Qdrant weighs a term by how rare it is within each shard, and a user's memories lie in all of them. So here the
memories that hold a term of the query are read with their terms, and scored as one shard would score them.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping

from afterword_sinks.qdrant.backend import Hit, Sparse


def bm25_hits(query: Sparse, holders: Mapping[str, Sparse], total: int, among: Collection[str]) -> list[Hit]:
    """Best first. `holders` are all the scope's memories that share a term with the query, out of `total`."""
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
