"""Settings of the store and of the embedder that fills it."""

from typing import Self

from pydantic import BaseModel, Field, SecretStr, model_validator

from afterword.errors import Misconfigured
from afterword_sinks.qdrant.cluster import Spread


class StoreSettings(BaseModel):
    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_grpc_port: int | None = Field(None, ge=1, le=65535)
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
