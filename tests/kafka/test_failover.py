"""The chaos benchmark on three brokers, short."""

from random import Random

import pytest

from benchmarks.chaos import runs
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.workload import Workload, broken
from tests.support.kafka import Cluster, missing_tools


@pytest.fixture
def cluster(require, tmp_path):
    require(missing_tools())
    with Cluster(tmp_path) as started:
        yield started


@pytest.mark.slow
async def test_a_killed_broker_and_then_a_killed_worker_lose_and_double_nothing(tmp_path, cluster):
    settings = {"partitions": 3, "idle_seconds": 2, "kafka_session_seconds": 6}
    async with Rig(tmp_path, cluster.bootstrap, **settings) as rig:
        figures = await runs.on_cluster(rig, Workload(2000, 50), cluster, Random(1), workers=1, faults=2)
    assert figures["faults"] == {"kill_broker": 1, "kill": 1}
    assert (broken(figures), figures["memories"]) == ({}, 70)
