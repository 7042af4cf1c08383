"""Mending a `memories` topic that has lost what its store was given. No worker may run meanwhile.

The store may have lost some of it too. If the consolidator's checkpoints have outlived the topic, it therefore reads
its inputs again, which changes only what is missing. It reads its commands once more at the end, since one that names
a memory finds it only after the extractions.
"""

from collections.abc import Collection

from msgspec.structs import replace

from afterword_core.ports import Store
from afterword_streams.consolidate.agreement import Reached, has_lost, reached_by
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Checkpoint, Log
from afterword_streams.log.topics import Topics
from afterword_streams.transfer.copying import in_store, rewriting, transfer


async def keep_store(log: Log, generations: Generations, number: int, store: Store) -> list[int]:
    """Make `memories` hold what the store holds. Returns the partitions whose inputs will be read again."""
    topics = generations.topics(number)
    lost = [
        partition
        for partition, reached in (await reached_by(log, topics)).items()
        if await has_lost(log, topics.memories, partition, reached)
    ]
    for topic in topics.inputs("consolidate"):
        await read_again(log, generations, number, topic, lost)
    async with rewriting(log, topics.memories) as replica:
        await transfer(in_store(store), LogLedger(log, generations), replica.take)
        await replica.keep_only(set(await store.scopes()).__contains__)
    await keep_log(log, topics)
    return lost


async def keep_log(log: Log, topics: Topics) -> None:
    """Let the consolidators go on with `memories` as it is now."""
    group = topics.group("consolidate")
    for partition, found in (await log.checkpoints(group, topics.commands)).items():
        reached = Reached.of(found)._replace(last_offset=0, last_version=0)
        await log.commit(group, topics.commands, partition, reached.noted_in(found))


async def await_filling(log: Log, topics: Topics) -> None:
    """Make reads answer "not ready", and not "nothing", until a consolidator has given `memories` to a new store."""
    group, topic = topics.group("consolidate"), topics.commands
    found = await log.checkpoints(group, topic)
    ends = await log.ends(topics.memories, range(await log.partitions(topics.memories)))
    for partition, end in ends.items():
        if end:
            start = (await log.span(topic, partition)).start
            checkpoint = found.get(partition) or Checkpoint(start, start)
            await log.commit(group, topic, partition, Reached(applied=end).noted_in(checkpoint))


async def read_again(
    log: Log, generations: Generations, number: int, topic: str, partitions: Collection[int]
) -> None:
    """Take a generation's consolidator back to where it began in one of its inputs."""
    group, starts = (
        generations.topics(number).group("consolidate"),
        generations.builds[number].starts.get(topic),
    )
    found = await log.checkpoints(group, topic)
    for partition in found.keys() & partitions:
        first = max((await log.span(topic, partition)).start, starts[partition] if starts else 0)
        await log.commit(
            group, topic, partition, replace(found[partition], offset=first, through=first, aside=[], ahead=0)
        )
