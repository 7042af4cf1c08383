"""What a collection on a Qdrant server is created with."""

from typing import Any

import msgspec
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.http.exceptions import ApiException

from afterword_sinks.qdrant.backend import INTEGER_INDEXES, KEYWORD_INDEXES, Layout
from afterword_sinks.qdrant.cluster import MOST_REPLICAS, Spread, spread_for
from afterword_sinks.qdrant.rows import DENSE, SPARSE


def collection_config(
    layout: Layout, wanted: Spread, before: models.CollectionConfig | None, nodes: int
) -> dict[str, Any]:
    """Arguments for `create_collection`. What an operator has tuned in the generation `before` is kept."""
    spread = spread_for(wanted, _spread_of(before.params) if before else Spread(), nodes)
    dense = models.VectorParams(size=layout.size, distance=models.Distance.COSINE)
    tuning: dict[str, Any] = {}
    if before and isinstance(before.params.vectors, dict):
        dense = before.params.vectors.get(DENSE, dense).model_copy(update={"size": layout.size})
        tuning = {
            "on_disk_payload": before.params.on_disk_payload,
            "quantization_config": before.quantization_config,
            "optimizers_config": models.OptimizersConfigDiff(**before.optimizer_config.model_dump()),
        }
    dense.datatype = dense.datatype or models.Datatype.FLOAT16
    return tuning | {
        "vectors_config": {DENSE: dense},
        "sparse_vectors_config": {SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
        # m=0 builds no HNSW graph. Without payload_m, strict mode would refuse every search.
        "hnsw_config": models.HnswConfigDiff(m=0, payload_m=16),
        "strict_mode_config": models.StrictModeConfig(
            enabled=True,
            unindexed_filtering_retrieve=False,
            unindexed_filtering_update=False,
            search_allow_exact=False,
        ),
        "shard_number": spread.shards,
        "replication_factor": spread.replication,
        "write_consistency_factor": spread.write_consistency,
        "metadata": {"afterword": msgspec.to_builtins(layout)},
    }


async def count_nodes(client: AsyncQdrantClient) -> int:
    """If the server does not say, several are assumed. It never places more replicas than it has nodes."""
    try:
        status = await client.cluster_status()
    except (ApiException, NotImplementedError):
        return MOST_REPLICAS
    return len(getattr(status, "peers", ())) or 1


def _spread_of(params: models.CollectionParams) -> Spread:
    return Spread(params.shard_number, params.replication_factor, params.write_consistency_factor)


def payload_indexes() -> dict[str, models.PayloadFieldSchema]:
    keyword, integer = models.KeywordIndexType.KEYWORD, models.IntegerIndexType.INTEGER
    indexes: dict[str, models.PayloadFieldSchema] = {}
    for field in KEYWORD_INDEXES:
        indexes[field] = models.KeywordIndexParams(
            type=keyword, is_tenant=field == "tenant_id", enable_hnsw=False
        )
    for field in INTEGER_INDEXES:
        indexes[field] = models.IntegerIndexParams(type=integer, lookup=False, range=True, enable_hnsw=False)
    return indexes
