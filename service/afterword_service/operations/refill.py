"""Lets a command rebuild a lost or damaged store from the embedded log, where no worker may be running."""

import asyncio

from afterword_service.app.runtime import Runtime
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.agreement import StoreBehind, reached_by
from afterword_streams.status import POLL_SECONDS


class RefillingRuntime(Runtime):
    """Embedded, its first read waits until the store is filled."""

    _filled = False

    async def reader(self) -> ScopedStore:
        reader = await super().reader()
        if self.embedded and not self._filled:
            await _refill(self, reader)
            self._filled = True
        return reader


async def _refill(runtime: Runtime, reader: ScopedStore) -> None:
    if await _is_filled(runtime, reader):
        return
    # Imported only now, since the stages take long to import and most reads do not need them.
    from afterword_service.app.pipeline import Resting
    from afterword_service.app.progress import raise_if_stuck, run_until

    async def filled() -> None:
        while not await _is_filled(runtime, reader):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)

    raise_if_stuck(await run_until(runtime, Resting(runtime).run, filled(), stages=["consolidate"]))


async def _is_filled(runtime: Runtime, reader: ScopedStore) -> bool:
    try:
        await reader.check()
    except StoreBehind:
        return False
    log = await runtime.connection()
    if not await log.partitions(runtime.topics.control):
        return True
    topics = await runtime.live_topics()
    end = await log.end(topics.memories, 0)
    if not end or any(each.lineage for each in (await reached_by(log, topics)).values()):
        return True
    # No checkpoint says what the store has held, as in an older version's folder, so compare it with the topic.
    store = await runtime.existing_store(topics.generation.number)
    return store is not None and (await store.position(0)).applied >= end
