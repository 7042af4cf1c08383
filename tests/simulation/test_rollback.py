"""A worker that was frozen all through a change of the partition count, and seals a window as it wakes."""

import asyncio
from random import Random

from afterword.records import Scope
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.protocol import Outgoing, partition_of
from tests.simulation import loop
from tests.simulation.moves import Moves
from tests.simulation.services import PARTITIONS, Cluster, Link, SimLog
from tests.simulation.workers import TOPICS, Group
from tests.support.events import turn

ANA = Scope("acme", "u1")
SEED = 0
"""One with no other frozen worker, which would extract the window itself."""


async def play(late_windows):
    """Returns the texts of the memories, and the windows. With no `late_windows`, nothing moves."""
    cluster = Cluster()
    group = Group(cluster, Random(SEED), 0, lambda name, stage: stage)
    await Generations(SimLog(Link(cluster)), TOPICS).write(Build(TOPICS.generation, partitions=PARTITIONS))
    group.join()
    group.publish(turn("home=Paris", turn_id="t1"))
    await asyncio.sleep(0.5)
    if late_windows:
        await (moves := Moves(group)).plan(3)
        await moves.promote(2)
        cluster.append(
            TOPICS.windows, [Outgoing(partition_of(ANA, PARTITIONS), ANA.key, each) for each in late_windows]
        )
        await moves.promote(1)
        assert not (cluster.values("sim.g2.windows") or +group.faults)
    await asyncio.sleep(10)
    group.check()
    with group.closed():
        await group.kill_all()
    return [each.text for each in await cluster.store.entries(ANA)], cluster.values(TOPICS.windows)


def test_its_window_is_extracted_after_a_rollback_that_comes_at_once():
    texts, windows = loop.run(play([]))
    assert texts == loop.run(play(windows))[0] == ["home=Paris"]
