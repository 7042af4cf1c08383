"""The backlog reader alone, under random pauses, restarts and orders of finishing."""

import asyncio
import contextlib
from collections import Counter
from random import Random

import msgspec
import pytest

from afterword.records import Scope
from afterword_streams.backends.embedded.host import feed
from afterword_streams.log.protocol import Checkpoint, Outgoing, Span
from afterword_streams.runtime.backlog import reader
from afterword_streams.runtime.backlog.reader import Backlog
from afterword_streams.runtime.context import PAUSED, Wait
from afterword_streams.runtime.lease import EXPIRED, Lease
from afterword_streams.runtime.tasks import Background
from tests.simulation import loop
from tests.simulation.services import Cluster, Link, SimLog

TOPIC, LIMIT, BATCH = "in", 8, 5
ONE_USER = Wait("user_dead_letters", "One user's windows are stopped.", one_user=True)


class Rig:
    """A stage that finishes a few of its records at each step, and counts each under its tenant."""

    def __init__(self, seed=0):
        self.random, self.cluster = Random(seed), Cluster()
        self.log = SimLog(Link(self.cluster), lambda: self.random.randint(1, BATCH))
        self.checkpoint, self.waiting, self.slow = Checkpoint(), set(), set()
        self.sent, self.done, self.most_held = [], [], 0
        self.begun, self.backfill = 1, []

    def send(self, tenant, user="u", count=1, backfill=False):
        value = msgspec.json.encode({"scope": Scope(tenant, user), "backfill": backfill})
        self.backfill += [backfill] * count
        self.cluster.append(TOPIC, [Outgoing(0, b"", value)] * count)
        self.sent += [Scope(tenant, user)] * count

    @contextlib.asynccontextmanager
    async def owner(self):
        self.held = []
        self.lease = Lease(0, {TOPIC: self.checkpoint}, self._commit, lambda: None)
        self.backlog = Backlog("extract", self.log, self.lease, TOPIC, LIMIT, self)
        async with Background(self.lease) as self.background, self.backlog.running(self.background):
            yield

    async def step(self, times=1, in_order=True):
        for _ in range(times):
            await feed(self.log, self.lease)
            await self.backlog.read()
            await asyncio.sleep(0.1)
            self.background.check()
            self.most_held = max(self.most_held, len(self.held))
            free = [each for each in self.held if self.sent[each].tenant_id not in self.slow]
            for offset in free[:3] if in_order else self.random.sample(free, min(len(free), 2)):
                self.held.remove(offset)
                self.done.append(offset)
                self.backlog.finish(offset, {self.sent[offset].tenant_id[0]: 1})
            await self.lease.commit(*self.backlog.finished())

    def finished(self, tenant):
        return [offset for offset in self.done if self.sent[offset].tenant_id == tenant]

    async def _commit(self, topic, partition, checkpoint):
        metadata = msgspec.json.encode(msgspec.structs.replace(checkpoint, tenants={}))  # Those have a topic.
        assert len(metadata) < 3000
        self.checkpoint = msgspec.json.decode(metadata, type=Checkpoint)

    def wait_of(self, scope, backfill):
        return PAUSED if scope.tenant_id in self.waiting else ONE_USER if scope in self.waiting else None

    def weigh(self, record):
        return 1

    async def prepare(self, first, going_back):
        await asyncio.sleep(self.random.choice([0, 0.15]))

    def accept(self, record):
        assert record.offset not in self.held
        self.held.append(record.offset)

    def give_back(self, whose):
        """The first few records stand for those on which work has begun."""
        given = [
            each
            for each in self.held[self.begun :]
            if whose.covers(self.sent[each]) and whose.backfill == self.backfill[each]
        ]
        self.held = [each for each in self.held if each not in given]
        return given


@pytest.mark.parametrize("seed", range(15))
def test_each_record_is_counted_once_and_no_offset_passes_an_unfinished_one(seed, monkeypatch):
    monkeypatch.setattr(reader, "BACKFILL_LANES", 1)

    async def run():
        rig = Rig(seed)
        random, scopes = rig.random, [Scope(tenant, user) for tenant in "abc" for user in "xy"]
        for _ in range(5):
            async with rig.owner():
                for _ in range(random.randint(1, 40)):
                    scope = random.choice(scopes)
                    rig.send(
                        scope.tenant_id,
                        scope.user_id,
                        random.choice([0, 1, 1, 6]),
                        random.random() < seed % 3 / 3,
                    )
                    if random.random() < 0.2:
                        rig.waiting ^= {random.choice([*scopes, *"abc"])}
                    await rig.step(in_order=False)
                    counted = [
                        n
                        for n, each in enumerate(rig.sent)
                        if rig.checkpoint.has_counted(each, n, rig.backfill[n])
                    ]
                    assert set(range(rig.checkpoint.through)) <= set(counted) <= set(rig.done)
                    assert all(rig.backfill[n] or n in rig.done for n in range(rig.checkpoint.live_through))
                    assert rig.checkpoint.counts == Counter(rig.sent[n].tenant_id for n in counted)
        rig.waiting.clear()
        async with rig.owner():
            await rig.step(2 * len(rig.sent) + 10)
        assert rig.checkpoint == Checkpoint(
            *[len(rig.sent)] * 2, Counter(each.tenant_id for each in rig.sent)
        )
        assert rig.most_held <= (3 + any(rig.backfill)) * LIMIT + BATCH

    loop.run(run())


@pytest.mark.parametrize("trouble", ["waiting", "slow"])
def test_others_go_on_behind_a_backlog_which_is_later_read_in_order(trouble):
    async def run():
        rig = Rig()
        getattr(rig, trouble).add("stuck")
        rig.send("stuck", count=200)
        rig.send("healthy", count=3)
        async with rig.owner():
            await rig.step(150)
        assert (rig.done, rig.checkpoint.offset, rig.checkpoint.resume) == ([200, 201, 202], 0, 203)

        rig.send("healthy")
        async with rig.owner():
            await rig.step()
            assert rig.done[3:] == [203], "a new owner does not read the backlog first"
            getattr(rig, trouble).clear()
            await rig.step(300)
        assert rig.finished("stuck") == list(range(200)) and rig.checkpoint.aside == []
        assert rig.most_held <= 2 * LIMIT + BATCH

    loop.run(run())


def test_work_that_a_waiting_tenant_had_begun_keeps_no_other_from_catching_up():
    async def run():
        rig = Rig()
        rig.begun, rig.slow, rig.waiting = 2 * LIMIT, {"stuck"}, {"back"}
        rig.send("back", count=3)
        rig.send("stuck", count=LIMIT)
        async with rig.owner():
            await rig.step(20)
            rig.waiting = {"stuck"}
            await rig.step(20)
        assert rig.done == [0, 1, 2]

    loop.run(run())


def test_more_waiting_tenants_than_a_checkpoint_can_name_hold_nobody_up_and_lose_nothing():
    async def run():
        rig = Rig()
        rig.waiting = {f"tenant-{number:030}" for number in range(120)}
        for tenant in [*sorted(rig.waiting), "healthy"] * 2:
            rig.send(tenant)
        async with rig.owner():
            await rig.step(150)
        assert rig.done == [120, 241]
        assert Counter(rig.checkpoint.counts) + Counter(rig.checkpoint.snapshot) == {"h": 2}
        assert rig.checkpoint.waiting_tenants[PAUSED.detail][-1] == "(other)"
        rig.waiting = set()
        async with rig.owner():
            await rig.step(300)
        assert rig.checkpoint == Checkpoint(242, 242, {"t": 240, "h": 2})

    loop.run(run())


def test_the_backfill_of_more_tenants_than_a_checkpoint_can_name_holds_no_live_record_back():
    async def run():
        rig = Rig()
        rig.slow = {f"tenant-{number:030}" for number in range(120)}
        for tenant in sorted(rig.slow):
            rig.send(tenant, backfill=True)
        rig.send("healthy")
        async with rig.owner():
            await rig.step(130)
        assert (rig.done, rig.checkpoint.through, rig.checkpoint.live_through) == ([120], 0, 121)
        rig.slow = set()
        async with rig.owner():
            await rig.step(200)
        assert rig.checkpoint == Checkpoint(121, 121, {"t": 120, "h": 1})

    loop.run(run())


def test_records_that_expire_while_set_aside_are_reported_and_the_rest_is_read():
    async def run():
        rig = Rig()
        rig.waiting.add("stuck")
        rig.send("stuck", count=10)
        async with rig.owner():
            await rig.step(15)

            async def trimmed(topic, partition):
                return Span(6, 10)

            rig.log.span, rig.waiting = trimmed, set()
            await rig.step(15)
        assert (rig.done, rig.checkpoint) == ([6, 7, 8, 9], Checkpoint(10, 10, {"s": 4, EXPIRED: 6}))

    loop.run(run())
