"""Settings of the store, of the embedder that fills it, and of search."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, SecretStr, model_validator

from afterword.errors import Misconfigured
from afterword_sinks.qdrant.cluster import Spread
from afterword_sinks.search.ranking import DEFAULT_WEIGHTS, Weights
from afterword_sinks.search.reranker import LocalReranker

Weight = Annotated[float, Field(ge=0, le=1000)]
Floor = Annotated[float, Field(ge=-1, le=1.5)]


class StoreSettings(BaseModel):
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_grpc_port: int | None = Field(None, ge=0, le=65535)
    qdrant_shards: int | None = Field(None, ge=1, le=1024)
    qdrant_replication: int | None = Field(None, ge=1, le=32)
    qdrant_write_consistency: int | None = Field(None, ge=1, le=32)

    embedder: str | None = None
    embedding_model: str | None = None
    embedding_url: str | None = Field(None, pattern=r"^https?://")
    embedding_api_key: SecretStr | None = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.embedding_url and not self.embedding_model:
            raise Misconfigured("AFTERWORD_EMBEDDING_URL needs AFTERWORD_EMBEDDING_MODEL")
        if self.embedder and self.embedding_model:
            raise Misconfigured("set only one of AFTERWORD_EMBEDDER and AFTERWORD_EMBEDDING_MODEL")
        if self.qdrant_grpc_port and not self.qdrant_url:
            raise Misconfigured("AFTERWORD_QDRANT_GRPC_PORT needs AFTERWORD_QDRANT_URL")
        if self.qdrant_replication and (self.qdrant_write_consistency or 1) > self.qdrant_replication:
            raise Misconfigured(
                "AFTERWORD_QDRANT_WRITE_CONSISTENCY cannot be above AFTERWORD_QDRANT_REPLICATION"
            )
        return self

    @property
    def qdrant_spread(self) -> Spread:
        return Spread(self.qdrant_shards, self.qdrant_replication, self.qdrant_write_consistency)


class RetrievalSettings(BaseModel):
    search_relevance: Weight = DEFAULT_WEIGHTS.relevance
    search_keywords: Weight = DEFAULT_WEIGHTS.keywords
    search_speaker: Weight = DEFAULT_WEIGHTS.speaker
    search_nearby: float = Field(DEFAULT_WEIGHTS.nearby, ge=0, lt=1)
    search_recency: Weight = DEFAULT_WEIGHTS.recency
    search_half_life_days: float = Field(DEFAULT_WEIGHTS.half_life_days, gt=0, le=36_500)
    search_importance: Weight = DEFAULT_WEIGHTS.importance
    search_floor: Floor = DEFAULT_WEIGHTS.floor
    search_stranger_floor: Floor = DEFAULT_WEIGHTS.stranger_floor

    read_cache_mb: int = Field(256, ge=0, le=2**20)

    rerank_model: str | None = None
    rerank_depth: int = Field(DEFAULT_WEIGHTS.rerank_depth, ge=2, le=100)
    rerank_weight: Weight = DEFAULT_WEIGHTS.rerank

    @property
    def weights(self) -> Weights:
        """Each call gives a reranker of its own, which loads its model when it is first used."""
        return Weights(
            relevance=self.search_relevance,
            keywords=self.search_keywords,
            speaker=self.search_speaker,
            nearby=self.search_nearby,
            recency=self.search_recency,
            half_life_days=self.search_half_life_days,
            importance=self.search_importance,
            floor=self.search_floor,
            stranger_floor=self.search_stranger_floor,
            reranker=LocalReranker(self.rerank_model) if self.rerank_model else None,
            rerank_depth=self.rerank_depth,
            rerank=self.rerank_weight,
        )
