"""What all of a process's partitions share: the room for calls to each model."""

import asyncio
from collections import Counter, defaultdict

from afterword.policy import Policy


def engine_of(policy: Policy) -> str:
    """The name of what extracts for a tenant. It is empty for the built-in extractor."""
    if policy.endpoint and policy.model and not policy.extractor:
        return f"{policy.model} at {policy.endpoint}"
    return policy.extractor or policy.model or ""


class Calls:
    """Each model has `concurrency` slots of its own, so one that is down takes none from another.

    As many results again may wait to be written. That keeps the model busy during a write, and stops
    paying it while the log is down.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self.slots: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(concurrency))
        self.in_flight: Counter[str] = Counter()
        self.unwritten = asyncio.Semaphore(concurrency)

    def free(self, engine: str) -> int:
        return self._concurrency - self.in_flight[engine]
