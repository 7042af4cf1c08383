"""One run: a story is published under faults, the pipeline drains, and the history is checked."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from random import Random
from unittest.mock import patch

import msgspec
from msgspec.structs import replace

from afterword.records import Window
from afterword.times import SECOND
from afterword_core.entries import Entry
from afterword_core.turns import TurnId, text_hash
from afterword_streams.consolidate import stage as consolidator
from afterword_streams.extract import stage as extractor
from afterword_streams.intake.amending import said_of
from afterword_streams.intake.formats.event import Event, prepare
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.late import is_late
from afterword_streams.status import read_generation, summarise
from tests.simulation import loop
from tests.simulation.failures import Bug, Coordinator
from tests.simulation.forgets import SECRETS, forget_secrets, with_secrets
from tests.simulation.groups import in_group
from tests.simulation.losses import Losses
from tests.simulation.moves import Moves
from tests.simulation.replays import REPLAYS, TENANT, Replays
from tests.simulation.services import CANDIDATE_MODEL, EPOCH_US, PARTITIONS, Cluster, Link, SimLog, clock
from tests.simulation.stalls import NEIGHBOUR
from tests.simulation.story import (
    ERASED,
    EXCHANGE,
    REWORDED,
    as_finally_said,
    finally_said,
    person,
    story,
    turns_of,
)
from tests.simulation.workers import TOPICS, Group

STORIES = 100
DRAIN_SECONDS = 120


@dataclass
class Outcome:
    cluster: Cluster
    faults: Counter
    status: object

    @property
    def memories(self):
        entries = [entry for each in self.cluster.store.by_scope.values() for entry in each.values()]
        return {entry.id: entry.view(EPOCH_US) for entry in entries if entry.status != "removed"}

    @property
    def told(self):
        """The memories without their ids, which a merge changes, and without naming the edit behind a quote."""
        memories = self.memories

        def name(each):
            whose = each and (each.tenant_id, each.user_id, each.namespace, each.group)
            return each and (*whose, each.text, each.valid_from)

        def plain(each):
            sources = [replace(source, version="") for source in each.sources]
            return replace(each, id="", superseded_by=None, sources=sources)

        return {
            name(each): (plain(each), name(memories.get(each.superseded_by))) for each in memories.values()
        }, len(memories)


async def _run(seed, fault_rate, wrap, sent, upheaval):
    cluster, random = Cluster(), Random(seed)
    group = Group(cluster, random, fault_rate, wrap)
    if upheaval == CANDIDATE_MODEL:
        group.policies.tenants[TENANT] = replace(group.policies.default, model=CANDIDATE_MODEL)
    with Bug(group, () if upheaval in REPLAYS else _can_wait(sent)) as bug, Coordinator(group) as coordinator:
        return await _play(sent, group, bug, coordinator, upheaval)


def _can_wait(sent):
    """Texts that may fail for a while: the forget does not wait for them, and their letters are not erased.

    Nor are they a question's or its answer's, since those would then be in two windows, or the first of two
    texts under one id, since the turn would then have the time of the second.
    """
    turns = [e for *_, e in sent if "role" in e and e["turn_id"] not in EXCHANGE]
    needed = [
        each["content"]
        for each in turns
        if each["user_id"] in (ERASED.user_id, NEIGHBOUR.user_id)
        or (each["user_id"], each["session_id"]) == ("u0", "s0")
        or each["turn_id"] == "secret"
        or any(REWORDED in other and other["turn_id"] == each["turn_id"] for other in turns)
    ]
    needed += (e["content"] for *_, e in sent if e.get("type") == "edit" and e["turn_id"] in EXCHANGE)
    return {each["content"] for each in turns if each["content"] not in " ".join(needed)}


async def _play(sent, group, bug, coordinator, upheaval):
    cluster, random, fault_rate = group.cluster, group.random, group.fault_rate
    log = SimLog(Link(cluster))
    await Generations(log, TOPICS).write(Build(TOPICS.generation, partitions=PARTITIONS))
    restarting = asyncio.create_task(coordinator.maybe_restart())
    for _ in range(random.randint(1, 3) if fault_rate else 1):
        group.join()
    losses = Losses(group)
    upheavals = {"topic": losses.lose_memories, "cluster": losses.lose_everything, "move": Moves(group).move}
    picked = random.choice([*upheavals, None, None]) if fault_rate else None
    upheavals |= {name: partial(Replays(group).play, name) for name in REPLAYS}
    losing = asyncio.create_task(upheavals.get(upheaval or picked, partial(asyncio.sleep, 0))())
    stalling = asyncio.create_task(group.stalls.maybe_stall())
    forgetting = asyncio.create_task(forget_secrets(group))
    async with asyncio.timeout(DRAIN_SECONDS):
        for pause, partition, event in sent:
            await asyncio.sleep(pause)
            group.publish(event, partition)
            if random.random() < fault_rate:
                _stop_or_join(group)
        await losing
        await restarting
        while not (stalling.done() and forgetting.done()):
            group.check()
            await asyncio.sleep(0.2)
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


def _stop_or_join(group):
    group.faults["rebalance"] += 1
    if group.workers and group.random.random() < 0.5:
        group.random.choice(group.workers).stop.set()
    group.join()


async def _drain(cluster, group, losses):
    generations = Generations(log := SimLog(Link(cluster)), TOPICS)
    while True:
        group.check()
        await generations.refresh()
        status = summarise(await read_generation(log, generations))
        frozen = any(each.frozen_until + 1 > (clock() - EPOCH_US) / SECOND for each in group.workers)
        if not (any(status.lag.values()) or status.open_windows or frozen) and losses.mended():
            return status
        await asyncio.sleep(0.5)


def simulate(seed, fault_rate, wrap=lambda name, stage: stage, retold=list, upheaval=None):
    """Every other seed reads ahead by only a record or two, so that a backlog outgrows that."""
    small = seed % 2
    with (
        patch.object(extractor, "MAX_WAITING_BYTES", 600 if small else 2**20),
        patch.object(consolidator, "MAX_WAITING", 2 if small else 2000),
    ):
        return loop.run(_run(seed, fault_rate, wrap, retold(_story(seed % STORIES)), upheaval))


@cache
def _story(number):
    sent = in_group(story(number), Random(number)) if number % 3 == 0 else story(number)
    return with_secrets(sent, Random(number))


@cache
def faultless(number, model=None):
    """Nor is anything edited, deleted or merged in it."""
    return simulate(number, 0, retold=as_finally_said, upheaval=model).told


def _version(text):
    prepare(event := msgspec.convert(text, Event))
    turn = said_of(event, EPOCH_US).turn
    return text_hash(turn) if REWORDED in text else TurnId.of(turn.id).version


def _by_person(turns):
    return {(person({"user_id": user_id}), *rest) for user_id, *rest in turns}


def check(seed, **options):
    """Raises `AssertionError` or `TimeoutError` if the history breaks a promise. Returns the faults."""
    outcome = simulate(seed, Random(seed).choice([0.01, 0.03, 0.08]), **options)
    cluster, status = outcome.cluster, outcome.status
    events = [each.event for each in _story(seed % STORIES)]
    texts = [*(t for each in events for t in turns_of(each)), *(e for e in events if e.get("type") == "edit")]
    sent = {(t["user_id"], t["session_id"], t["turn_id"], _version(t)) for t in texts}
    windows = {
        each.id: each
        for each in (
            msgspec.json.decode(v, type=Window)
            for n in cluster.counts
            for v in cluster.values(f"sim.g{n}.windows")
        )
        if not (each.attempt or is_late(each))  # Each is a copy of another.
    }
    homes = Counter(
        (turn.author or window.scope.user_id, window.session_id, turn.turn_id, TurnId.of(turn.id).version)
        for window in windows.values()
        for turn in window.turns
        if turn.counts
    )
    withheld = {each["turn_id"] for each in texts if "memory" in each}
    # A new text under the id of a deleted turn has no first text to differ from, and may be skipped as a repeat.
    void = {_version(each) for each in texts if REWORDED in each and finally_said(each, events) is None}
    kept = _by_person(turn for turn in sent if turn[0] != ERASED.user_id and turn[2] not in withheld)
    kept = {turn for turn in kept if turn[3] not in void}
    assert kept <= _by_person(homes), f"turns in no window: {kept - _by_person(homes)}"
    # A group keeps a turn's copies and edits under the id that first sent it.
    grouped = {each["session_id"] for each in events if "memory_group" in each}
    never = {
        each
        for each in homes.keys() - sent
        if each[1] not in grouped or _by_person([each]) - _by_person(sent)
    }
    assert not never, f"turns that were never sent: {never}"
    # A turn that comes again after a move is read again, as one is that comes past the repeat horizon.
    readings = 1 + outcome.faults["move"]
    assert max(homes.values()) <= readings, (
        f"turns in several windows: {[t for t, n in homes.items() if n > 1]}"
    )

    memories = outcome.memories
    model = CANDIDATE_MODEL if outcome.faults["promotion"] else None
    assert outcome.told == faultless(seed % STORIES, model), (
        "the memories differ from those of a faultless run"
    )
    assert not any(each.user_id == ERASED.user_id or each.text in SECRETS for each in memories.values())
    logged = {
        each.id: each
        for each in (msgspec.json.decode(v, type=Entry) for v in cluster.values(cluster.topics.memories))
    }
    assert {id for id, each in logged.items() if each.status != "removed"} == memories.keys(), (
        "the store differs"
    )

    read = status.extracted + sum(
        status.skipped_by_reason.get(each, 0) for each in ("edited", "deleted", "no_user_turn")
    )
    # Which turn a reply answers can depend on timing, and the reply to an opted-out one is counted with those.
    turns = [turn for window in windows.values() for turn in window.turns if turn.counts]
    unread = {turn.id for turn in turns if (turn.role, turn.gone) == ("assistant", "opted_out")}
    assert len(kept) - len(unread) <= read <= max(len(sent), homes.total()), (
        f"{read} turns extracted or skipped, of {len(sent)}"
    )
    assert (status.turns, status.waiting, status.open_turns) == (status.extracted, 0, 0), (
        f"unbalanced: {status}"
    )
    return outcome.faults
