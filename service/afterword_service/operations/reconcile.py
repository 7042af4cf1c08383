"""Mends a store that is ahead of its log, by making one of the two follow the other."""

import asyncio
from typing import Literal

from afterword_service.app.pipeline import OneShot
from afterword_service.app.progress import raise_if_stuck, run_until
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_streams.consolidate.agreement import Reached, has_lost, partitions_ahead, reached_by
from afterword_streams.consolidate.recovery import accept_log, copy_to_log, rewind
from afterword_streams.log.topics import Topics
from afterword_streams.status import POLL_SECONDS, passed

Side = Literal["store", "log"]


async def reconcile(runtime: Runtime, keep: Side) -> list[int]:
    """Returns the generations that were ahead. If it is cut short, it can be run again."""
    log, generations, catalog = await runtime.log(), await runtime.generations(), await runtime.catalog()
    mended = await _leave_other_log(runtime, keep)
    for number in generations.kept:
        topics, store = generations.topics(number), await Wiring(runtime).store(number)
        if not await partitions_ahead(log, topics, store):
            continue
        await Wiring(runtime).require_no_worker(topics)
        if keep == "store":
            for partition in await partitions_ahead(log, topics, store):
                reached = (await reached_by(log, topics)).get(partition, Reached())
                lost = await has_lost(log, topics.memories, partition, reached)
                for topic in topics.inputs("consolidate") if lost else ():
                    await rewind(log, topics, topic, [partition], generations.builds[number].starts)
                await copy_to_log(log, topics, store, partition)
        await accept_log(log, topics)
        # Either way the versions in the store are offsets of the lost log, so it starts empty.
        await catalog.drop(number)
        await store.ensure()
        mended.append(number)
    if mended:
        await _refill(runtime, mended)
    return mended


async def _leave_other_log(runtime: Runtime, keep: Side) -> list[int]:
    """If a lost log filled the store, the generation that it serves becomes this log's live one."""
    catalog, topics = await runtime.catalog(), await runtime.live_topics()
    layout = await catalog.live_layout()
    if layout is None or layout.log_id == await runtime.log_id():
        return []
    await Wiring(runtime).require_no_worker(topics)
    store = await catalog.reopen(layout.generation, runtime.embedder_named, layout.log_id)
    if store and keep == "store":
        for partition in range(await runtime.partitions()):
            await copy_to_log(await runtime.log(), topics, store, partition)
    for number in range(1, layout.generation + 1):
        await catalog.drop(number)
    await Wiring(runtime).store(topics.generation.number)
    return [topics.generation.number]


async def _refill(runtime: Runtime, numbers: list[int]) -> None:
    log, generations = await runtime.log(), await runtime.generations()

    async def filled(topics: Topics) -> bool:
        partitions = range(generations.partitions(topics.generation.number))
        store, reached = await Wiring(runtime).store(topics.generation.number), await reached_by(log, topics)
        lineages = [(await store.position(each)).lineage for each in partitions]
        return all(lineages) and lineages == [reached[each].lineage for each in partitions if each in reached]

    async def work() -> None:
        for topics in map(generations.topics, numbers):
            while not await filled(topics):  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)
            await passed(log, topics, "consolidate", topics.commands)

    raise_if_stuck(await run_until(runtime, OneShot(runtime).run, work(), stages=["consolidate"]))
