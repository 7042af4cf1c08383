"""Faults of stored state: a store that is restored or deleted, and a `memories` topic that is lost."""

import asyncio

from afterword_streams.consolidate.agreement import StoreAhead, partitions_ahead
from afterword_streams.consolidate.recovery import accept_log, copy_to_log, rewind
from afterword_streams.status import passed
from tests.simulation.services import PARTITIONS, Link, SimLog
from tests.simulation.workers import TOPICS

MAX_RESTORES = 3
LATE_SECONDS = 2.5
"""By then every request of a dead worker has landed."""


class Losses:
    def __init__(self, group):
        self._group, self._cluster, self._random = group, group.cluster, group.random
        self._store, self._snapshots, self._topic_lost = group.cluster.store, [], False
        group.cluster.before_store_call = self._snapshot_or_restore

    def _snapshot_or_restore(self):
        faults, chance = self._group.faults, self._random.random()
        if self._topic_lost or faults["restored store"] + faults["deleted store"] >= MAX_RESTORES:
            return
        if chance < self._group.fault_rate / 5:
            self._go_back()
        elif chance < self._group.fault_rate * 2:
            self._snapshots.append(self._store.snapshot())

    def _go_back(self):
        """Half the time to the newest snapshot, which may be from a write that is still under way."""
        newest = len(self._snapshots) - 1
        index = self._random.choice([newest, self._random.randint(-1, newest)])
        self._group.faults["deleted store" if index < 0 else "restored store"] += 1
        self._store.restore(*self._snapshots[index : index + 1] if index >= 0 else ())
        del self._snapshots[index + 1 :]

    async def maybe_lose_memories(self):
        """The topic is made anew under the workers. The operator stops them, and keeps the store,
        which may itself have been restored a moment before.
        """
        await asyncio.sleep(self._random.uniform(0, 5))
        if self._random.random() >= self._group.fault_rate * 8:
            return
        if self._random.random() < 0.4:
            self._go_back()
            await asyncio.sleep(self._random.choice([0, self._random.uniform(0, 1.2)]))
        self._group.faults["lost topic"] += 1
        self._topic_lost, self._snapshots = True, []
        for partition in range(PARTITIONS):
            self._cluster.records.pop((TOPICS.memories, partition), None)
        await asyncio.sleep(self._random.uniform(0, 2))
        await self._stop_workers()
        log = SimLog(Link(self._cluster))
        ahead = await partitions_ahead(log, TOPICS, self._store)
        for topic in TOPICS.inputs("consolidate"):
            await rewind(log, TOPICS, topic, ahead, {})
        for partition in ahead:
            await copy_to_log(log, TOPICS, self._store, partition)
        await accept_log(log, TOPICS)
        self._store.restore()
        self._topic_lost = False
        self._group.join()
        await passed(log, TOPICS, "consolidate", TOPICS.extractions)
        await self._stop_workers()
        await rewind(log, TOPICS, TOPICS.commands, ahead, {})
        self._group.join()

    async def _stop_workers(self):
        group = self._group
        group.join = lambda: None
        for _ in range(2):  # The replacement of a crashed worker may still be on its way.
            for worker in group.workers:
                worker.dead = True
                worker.task.cancel()
            await asyncio.sleep(LATE_SECONDS)
        del group.join
        for outcome in await asyncio.gather(*(each.task for each in group.workers), return_exceptions=True):
            if isinstance(outcome, Exception) and not isinstance(outcome, StoreAhead):
                raise outcome
        group.workers.clear()

    def mended(self):
        return all(
            getattr(self._store.positions.get(each), "applied", 0)
            == len(self._cluster.records[TOPICS.memories, each])
            for each in range(PARTITIONS)
        )
