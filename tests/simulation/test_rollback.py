"""A worker that was frozen all through a change of the partition count, and seals a window as it wakes."""

import asyncio
from random import Random

import pytest

from afterword.records import Scope
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.protocol import Outgoing, partition_of
from afterword_streams.status import read_generation, summarise
from tests.simulation import loop
from tests.simulation.moves import Moves
from tests.simulation.services import PARTITIONS, Cluster, Link, SimLog
from tests.simulation.workers import TOPICS, Group
from tests.support.events import turn

ANA = Scope("acme", "u1")
SEED = 0
"""One with no other frozen worker, which would extract the window itself."""


async def play(late_windows, wakes="between"):
    """Returns the memories' texts, the windows and the status. With no `late_windows`, nothing moves."""
    cluster = Cluster()
    group = Group(cluster, Random(SEED), 0, lambda name, stage: stage)
    await Generations(SimLog(Link(cluster)), TOPICS).write(Build(TOPICS.generation, partitions=PARTITIONS))
    group.join()
    group.publish(turn("home=Paris", turn_id="t1"))
    await asyncio.sleep(0.5)
    if late_windows:
        await (moves := Moves(group)).plan(3)
        await moves.promote(2)
        late = [Outgoing(partition_of(ANA, PARTITIONS), ANA.key, each) for each in late_windows]
        cluster.append(TOPICS.windows, late if wakes == "between" else [])
        await moves.promote(1)
        cluster.append(TOPICS.windows, late if wakes == "after" else [])
        assert not (cluster.values("sim.g2.windows") or +group.faults)
    await asyncio.sleep(10)
    group.check()
    with group.closed():
        await group.kill_all()
    await (generations := Generations(log := SimLog(Link(cluster)), TOPICS)).refresh()
    texts = [each.text for each in await cluster.store.entries(ANA)]
    return texts, cluster.values(TOPICS.windows), summarise(await read_generation(log, generations))


@pytest.mark.parametrize("wakes", ["between", "after"])
def test_its_turn_is_extracted_and_counted_once_after_a_rollback_that_comes_at_once(wakes):
    usual, windows, _ = loop.run(play([]))
    texts, _, status = loop.run(play(windows, wakes))
    assert texts == usual == ["home=Paris"]
    assert (status.turns, status.extracted, status.waiting, status.skipped) == (1, 1, 0, 0)
