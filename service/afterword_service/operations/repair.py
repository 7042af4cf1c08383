"""Making a store and its log agree again, in a command's own process.

The stages are imported only when they are needed, since that takes long and most commands only read.
"""

from collections.abc import Coroutine
from functools import partial
from typing import Any, Literal

from afterword_service.app.runtime import Runtime
from afterword_sinks.qdrant.position import TrackedStore
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.agreement import Reached, StoreBehind, partitions_ahead, reached_by
from afterword_streams.log.barrier import commands_applied, passed, until
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics

Side = Literal["store", "log"]


class RefillingRuntime(Runtime):
    """Embedded, where no worker may be running, its first read fills a store that was lost or damaged."""

    _filled = False

    async def reader(self) -> ScopedStore:
        reader = await super().reader()
        if self.embedded and not self._filled and not await self._is_filled(reader):
            await consolidate_until(self, until(lambda: self._is_filled(reader)), resting=True)
        self._filled = True
        return reader

    async def _is_filled(self, reader: ScopedStore) -> bool:
        try:
            await reader.check()
        except StoreBehind:
            return False
        log = await self.connection()
        if not await log.partitions(self.topics.control):
            return True
        topics = await self.live_topics()
        end = await log.end(topics.memories, 0)
        if not end or any(each.lineage for each in (await reached_by(log, topics)).values()):
            return True
        # No checkpoint says what the store has held, as in an older version's folder, so compare it with the topic.
        store = await self.existing_store(topics.generation.number)
        return store is not None and (await store.position(0)).applied >= end


async def reconcile(runtime: Runtime, keep: Side) -> list[int]:
    """Mend each store that is ahead of its log, and return their generations. If it is cut short, run it again."""
    from afterword_service.app.wiring import Wiring
    from afterword_streams.transfer.reconcile import keep_log, keep_store, read_again

    log, generations, catalog = await runtime.log(), await runtime.generations(), await runtime.catalog()
    wiring, layout, live = Wiring(runtime), await catalog.live_layout(), generations.live.generation
    reading_again: dict[int, list[int]] = {}

    async def mend(number: int, store: TrackedStore | None) -> None:
        await wiring.require_no_worker(generations.topics(number))
        reading_again[number] = (
            await keep_store(log, generations, number, store) if store and keep == "store" else []
        )
        await keep_log(log, generations.topics(number))

    if layout and layout.log_id != await runtime.log_id():
        # A lost log filled the store, so the generation that it serves becomes this log's live one.
        foreign = await catalog.reopen(layout.generation, runtime.embedder_named, layout.log_id)
        await mend(live, foreign)
        for number in range(1, layout.generation + 1):
            await catalog.drop(number)
    for number in generations.kept:
        store = await wiring.store(number)
        if await partitions_ahead(log, generations.topics(number), store):
            await mend(number, store)
            await catalog.drop(number)  # Its versions are offsets of the lost log.
            await store.ensure()

    if reading_again:
        await consolidate_until(runtime, _filled(runtime, reading_again))
    if partitions := reading_again.get(live):
        await wiring.require_no_worker(generations.topics())
        await read_again(log, generations, live, generations.topics().commands, partitions)
        await consolidate_until(runtime, commands_applied(log, generations.topics()))
    return list(reading_again)


async def _filled(runtime: Runtime, reading_again: dict[int, list[int]]) -> None:
    log, generations = await runtime.log(), await runtime.generations()
    for number, rewound in reading_again.items():
        topics, store = generations.topics(number), await runtime.existing_store(number)
        assert store
        for partition in range(generations.partitions(number)):
            await until(partial(_is_taken_over, log, topics, store, partition))
        await commands_applied(log, topics)
        if rewound and number == generations.live.generation:
            await passed(log, topics, "consolidate", topics.extractions, excused=lambda _, cause: bool(cause))


async def _is_taken_over(log: Log, topics: Topics, store: TrackedStore, partition: int) -> bool:
    lineage = (await store.position(partition)).lineage
    return bool(lineage) and lineage == (await reached_by(log, topics)).get(partition, Reached()).lineage


async def consolidate_until(
    runtime: Runtime, work: Coroutine[Any, Any, None], *, resting: bool = False
) -> None:
    from afterword_service.app.pipeline import OneShot, Resting
    from afterword_service.app.progress import raise_if_stuck, run_until

    pipeline = (Resting if resting else OneShot)(runtime)
    raise_if_stuck(await run_until(runtime, pipeline.run, work, stages=["consolidate"]))
