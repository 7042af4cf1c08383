"""The consolidator that a command runs for itself on an embedded log."""

from service.pipeline import Pipeline
from service.runtime import Runtime


class OneShot(Pipeline):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ["consolidate"])

    async def prepare(self) -> None:
        """Skip the checks at start, which call the embedder: forgetting and erasing must work while it is down."""
