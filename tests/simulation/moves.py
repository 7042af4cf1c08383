"""A change of the partition count under traffic, and back. It may be killed, and a worker may be frozen through it."""

import asyncio
import contextlib

from afterword.errors import Unavailable
from afterword_streams.log.barrier import commands_applied
from afterword_streams.log.generations import Generations, Pause
from afterword_streams.replay.plan import plan_layout
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.transfer.copying import Pace
from afterword_streams.transfer.switch import Switch
from tests.simulation.services import Operator, SimLog, SimStore
from tests.simulation.workers import TOPICS, context_of


class Moves:
    """It is also the `Workers` of the real `Switch`."""

    def __init__(self, group):
        self._group, self._cluster, self._random = group, group.cluster, group.random
        self._link = Operator(group.cluster, group.random)
        self._log = SimLog(self._link)
        self._generations = Generations(self._log, TOPICS)

    async def move(self):
        random = self._random
        await asyncio.sleep(random.uniform(0, 4))
        await self.plan(random.choice([1, 3, 4]))
        for number in (2, 1, 2)[: random.choice([1, 2, 2, 3])]:
            while self._cluster.topics.generation.number != number:
                with contextlib.suppress(Unavailable, TimeoutError):
                    async with asyncio.timeout(random.uniform(0, 1.5) if random.random() < 0.25 else None):
                        await self.promote(number)
            self._group.faults["move"] += 1
            await asyncio.sleep(random.choice([0, random.uniform(0, 3)]))

    async def plan(self, partitions):
        await self._generations.refresh()
        self._cluster.counts[2] = partitions
        await self._generations.write(plan_layout(self._generations, partitions))

    async def promote(self, number):
        with contextlib.closing(Outputs(horizon_us=86_400_000_000)) as outputs:
            contexts = [
                context_of(
                    self._log, self._generations.topics(each), self._generations.partitions(each), outputs
                )
                for each in (None, number)
            ]
            for each in contexts:
                await each.generations.refresh()
            await Switch(
                *contexts, SimStore(self._link, self._cluster.stores[number]), self, Pace()
            ).promote()

    @contextlib.asynccontextmanager
    async def claiming(self, kind, number):
        if kind is not Pause:
            yield
            return
        group, loop = self._group, asyncio.get_running_loop()
        with group.closed():
            for worker in [each for each in group.workers if not each.retired]:
                if self._random.random() < 0.2:
                    group.faults["freeze"] += 1
                    worker.frozen_until = loop.time() + self._random.uniform(0.2, 2)
                worker.retired = True
                loop.call_at(worker.frozen_until + self._random.uniform(0, 1), worker.stop.set)
            try:
                yield
            finally:
                await self._generations.refresh()
                self._cluster.topics = self._generations.topics()

    async def let_go(self, topics, stages):
        """A worker that is frozen has left its group without knowing it."""
        group, loop = self._group, asyncio.get_running_loop()
        if topics == self._cluster.topics:
            while any(not each.task.done() and each.frozen_until <= loop.time() for each in group.workers):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            group.epoch += 1
            group.faults["worker frozen through a switch"] += any(
                not each.task.done() for each in group.workers
            )

    async def finish_commands(self):
        await commands_applied(self._log, self._cluster.topics)

    async def point_readers(self):
        """The simulated users read the live generation's store."""
