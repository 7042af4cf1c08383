"""The consolidator that a command runs for itself on an embedded log."""

from afterword_service.app.pipeline import Pipeline
from afterword_service.app.runtime import Runtime
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.runtime.lease import Stage


class OneShot(Pipeline):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ["consolidate"])

    async def prepare(self) -> None:
        """Skip the checks at start, which call the embedder: forgetting and erasing must work while it is down."""


class Resting(OneShot):
    """Fills the store and applies commands. It takes no extractions and does no upkeep, so it calls no model."""

    async def stage(self, name: StageName, topics: Topics, resting: bool = False) -> Stage:
        return await super().stage(name, topics, resting=True)
