"""A `memories` topic that is lost while a consolidator takes over a store that has gone back."""

import asyncio
from random import Random

from afterword.records import Scope
from afterword_streams.consolidate.agreement import StoreAhead, partitions_ahead
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.protocol import partition_of
from tests.simulation import loop
from tests.simulation.services import PARTITIONS, Cluster, Link, SimLog
from tests.simulation.workers import TOPICS, Group
from tests.support.events import turn


def test_the_loss_is_noticed_though_it_comes_just_after_the_claim(monkeypatch):
    cluster, partition, claim = Cluster(), partition_of(Scope("acme", "u1"), PARTITIONS), MemoryWriter.claim

    async def claim_and_lose(writer, reached):
        found = await claim(writer, reached)
        if reached.last_version:
            cluster.records.pop((TOPICS.memories, partition), None)
        return found

    async def play():
        group, log = Group(cluster, Random(0), 0, lambda name, stage: stage), SimLog(Link(cluster))
        await Generations(log, TOPICS).write(Build(TOPICS.generation, partitions=PARTITIONS))
        group.join()
        group.publish(turn("home=Paris", turn_id="t1"))
        await asyncio.sleep(10)
        monkeypatch.setattr(MemoryWriter, "claim", claim_and_lose)
        cluster.store.restore()
        await asyncio.sleep(10)
        with group.closed():
            await group.kill_all(allowed=StoreAhead)
        return await partitions_ahead(log, TOPICS, cluster.store)

    assert loop.run(play()) == [partition]
