"""A replay of one tenant or of all under traffic, while another tenant waits. Any command may be killed."""

import asyncio
import contextlib
import math

from afterword.errors import Misconfigured, Unavailable
from afterword_streams.log.generations import Generations, Selection
from afterword_streams.replay.policy import filed
from afterword_streams.tenants.registry import Registry
from tests.simulation.commands import Process, Replayer, TenantReplayer, simulated
from tests.simulation.services import CANDIDATE_MODEL, Link, SimLog
from tests.simulation.workers import POLICIES, TOPICS

TENANT = "acme"
REPLAYS = "promotion", "rollback", "replay"
MAX_KILLS = 4


class Replays:
    def __init__(self, group):
        self._group, self._cluster, self._random = group, group.cluster, group.random
        log = SimLog(Link(group.cluster))
        self._generations, self._registry = Generations(log, TOPICS), Registry(log, TOPICS.tenants, POLICIES)

    async def play(self, name):
        """The other tenant goes on only afterwards, so the run times out if a command waits for it."""
        group, random = self._group, self._random
        await self._generations.write(filed(POLICIES))
        await asyncio.sleep(random.uniform(0, 3))
        with simulated(), group.stalls.held():
            await asyncio.sleep(random.uniform(0, 3))
            await getattr(self, f"_{name}")()
        group.faults[name] += 1

    async def _promotion(self):
        """It ends as if the candidate had read every turn."""
        following = asyncio.create_task(self._follow_policies())
        await self._command(self._build_candidate)
        await self._command(self._promote_candidate)
        following.cancel()
        assert self._registry.changes(TENANT) == {"model": CANDIDATE_MODEL}

    async def _rollback(self):
        """The workers keep their model here, since what the candidate's had read in between would stay."""
        await self._command(self._build_candidate)
        for _ in range(self._random.choice([1, 1, 2])):
            await self._command(self._promote_candidate, to_its_end=self._random.random() < 0.7)
            await self._command(self._roll_back)
        await self._registry.refresh()
        assert self._registry.changes(TENANT) == {}

    async def _replay(self):
        source = self._random.choice(["windows", "windows", "extractions", "memories"])
        fresh = self._random.random() < 0.5

        async def build(process):
            replayer = Replayer(process)
            await replayer.build(await replayer.plan(source, Selection(), fresh))

        await self._command(build)
        for number in (2, 1)[: self._random.choice([1, 2])]:
            await self._command(lambda process, number=number: Replayer(process).promote(number))

    async def _build_candidate(self, process):
        replayer, asked = TenantReplayer(process, TENANT), {"model": CANDIDATE_MODEL}
        await replayer.build(await replayer.plan_candidate("windows", Selection(TENANT), False, asked))

    async def _promote_candidate(self, process):
        replayer = TenantReplayer(process, TENANT)
        await replayer.promote_candidate(await replayer.candidate(), "operator")

    async def _roll_back(self, process):
        try:
            await TenantReplayer(process, TENANT).roll_back("operator")
        except Misconfigured as error:
            assert "no promotion" in str(error)  # It was killed before its first write.

    async def _command(self, work, to_its_end=True):
        faults, random, done = self._group.faults, self._random, False
        while not done:
            doomed = not to_its_end or (random.random() < 0.4 and faults["killed command"] < MAX_KILLS)
            process = Process(self._group, int(2 ** random.uniform(0, 7.5)) if doomed else math.inf)
            with contextlib.suppress(Unavailable):
                done = await process.run(work)
            faults["killed command"] += process.writes <= 0
            done |= not to_its_end
            await self._follow_switch()
            await asyncio.sleep(random.choice([0, random.uniform(0, 1.5)]))

    async def _follow_policies(self):
        while True:
            await self._registry.refresh()
            self._group.policies.tenants.update(self._registry.policies.tenants)
            await asyncio.sleep(0.5)

    async def _follow_switch(self):
        await self._generations.refresh()
        if (live := self._generations.topics()) != self._cluster.topics:
            self._cluster.topics, loop = live, asyncio.get_running_loop()
            for worker in self._group.workers:
                worker.retired = True
                loop.call_at(
                    max(loop.time(), worker.frozen_until) + self._random.uniform(0, 1), worker.stop.set
                )
            self._group.join()
