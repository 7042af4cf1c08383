"""Faults of stored state: a store that is restored or deleted, and a `memories` topic that is lost."""

import asyncio

import msgspec

from afterword_core.entries import Entry
from afterword_streams.consolidate.agreement import StoreAhead, is_ahead
from afterword_streams.consolidate.recovery import copy_to_log
from afterword_streams.log.protocol import partition_of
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
            index = self._random.randint(-1, len(self._snapshots) - 1)
            if index < 0:
                faults["deleted store"] += 1
                self._store.restore()
            elif not self._from_a_write_still_under_way(self._snapshots[index]):
                faults["restored store"] += 1
                self._store.restore(self._snapshots[index])
            del self._snapshots[index + 1 :]
        elif chance < self._group.fault_rate * 2:
            self._snapshots.append(self._store.snapshot())

    def _from_a_write_still_under_way(self, snapshot):
        """No operator takes a snapshot and restores it within one write, and a writer cannot see that."""
        entries, positions = snapshot
        changed = {
            partition_of(scope, PARTITIONS)
            for scope, held in self._store.by_scope.items()
            if held != entries.get(scope, {})
        }
        return any(positions.get(each) == self._store.positions.get(each) for each in changed)

    async def maybe_lose_memories(self):
        """The topic is made anew under the workers. The operator stops them, and keeps the store."""
        await asyncio.sleep(self._random.uniform(0, 5))
        if self._random.random() >= self._group.fault_rate * 8 or not self._store_has_everything():
            return
        self._group.faults["lost topic"] += 1
        self._topic_lost, self._snapshots = True, []
        had = [each for each in range(PARTITIONS) if self._cluster.records.pop((TOPICS.memories, each), None)]
        await asyncio.sleep(self._random.uniform(0, 2))
        await self._stop_workers()
        log = SimLog(Link(self._cluster))
        for partition in range(PARTITIONS):
            if await is_ahead(log, TOPICS.memories, partition, await self._store.position(partition)):
                await copy_to_log(log, TOPICS, self._store, partition)
            else:
                assert partition not in had, "a lost topic went unnoticed"
        self._store.restore()
        self._topic_lost = False
        self._group.join()

    def _store_has_everything(self):
        """If the topic goes before a restored store has its entries and its position back, both copies are lost."""
        for partition in range(PARTITIONS):
            last = getattr(self._store.positions.get(partition), "last", None)
            if (last.offset + 1 if last else 0) < len(self._cluster.records[TOPICS.memories, partition]):
                return False
        logged = (msgspec.json.decode(each, type=Entry) for each in self._cluster.values(TOPICS.memories))
        latest = {each.id: each for each in logged}.values()
        return all(self._store.by_scope.get(each.scope, {}).get(each.id) == each for each in latest)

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
