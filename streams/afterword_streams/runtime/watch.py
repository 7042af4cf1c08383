"""Watches a host from the side: shows its lag, and ends it when it is alive but stuck."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Hashable

from afterword.errors import AfterwordError, Unavailable
from afterword.times import SECOND, Clock
from afterword_core import metrics
from afterword_streams.log.protocol import Checkpoint, record_at
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Owner

LOOK_SECONDS = 10

_Ends = dict[str, dict[int, int]]
"""By topic and partition."""


class Stuck(AfterwordError):
    """End the process, so that its partitions go to a worker that can use them."""


class Watch:
    """Waiting for a service that is down is not being stuck: a stage's loop keeps turning meanwhile."""

    def __init__(self, host: Host, stuck_seconds: float, clock: Clock) -> None:
        self._host, self._stuck_seconds, self._clock = host, stuck_seconds, clock
        self._still: dict[tuple[str, Hashable], float] = {}
        self._ends: _Ends = {}
        """At the last look."""
        self._appended_us: dict[tuple[str, int, int], int] = {}

    async def run(self) -> None:
        pause = min(LOOK_SECONDS, self._stuck_seconds / 4)
        for stage in self._host.stages:  # An autoscaler does nothing while its query is empty.
            metrics.WORKABLE_LAG.labels(stage)
        while True:
            await asyncio.sleep(pause)
            try:
                async with asyncio.timeout(self._stuck_seconds / 2):
                    signs = await self._look()
            except (Unavailable, TimeoutError):
                signs = []  # No stage can move while the log is down.
            # Counted in looks, so that a frozen process does not blame its stages for the gap.
            self._still = {sign: self._still.get(sign, -pause) + pause for sign in signs}
            for (what, _), seconds in self._still.items():
                if seconds >= self._stuck_seconds:
                    raise Stuck(
                        f"{what} for {self._stuck_seconds:g} s; the worker ends so that it can be restarted"
                    )

    async def _look(self) -> list[tuple[str, Hashable]]:
        """Each thing that would be wrong if it stayed as it is."""
        host = self._host
        await host.log.end(host.topics.control, 0)
        signs: list[tuple[str, Hashable]] = [] if host.joined else [("no consumer group was joined", None)]
        owners, ends = list(host.owners), await self._input_ends()
        for owner in owners:
            name, lease = f"{owner.group} on partition {owner.partition}", owner.lease
            if not (lease and lease.idle):
                signs.append((f"{name} has not moved", (owner.runs, lease and lease.beats)))
            for topic, position in lease.positions.items() if lease else ():
                if lease and lease.wants(topic) and ends[topic][owner.partition] > position:
                    signs.append((f"{name} was handed nothing of {topic}", (owner.runs, position)))
        with contextlib.suppress(Unavailable):
            await self._show_lag(owners, ends)
        return signs

    async def _input_ends(self) -> _Ends:
        partitions: dict[str, list[int]] = defaultdict(list)
        for owner in self._host.owners:
            for topic in owner.inputs:
                partitions[topic].append(owner.partition)
        return {topic: await self._host.log.ends(topic, each) for topic, each in partitions.items()}

    async def _show_lag(self, owners: list[Owner], ends: _Ends) -> None:
        host, known, self._appended_us = self._host, self._appended_us, {}
        earlier, self._ends = self._ends, ends
        for stage in host.stages:
            group, lag = host.topics.group(stage), Counter[str]()
            for topic in host.topics.inputs(stage):
                reading = [each for each in owners if each.group == group and topic in each.inputs]
                checkpoints = await self._checkpoints(group, topic, reading)
                for owner in reading:
                    through = checkpoints.get(owner.partition, Checkpoint()).through
                    if (behind := ends[topic][owner.partition] - through) > 0:
                        lag["records"] += behind
                        lag["workable"] += _workable(owner, topic, ends[topic][owner.partition], behind)
                    # Reading a record's time opens a connection, and a steady stream always has a few in work.
                    if behind > 0 and through < earlier.get(topic, {}).get(owner.partition, through + 1):
                        lag["us"] = max(lag["us"], await self._age_us(owner, topic, through, known))
            metrics.LAG_RECORDS.labels(stage).set(lag["records"])
            metrics.WORKABLE_LAG.labels(stage).set(lag["workable"])
            metrics.LAG_SECONDS.labels(stage).set(lag["us"] / SECOND)

    async def _checkpoints(self, group: str, topic: str, owners: list[Owner]) -> dict[int, Checkpoint]:
        """A lease knows what it has committed, so the log is asked only while a stage is starting again."""
        held = {each.partition: each.lease.checkpoints[topic] for each in owners if each.lease}
        return held if len(held) == len(owners) else await self._host.log.checkpoints(group, topic)

    async def _age_us(
        self, owner: Owner, topic: str, offset: int, known: dict[tuple[str, int, int], int]
    ) -> int:
        place = topic, owner.partition, offset
        if place not in known:
            record = await record_at(self._host.log, *place)
            known[place] = record.timestamp * 1000 if record else self._clock()
        self._appended_us[place] = known[place]
        return self._clock() - known[place]


def _workable(owner: Owner, topic: str, end: int, behind: int) -> int:
    """Another worker would wait for a service that is down just as this one does."""
    if owner.lease is None or owner.waiting_on:
        return 0
    return count(end) if (count := owner.lease.workable.get(topic)) else behind
