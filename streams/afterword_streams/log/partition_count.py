"""Holding a generation to the partition count that it began with.

A user's partition is the hash of their scope modulo that count. Under another count their commands
would go to a consolidator that does not own their memories, and an erasure would remove nothing.
"""

import asyncio
from contextlib import aclosing, suppress

import msgspec
from msgspec.structs import replace

from afterword.records import Scope
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, Owned, TopicSpec, partition_of
from afterword_streams.log.topics import PartitionsChanged, Topics, create_topics, require_partitions

_SAMPLE_SCOPES, _SAMPLE_RECORDS = 50, 50_000
"""Adding partitions moves at least half of all scopes, so 50 that stayed in place rule it out."""
_READERS = 16


_scope_of = msgspec.json.Decoder(Owned).decode


async def open_topics(log: Log, topics: Topics, partitions: int, retention_us: int) -> Generations:
    """Create and check the live generation's topics. `partitions` applies to a first start only."""
    generations = Generations(log, topics)
    if await log.partitions(topics.control):
        await generations.refresh()
    await check_partitions(log, generations)
    if topics.commands != generations.topics().commands:
        ledgers = topics.amendments, topics.turn_hashes
        await log.ensure([TopicSpec(each, generations.partitions(1), None) for each in ledgers])
    count = await create_topics(
        log, generations.topics(), generations.partitions() or partitions, retention_us
    )
    await generations.refresh()
    if not generations.partitions():
        await generations.write(replace(generations.builds[generations.live.generation], partitions=count))
    return generations


async def check_partitions(log: Log, generations: Generations) -> None:
    """Raises `PartitionsChanged` if a topic of the live generation has another count than it began with.

    Topics from before counts were recorded are judged by where their oldest records lie.
    """
    topics = generations.topics()
    if recorded := generations.partitions():
        await require_partitions(log, topics, recorded)
        if topics.generation.layout != 1:
            await require_partitions(
                log, generations.topics(1), generations.partitions(1), [topics.amendments, topics.turn_hashes]
            )
    elif count := await log.partitions(topics.commands):
        await require_partitions(log, topics, count)
        if count > 1:
            await _require_records_in_place(log, topics, count)


async def _require_records_in_place(log: Log, topics: Topics, count: int) -> None:
    readers = asyncio.Semaphore(_READERS)

    async def misplaced(topic: str, partition: int) -> bool:
        async with readers:
            scopes = await _oldest_scopes(log, topic, partition)
        return any(partition_of(scope, count) != partition for scope in scopes)

    for topic in topics.by_scope:
        partitions = range(await log.partitions(topic))
        if any(await asyncio.gather(*(misplaced(topic, each) for each in partitions))):
            raise PartitionsChanged(f"{topic} has {count} partitions, and holds records placed under fewer")


async def _oldest_scopes(log: Log, topic: str, partition: int) -> set[Scope]:
    scopes: set[Scope] = set()
    read = 0
    async with aclosing(log.read(topic, partition, await log.span(topic, partition))) as batches:
        async for batch in batches:
            for record in batch.records:
                with suppress(ValueError):  # Ticks and erasures name no scope.
                    scopes.add(_scope_of(record.value or b"").scope)
            read += len(batch.records)
            if len(scopes) >= _SAMPLE_SCOPES or read >= _SAMPLE_RECORDS:
                break
    return scopes
