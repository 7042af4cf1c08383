"""One run: a story is published under faults, the pipeline drains, and the history is checked."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import cache
from random import Random
from unittest.mock import patch

import msgspec

from afterword.memory import Entry
from afterword.records import Scope, Window
from afterword.times import SECOND, to_datetime
from afterword_streams.consolidate import stage as consolidator
from afterword_streams.extract import stage as extractor
from afterword_streams.log.protocol import Outgoing
from afterword_streams.status import summarise, take_reading
from tests.simulation import loop
from tests.simulation.failures import Bug, Coordinator
from tests.simulation.losses import Losses
from tests.simulation.services import EPOCH_US, PARTITIONS, Cluster, Link, SimLog, clock
from tests.simulation.stalls import NEIGHBOUR, STALLED
from tests.simulation.workers import TOPICS, Group

STORIES = 100
DRAIN_SECONDS = 120
START_US = EPOCH_US - 1000 * SECOND
ERASED, FORGOTTEN = Scope("acme", "erased"), "locker=quillfern"
_LINES = [
    *(f"home={town}" for town in ("Paris", "Berlin", "Porto")),
    *("not home=Paris", "pet=cat", "not pet=cat", "hobby_{}=bees", "hobby_{}=bees"),
    *("hello", "a long turn with nothing in it " * 2),
]


def story(number):
    """Events, each with the pause before it. Event times are out of order, and some turns are sent twice."""
    random, events = Random(number), []
    times = random.sample(range(1, 200), 60)

    def add(user, **fields):
        timestamp = to_datetime(START_US + times.pop() * SECOND // 100)
        tenant = STALLED.tenant_id if user == STALLED.user_id else "acme"
        events.append({"tenant_id": tenant, "user_id": user, "timestamp": timestamp} | fields)

    add("u0", session_id="s0", turn_id="secret", role="user", content=FORGOTTEN)
    for turn in range(24):
        user, session = random.choice(["u0", "u1", "u4", ERASED.user_id]), random.choice(["s0", "s1"])
        # Two sessions name one hobby differently, which only the arbiter can settle.
        content = random.choice(_LINES).format(session)
        add(user, session_id=session, turn_id=f"t{turn}", role="user", content=content)
        if random.random() < 0.2:
            events.append(random.choice(events))
        if random.random() < 0.25:
            add(user, type=random.choice(["close", "flush"]), session_id=session)
    erase = {"tenant_id": "acme", "user_id": ERASED.user_id, "type": "erase"}
    events.insert(random.randrange(len(events)), erase | {"timestamp": to_datetime(START_US + 10 * SECOND)})
    add(NEIGHBOUR.user_id, session_id="s0", turn_id="last", role="user", content="pet=dog")
    add("u1", type="remember", content="I live in Oslo.")
    return [(random.choice([0, 0, 0.02, 0.3]), event) for event in events]


@dataclass
class Outcome:
    cluster: Cluster
    faults: Counter
    status: object

    @property
    def memories(self):
        entries = [entry for each in self.cluster.store.by_scope.values() for entry in each.values()]
        return {entry.id: entry.view(EPOCH_US) for entry in entries if entry.status != "removed"}


async def _run(seed, fault_rate, wrap):
    cluster, random = Cluster(), Random(seed)
    group = Group(cluster, random, fault_rate, wrap)
    with Bug(group, _can_wait(story(seed % STORIES))) as bug, Coordinator(group) as coordinator:
        return await _play(seed, group, bug, coordinator)


def _can_wait(events):
    """Texts that may fail for a while: the forget does not wait for them, and their letters are not erased."""
    turns = [each for _, each in events if "role" in each]
    needed = [
        each["content"]
        for each in turns
        if each["user_id"] in (ERASED.user_id, NEIGHBOUR.user_id)
        or (each["user_id"], each["session_id"]) == ("u0", "s0")
    ]
    return {each["content"] for each in turns if each["content"] not in " ".join(needed)}


async def _play(seed, group, bug, coordinator):
    cluster, random, fault_rate = group.cluster, group.random, group.fault_rate
    restarting = asyncio.create_task(coordinator.maybe_restart())
    for _ in range(random.randint(1, 3) if fault_rate else 1):
        group.join()
    losses = Losses(group)
    losing = asyncio.create_task(losses.maybe_lose_memories())
    stalling = asyncio.create_task(group.stalls.maybe_stall())
    async with asyncio.timeout(DRAIN_SECONDS):
        for pause, event in story(seed % STORIES):
            await asyncio.sleep(pause)
            _publish(cluster, event)
            if random.random() < fault_rate:
                _stop_or_join(group)
        await losing
        await restarting
        while not stalling.done():
            group.check()
            await asyncio.sleep(0.2)
        await _forget(cluster, group)
        await asyncio.sleep(random.uniform(0, 1))
        group.fault_rate = 0
        await asyncio.sleep(2)  # Late requests land.
        status = await _drain(cluster, group, losses)
        if await bug.mend_and_retry():
            status = await _drain(cluster, group, losses)
    for worker in group.workers:
        worker.stop.set()
    await asyncio.wait([worker.task for worker in group.workers])
    group.check()
    return Outcome(cluster, group.faults, status)


def _publish(cluster, event):
    partition = len(event["user_id"] + event.get("session_id", "")) % PARTITIONS
    cluster.append(TOPICS.turns, [Outgoing(partition, b"", msgspec.json.encode(event))])


def _stop_or_join(group):
    group.faults["rebalance"] += 1
    if group.random.random() < 0.5:
        group.random.choice(group.workers).stop.set()
    group.join()


async def _forget(cluster, group):
    """As a user would: once the memory can be seen."""
    store, scope = cluster.store, Scope("acme", "u0")
    while not (found := [entry for entry in await store.entries(scope) if entry.text == FORGOTTEN]):
        group.check()
        await asyncio.sleep(0.2)
    _publish(cluster, {"tenant_id": "acme", "user_id": "u0", "type": "forget", "memory_id": found[0].id})


async def _drain(cluster, group, losses):
    while True:
        group.check()
        status = summarise(await take_reading(SimLog(Link(cluster)), TOPICS))
        frozen = any(each.frozen_until + 1 > (clock() - EPOCH_US) / SECOND for each in group.workers)
        if not (any(status.lag.values()) or status.open_windows or frozen) and losses.mended():
            return status
        await asyncio.sleep(0.5)


def simulate(seed, fault_rate, wrap=lambda name, stage: stage):
    """Every other seed reads ahead by only a record or two, so that a backlog outgrows that."""
    small = seed % 2
    with (
        patch.object(extractor, "MAX_WAITING_BYTES", 600 if small else 2**20),
        patch.object(consolidator, "MAX_WAITING", 2 if small else 2000),
    ):
        return loop.run(_run(seed, fault_rate, wrap))


@cache
def faultless(number):
    return simulate(number, 0).memories


def check(seed, **options):
    """Raises `AssertionError` or `TimeoutError` if the history breaks a promise. Returns the faults."""
    outcome = simulate(seed, Random(seed).choice([0.01, 0.03, 0.08]), **options)
    cluster, status = outcome.cluster, outcome.status
    sent = {(e["user_id"], e["session_id"], e["turn_id"]) for _, e in story(seed % STORIES) if "role" in e}
    windows = {
        each.id: each
        for each in (msgspec.json.decode(v, type=Window) for v in cluster.values(TOPICS.windows))
    }
    homes = Counter(
        (window.scope.user_id, window.session_id, turn.turn_id)
        for window in windows.values()
        for turn in window.turns
        if not turn.continues
    )
    kept = {turn for turn in sent if turn[0] != ERASED.user_id}
    assert kept <= homes.keys() <= sent, f"turns in no window: {kept - homes.keys()}"
    assert set(homes.values()) == {1}, f"turns in several windows: {[t for t, n in homes.items() if n > 1]}"

    memories = outcome.memories
    assert memories == faultless(seed % STORIES), "the memories differ from those of a faultless run"
    assert not any(each.user_id == ERASED.user_id or each.text == FORGOTTEN for each in memories.values())
    logged = {
        each.id: each
        for each in (msgspec.json.decode(v, type=Entry) for v in cluster.values(TOPICS.memories))
    }
    assert {id for id, each in logged.items() if each.status != "removed"} == memories.keys(), (
        "the store differs"
    )

    assert len(kept) <= status.extracted <= len(sent), f"{status.extracted} turns extracted, of {len(sent)}"
    assert (status.turns, status.waiting, status.open_turns) == (status.extracted, 0, 0), (
        f"unbalanced: {status}"
    )
    return outcome.faults
