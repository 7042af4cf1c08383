"""The consolidator that a command runs for itself on an embedded log."""

from service.pipeline import Pipeline
from service.runtime import Runtime
from streams.lease import Stage
from streams.topics import StageName, Topics


class OneShot(Pipeline):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ["consolidate"])

    async def prepare(self) -> None:
        """Skip the checks at start, which call the embedder: forgetting and erasing must work while it is down."""


class Resting(OneShot):
    """Fills the store and applies commands. It takes no extractions and does no upkeep, so it calls no model."""

    async def stage(self, name: StageName, topics: Topics, resting: bool = False) -> Stage:
        return await super().stage(name, topics, resting=True)
