"""The real replay commands, each in a simulated process that may be killed."""

import asyncio
import contextlib
import dataclasses
from types import SimpleNamespace
from unittest.mock import AsyncMock, patch

from afterword.times import DAY
from afterword_service.memories import changes
from afterword_service.operations import generation_runs, replay, tenant_replay
from afterword_streams.log.generations import Generations
from afterword_streams.replay.one_tenant import LocalHost
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.tenants.registry import Registry
from tests.simulation.services import PARTITIONS, Operator, SimLog, SimModel, SimStore, clock
from tests.simulation.workers import POLICIES, TOPICS, context_of


@contextlib.contextmanager
def simulated():
    with contextlib.ExitStack() as stack:
        for module in (changes, generation_runs, replay, tenant_replay):
            stack.enter_context(patch.object(module, "wall_clock", clock))
        stack.enter_context(patch.object(replay, "create_topics", AsyncMock(return_value=PARTITIONS)))
        stack.enter_context(patch.object(replay, "point_readers", AsyncMock()))
        stack.enter_context(patch.object(tenant_replay, "check"))
        yield


class Process(Operator):
    """It is also the command's `Runtime`. It is killed at the last of its `writes`, just before or after it."""

    embedded, topics, retention_us, embedder = False, TOPICS, 14 * DAY, SimpleNamespace(name="none")
    settings = SimpleNamespace(
        policies=POLICIES,
        give_up_seconds=60,
        model_concurrency=3,
        decoder_versions=dict,
        readers=lambda _: {},
    )

    def __init__(self, group, writes):
        super().__init__(group.cluster, group.random)
        self.group, self.writes, self.stack = group, writes, contextlib.ExitStack()
        self._log, self._task = SimLog(self), None
        outputs = self.stack.enter_context(contextlib.closing(Outputs(horizon_us=DAY)))
        self.context = context_of(self._log, TOPICS, PARTITIONS, outputs)
        self._generations, self.registry = (
            Generations(self._log, TOPICS),
            Registry(self._log, TOPICS.tenants, POLICIES),
        )
        self.policies, self.refresh = self.registry.policies, self.registry.refresh

    async def run(self, work):
        """Returns whether it lived to the end."""
        with self.stack:
            self._task = asyncio.create_task(work(self))
            await asyncio.wait([self._task])
        return self.writes > 0 and not self._task.result()

    async def call(self, effect, kind="read"):
        if kind != "read":
            await asyncio.sleep(self._random.expovariate(100))
            self.writes -= 1
            if self.writes == 0:
                self._task.cancel()
                if self._random.random() < 0.5:
                    effect()
        if self.writes <= 0:
            raise asyncio.CancelledError
        return effect()

    async def log(self):
        return self._log

    async def generations(self):
        await self._generations.refresh()
        return self._generations

    async def live_topics(self):
        return (await self.generations()).topics()

    async def partitions(self):
        return PARTITIONS

    async def tenants(self):
        await self.registry.refresh()
        return self

    async def ledger(self, scopes=()):
        await self.context.ledger.refresh(scopes)
        return self.context.ledger

    async def reader(self):
        """The workers fill a store that was lost."""

    async def catalog(self):
        return self

    async def drop(self, number):
        await self.call(lambda: self.cluster.stores.pop(number, None), "store")


class _Wiring:
    async def context(self, topics):
        process = self.runtime
        await process.context.generations.refresh()
        context = dataclasses.replace(process.context, topics=topics, generations=await process.generations())
        return self._under((await process.tenants()).policies, context)

    def _under(self, policies, context):
        return dataclasses.replace(
            context, policies=policies, tenant_wait=self.runtime.group.stalls.tenant_wait
        )

    async def store(self, generation):
        return SimStore(self.runtime, self.runtime.cluster.stores[generation])

    own_store = store

    def extractor(self):
        return SimModel(self.runtime, self.runtime.group.stalls)

    arbiter, guards = extractor, False

    def version(self, policy):
        return "v1"

    async def host(self, topics, stages):
        await self.let_go(topics)
        host = LocalHost(await self.runtime.log(), topics, stages)
        host.starts = (await self.runtime.generations()).builds[topics.generation.number].starts
        return host

    async def let_go(self, topics, stages=()):
        group = self.runtime.group
        while topics == group.cluster.topics or any(  # noqa: ASYNC110
            each.topics == topics and not each.task.done() for each in group.workers
        ):
            await asyncio.sleep(0.1)

    async def apply_commands(self):
        """A worker always comes."""

    async def _audit(self, actor, step):
        """There is no audit log here."""


class Replayer(_Wiring, replay.Replayer):
    pass


class TenantReplayer(_Wiring, tenant_replay.TenantReplayer):
    pass
