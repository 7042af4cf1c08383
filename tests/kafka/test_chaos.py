"""The chaos benchmark, short: the only consolidator is on an embedded store."""

from random import Random

import pytest

from benchmarks.chaos import runs
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.workload import Workload, audit, broken

pytestmark = pytest.mark.slow


async def test_killed_stopped_and_frozen_workers_lose_and_double_nothing(tmp_path, bootstrap):
    settings = {"partitions": 2, "idle_seconds": 2, "kafka_session_seconds": 6}
    async with Rig(tmp_path, bootstrap, **settings) as rig:
        figures = await runs.on_kafka(rig, Workload(4000, 100), None, Random(1), workers=2, faults=4)
    assert figures["faults"] == {"kill": 1, "terminate": 1, "freeze": 1, "model_outage": 1}
    assert (broken(figures), figures["memories"]) == ({}, 140)
    assert figures["calls paid twice"] <= 4 * 2 * 16


async def test_a_killed_embedded_host_loses_and_doubles_nothing(tmp_path):
    async with Rig(tmp_path, latency_seconds=0.05) as rig:
        figures = await runs.embedded(rig, Workload(4000, 100), Random(1), kills=3)
        assert broken(await audit(rig.runtime, Workload(4020, 100)))["turns lost"] == 20
    assert (broken(figures), figures["memories"], figures["faults"]) == ({}, 140, {"kill": 3})
