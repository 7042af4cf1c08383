"""Reading a generation's store after an erasure, so that a receipt reports what was seen."""

import asyncio
import time

from afterword.errors import Unavailable
from afterword_core.records import Erasure
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.covered import count_covered
from afterword_service.memories.store_check import KAFKA_CACHE_SECONDS
from afterword_sinks.qdrant.backend import Gone
from afterword_streams.consolidate.agreement import MEND, StoreBehind, reached_by

_RETRY_SECONDS = 0.2


async def read_back(runtime: Runtime, generation: int, erasure: Erasure) -> str:
    """Why the generation cannot be called free of what the erasure covers, or nothing if it is.

    Call it once the generation has applied the erasure. It waits for a store that is being filled again.
    """
    deadline = time.monotonic() + runtime.settings.wait_seconds
    # Other processes learn within this time how far the store has come, and then refuse any older one.
    await asyncio.sleep(0 if runtime.embedded else KAFKA_CACHE_SECONDS)
    while True:
        try:
            left = await _count_left(runtime, generation, erasure)
        except (Unavailable, Gone) as error:
            if time.monotonic() > deadline:
                return f"Not read back: {error}. Erase again to confirm."
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            return f"Erased memories still in the store: {left:,}. {MEND}, and erase again." if left else ""


async def _count_left(runtime: Runtime, generation: int, erasure: Erasure) -> int:
    log, generations = await runtime.log(), await runtime.generations()
    if generation not in generations.kept:
        return 0
    reached = await reached_by(log, generations.topics(generation))
    store = await runtime.existing_store(generation)
    if store is None:
        raise StoreBehind("the store is missing")
    left = await count_covered(store, (await runtime.ledger()).merges, erasure)
    for partition, each in reached.items():
        if not each.held_by(await store.position(partition)):
            raise StoreBehind("the store has gone back to an earlier state")
    return left
