"""Workers that crash and freeze, and the consumer groups that deal out their partitions."""

import asyncio
import contextlib
import dataclasses
from collections import Counter
from functools import partial

import msgspec
from msgspec.structs import replace

from afterword.errors import Unavailable
from afterword.policy import Policies, Policy
from afterword_streams.consolidate.stage import ConsolidateStage
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.extract.stage import ExtractStage
from afterword_streams.intake.stage import Intake
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Batch, Deposed, Outgoing
from afterword_streams.log.topics import STAGES, Topics
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.window.stage import WindowStage
from tests.simulation.services import PARTITIONS, Link, SimLog, SimModel, SimStore, clock
from tests.simulation.stalls import STALLED, STALLED_MODEL, Stalls

TOPICS = Topics("sim")
"""Those of the first generation."""
_POLICY = Policy(idle_seconds=1.5, window_seconds=4, window_tokens=24)
POLICIES = Policies(_POLICY, {STALLED.tenant_id: replace(_POLICY, model=STALLED_MODEL)})
MAX_FAULTS = 20
LATE_SECONDS = 2


def context_of(log, topics, partitions, outputs=None):
    followers = LogLedger(log, Generations(log, topics)), Generations(log, topics)
    return Context(log, topics, partitions, POLICIES, *followers, outputs, clock)


class Worker(Host, Link):
    def __init__(self, group):
        Link.__init__(self, group.cluster)
        self.group, self.random, self.dead, self.frozen_until = group, group.random, False, 0
        self.places, self.epoch, self._changed = [], 0, asyncio.Event()
        self._outputs = Outputs(horizon_us=86_400_000_000)
        log, model = SimLog(self), SimModel(self, group.stalls)
        context = context_of(log, self.cluster.topics, self.cluster.partitions, self._outputs)
        context = dataclasses.replace(
            context,
            policies=group.policies,
            gather_seconds=self.random.choice([0, 0.5]),
            tenant_wait=group.stalls.tenant_wait,
        )
        stages = {
            "intake": Intake(context),
            "window": WindowStage(context),
            "extract": ExtractStage(context, model, 3, FloodGuard(), lambda _: "v1", guards=False),
            "consolidate": ConsolidateStage(context, SimStore(self, self.cluster.store), model),
        }
        Host.__init__(
            self, log, context.topics, {name: group.wrap(name, stage) for name, stage in stages.items()}
        )
        self.cluster.appended.append(self._note_append)
        self.stop, self.retired, self._generations = asyncio.Event(), False, context.generations
        self.task = asyncio.create_task(self.run(self.stop))

    async def call(self, effect, kind="read"):
        """Any write may be the last one before a crash, or before a freeze in which the worker is deposed."""
        group, loop = self.group, asyncio.get_running_loop()
        if kind == "read" and not self.dead and self.frozen_until <= loop.time():
            return effect()
        fault = group.pick_fault(kind)
        if fault == "freeze":
            self.frozen_until = loop.time() + self.random.uniform(0.5, 3)
            group.rebalance()
        if kind != "read" or self.frozen_until > loop.time():
            latency = self.random.expovariate(5 if kind == "model" else 100)
            await asyncio.sleep(max(0, self.frozen_until - loop.time()) + latency)
        if fault == "outage":
            raise Unavailable("down")
        if fault == "late":  # The request outlives its sender, and lands among a successor's.
            loop.call_later(self.random.uniform(0, LATE_SECONDS), _quietly, effect)
        if fault in ("crash", "late") or self.dead:
            await self._die()
        result = effect()
        if fault == "redelivery":
            effect()
        if fault == "crash after":
            await self._die()
        if fault == "lost reply":
            raise Unavailable("no answer")
        return result

    async def _die(self):
        if not self.dead:
            self.dead = True
            self.task.cancel()
            self.group.replace(self)
        await asyncio.Future()

    def _note_append(self, topic):
        if any(topic in owner.inputs for owner in self.owners):
            self._changed.set()

    def tell(self, places, epoch):
        self.places, self.epoch = places, epoch
        self._changed.set()

    async def _start(self):
        joined = 0
        await self._generations.refresh()
        while True:
            self._changed.clear()
            if joined != self.epoch and not self.stopping:
                extractors = [each for each in self.owners if each.group == self.topics.group("extract")]
                await self.drain(extractors, self.random.choice([0, 1]))
                await self.revoke(list(self.owners))
                joined = self.epoch
                for stage, partition in self.places:
                    commit = partial(self._commit, self.topics.group(stage), joined)
                    self.assign(stage, partition, self.topics.inputs(stage), commit, self._changed.set)
            for owner in self.owners:
                if owner.lease:
                    self._fetch(owner.lease)
            await self._changed.wait()

    def _fetch(self, lease):
        for topic, start in lease.positions.items():
            rows = self.cluster.records[topic, lease.partition]
            if len(rows) > start and lease.wants(topic):
                some = rows[start : start + self.random.randint(1, 12)]
                lease.offer(topic, start, Batch(some, start + len(some)))

    async def _stop(self):
        self.cluster.appended.remove(self._note_append)
        self._outputs.close()

    async def _commit(self, group, epoch, topic, partition, checkpoint):
        def store():
            if epoch != self.group.epoch:
                raise Deposed("the group has moved on")
            self.cluster.checkpoints[group, topic][partition] = checkpoint

        await self.call(store, "commit")


def _quietly(effect):
    with contextlib.suppress(Deposed):
        effect()


_FAULTS = {
    "append": ("crash", "crash after", "freeze", "redelivery", "late"),
    "transaction": ("crash", "crash after", "freeze", "lost reply", "late"),
    "store": ("crash", "crash after", "freeze", "outage", "lost reply", "late"),
    "commit": ("crash", "crash after", "freeze", "outage", "lost reply"),
    "fence": ("crash after", "freeze"),
    "model": ("crash", "freeze"),
}


class Group:
    """A frozen worker loses its partitions without being told, and goes on writing when it wakes."""

    def __init__(self, cluster, random, fault_rate, wrap):
        self.cluster, self.random, self.fault_rate, self.wrap = cluster, random, fault_rate, wrap
        self.workers, self.epoch, self.faults = [], 0, Counter()
        self.stalls, self._closed = Stalls(self), False
        self.policies = Policies(POLICIES.default, dict(POLICIES.tenants))
        self.serving = True
        """Whether users can see their memories."""

    @property
    def store(self):
        return self.cluster.store

    def publish(self, event, partition=0):
        self.cluster.append(TOPICS.turns, [Outgoing(partition, b"", msgspec.json.encode(event))])

    def pick_fault(self, kind):
        if kind == "read" or self.random.random() >= self.fault_rate or self.faults.total() >= MAX_FAULTS:
            return None
        fault = self.random.choice(_FAULTS[kind])
        self.faults[fault] += 1
        return fault

    def join(self):
        if not self._closed:
            self.workers.append(Worker(self))
            self.rebalance()

    @contextlib.contextmanager
    def closed(self):
        """No worker starts during the block, and one does after it."""
        self._closed = True
        try:
            yield
        finally:
            self._closed = False
            self.join()

    async def kill_all(self, allowed=()):
        """Within `closed`. On return every request of theirs has landed."""
        workers, self.workers = self.workers, []
        for worker in workers:
            worker.dead = True
            worker.task.cancel()
        await asyncio.sleep(LATE_SECONDS + 0.5)
        for outcome in await asyncio.gather(*(each.task for each in workers), return_exceptions=True):
            if isinstance(outcome, Exception) and not isinstance(outcome, allowed):
                raise outcome

    def replace(self, worker):
        self.rebalance()
        asyncio.get_running_loop().call_later(self.random.uniform(0, 1), self.join)

    def rebalance(self):
        loop = asyncio.get_running_loop()
        alive = [each for each in self.workers if not (each.dead or each.retired or each.stop.is_set())]
        awake = [each for each in alive if each.frozen_until <= loop.time()]
        self.epoch += 1
        counts = dict.fromkeys(STAGES, self.cluster.partitions) | {"intake": PARTITIONS}
        everywhere = [(stage, n) for stage, count in counts.items() for n in range(count)]
        owners = [self.random.choice(awake) for _ in everywhere] if awake else []
        for worker in awake:
            places = [place for place, owner in zip(everywhere, owners, strict=True) if owner is worker]
            loop.call_later(self.random.expovariate(10), self._tell, worker, places, self.epoch)
        for worker in alive:
            if worker not in awake:
                loop.call_at(worker.frozen_until + self.random.uniform(0.1, 1), self._rejoin, self.epoch)

    def _tell(self, worker, places, epoch):
        if epoch > worker.epoch:
            worker.tell(places, epoch)

    def _rejoin(self, epoch):
        if epoch == self.epoch:
            self.rebalance()

    def check(self):
        """Raises a stage's unexpected error."""
        for worker in self.workers:
            if worker.task.done() and not worker.task.cancelled():
                worker.task.result()
