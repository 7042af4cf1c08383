"""Settings of search and context."""

from pydantic import BaseModel

from sinks.ranking import Weights


class RetrievalSettings(BaseModel):
    @property
    def weights(self) -> Weights:
        return Weights()
