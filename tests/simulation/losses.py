"""Faults of stored state, and what an operator does about them: a restored store, a lost topic, a lost cluster."""

import asyncio
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from afterword_streams.consolidate.agreement import StoreAhead, partitions_ahead
from afterword_streams.log.barrier import passed
from afterword_streams.log.generations import Generations
from afterword_streams.transfer import backup
from afterword_streams.transfer.reconcile import keep_store, read_again
from afterword_streams.transfer.taken_back import TakenBackReader
from tests.simulation.services import PARTITIONS, Operator, SimLog, clock
from tests.simulation.workers import TOPICS

MAX_RESTORES = 3


class Losses:
    def __init__(self, group):
        self._group, self._cluster, self._random = group, group.cluster, group.random
        self._snapshots, self._mending = defaultdict(list), False
        self._log = SimLog(Operator(group.cluster, group.random))
        self._generations = Generations(self._log, TOPICS)
        group.cluster.before_store_call = self._snapshot_or_restore

    def _snapshot_or_restore(self, store):
        faults, chance = self._group.faults, self._random.random()
        if self._mending or faults["restored store"] + faults["deleted store"] >= MAX_RESTORES:
            return
        if chance < self._group.fault_rate / 5:
            self._go_back(store)
        elif chance < self._group.fault_rate * 2:
            self._snapshots[store].append(store.snapshot())

    def _go_back(self, store):
        """Half the time to the newest snapshot, which may be from a write that is still under way."""
        snapshots = self._snapshots[store]
        kept = self._random.choice([len(snapshots), self._random.randint(0, len(snapshots))])
        del snapshots[kept:]
        self._group.faults["restored store" if kept else "deleted store"] += 1
        store.restore(*snapshots[-1:])

    async def lose_memories(self):
        """The topic is made anew under the workers, at times just after the store was restored."""
        group, log, store = self._group, self._log, self._cluster.store
        await asyncio.sleep(self._random.uniform(0, 5))
        if self._random.random() < 0.4:
            self._go_back(store)
            await asyncio.sleep(self._random.choice([0, self._random.uniform(0, 1.2)]))
        group.faults["lost topic"] += 1
        self._mending = True
        self._snapshots.clear()
        for partition in range(PARTITIONS):
            self._cluster.records.pop((TOPICS.memories, partition), None)
        await asyncio.sleep(self._random.uniform(0, 2))
        with group.closed():
            await group.kill_all(allowed=StoreAhead)
            if not await partitions_ahead(log, TOPICS, store):
                self._mending = False
                return
            await self._generations.refresh()
            rewound = await keep_store(log, self._generations, 1, store)
            store.restore()
            self._mending = False
        await passed(log, TOPICS, "consolidate", TOPICS.extractions)
        with group.closed():
            await group.kill_all()
            await read_again(log, self._generations, 1, TOPICS.commands, rewound)

    async def lose_everything(self):
        """All but the input topic. The operator has an older backup, and has exported what was taken back."""
        group, cluster, log, exported = self._group, self._cluster, self._log, []
        with TemporaryDirectory() as folder:
            await asyncio.sleep(self._random.uniform(0, 3))
            await self._generations.refresh()
            await backup.back_up(log, self._generations, path := Path(folder, "backup"), clock)
            await asyncio.sleep(self._random.uniform(0, 3))
            group.serving = False
            await passed(log, TOPICS, "intake", TOPICS.turns)
            with group.closed():
                await group.kill_all()
                with TakenBackReader(log, self._generations, exported.append) as reader:
                    await reader.read()
                group.faults["restored backup"] += 1
                for place in [
                    each for each in cluster.records if each[0] not in (TOPICS.turns, TOPICS.control)
                ]:
                    del cluster.records[place]
                cluster.checkpoints.clear()
                cluster.stores.clear()
                with backup.opened(path) as file:
                    await file.restore(log, self._generations, exported)
            group.serving = True

    def mended(self):
        cluster = self._cluster
        return all(
            getattr(cluster.store.positions.get(each), "applied", 0)
            == len(cluster.records[cluster.topics.memories, each])
            for each in range(cluster.partitions)
        )
