"""The consolidator that a command runs for itself on an embedded log."""

from service.pipeline import Pipeline
from service.runtime import Runtime


class OneShot(Pipeline):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ["consolidate"])

    async def prepare(self) -> None:
        """Probes no embedder: forgetting and erasing need none, and must work while it is down."""
