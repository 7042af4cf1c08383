"""A `memories` topic that is lost while a consolidator takes over."""

import asyncio
from random import Random

from afterword.records import Scope
from afterword_streams.consolidate.agreement import StoreAhead, partitions_ahead
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.protocol import partition_of
from tests.simulation import loop
from tests.simulation.services import PARTITIONS, Cluster, Link, SimLog, SimStore, _Writer
from tests.simulation.workers import TOPICS, Group
from tests.support.events import turn


async def started(cluster):
    group = Group(cluster, Random(0), 0, lambda name, stage: stage)
    await Generations(SimLog(Link(cluster)), TOPICS).write(Build(TOPICS.generation, partitions=PARTITIONS))
    group.join()
    return group


def test_the_loss_is_noticed_though_it_comes_just_after_the_claim(monkeypatch):
    cluster, partition, claim = Cluster(), partition_of(Scope("acme", "u1"), PARTITIONS), MemoryWriter.claim

    async def claim_and_lose(writer, reached):
        found = await claim(writer, reached)
        if reached.last_version:
            cluster.records.pop((TOPICS.memories, partition), None)
        return found

    async def play():
        group, log = await started(cluster), SimLog(Link(cluster))
        group.publish(turn("home=Paris", turn_id="t1"))
        await asyncio.sleep(10)
        monkeypatch.setattr(MemoryWriter, "claim", claim_and_lose)
        cluster.store.restore()
        await asyncio.sleep(10)
        with group.closed():
            await group.kill_all(allowed=StoreAhead)
        return await partitions_ahead(log, TOPICS, cluster.store)

    assert loop.run(play()) == [partition]


def test_a_writer_that_was_deposed_gives_the_store_nothing_that_the_log_may_lose_unnoticed(monkeypatch):
    cluster, partition, append = Cluster(), partition_of(Scope("acme", "u1"), PARTITIONS), _Writer.append

    async def append_and_lose(writer, *records):
        end = await append(writer, *records)
        monkeypatch.setattr(_Writer, "append", append)
        await cluster.store.claim(partition, "another owner's stamp")
        cluster.records.pop((TOPICS.memories, partition))
        return end

    async def play():
        group = await started(cluster)
        monkeypatch.setattr(_Writer, "append", append_and_lose)
        group.publish(turn("home=Paris", turn_id="t1"))
        await asyncio.sleep(20)
        with group.closed():
            await group.kill_all()

    loop.run(play())
    assert b"home=Paris" in b"".join(cluster.values(TOPICS.memories))


def test_the_loss_is_noticed_though_the_store_went_back_just_before_its_first_write(monkeypatch):
    cluster, partition, write = Cluster(), partition_of(Scope("acme", "u1"), PARTITIONS), SimStore.write

    async def go_back_and_lose(store, entries):
        cluster.store.restore()
        await write(store, entries)
        cluster.records.pop((TOPICS.memories, partition))

    async def play():
        group = await started(cluster)
        monkeypatch.setattr(SimStore, "write", go_back_and_lose)
        group.publish(turn("home=Paris", turn_id="t1"))
        await asyncio.sleep(20)
        assert [type(each.task.exception()) for each in group.workers] == [StoreAhead]
        return await partitions_ahead(SimLog(Link(cluster)), TOPICS, cluster.store)

    assert loop.run(play()) == [partition]
