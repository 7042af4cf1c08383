"""Settings of search."""

from typing import Annotated

from pydantic import BaseModel, Field

from afterword_sinks.search.ranking import DEFAULT_WEIGHTS, Weights
from afterword_sinks.search.reranker import LocalReranker

Weight = Annotated[float, Field(ge=0, le=1000)]
Floor = Annotated[float, Field(ge=-1, le=1.5)]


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
