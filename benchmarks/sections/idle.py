"""The share of a core that a worker on Kafka uses while no turn arrives."""

import asyncio
import contextlib
import time

from benchmarks import workers
from benchmarks.processes import cpu_seconds
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer

PARTITIONS = (6, 48)
IDLE_SECONDS = 20
"""A multiple of the periods of a worker's checks, but for the metadata that it asks for every 30 seconds."""


async def percent_of_core(worker):
    before, began = cpu_seconds(worker.pid), time.monotonic()
    await asyncio.sleep(IDLE_SECONDS)
    workers.check(worker)
    return 100 * (cpu_seconds(worker.pid) - before) / (time.monotonic() - began)


async def measure(bench):
    """The workers idle at the same time, each on its own topics."""
    versions = [workers.THIS_TREE, workers.RELEASE] if bench.release else [workers.THIS_TREE]
    runs = {(version, count): bench.on_kafka(count) for version in versions for count in PARTITIONS}
    with ModelServer(record=False) as server, contextlib.ExitStack() as stack:
        running = {
            run: stack.enter_context(workers.started(bench, server, settings, run[0]))
            for run, settings in runs.items()
        }
        async with bench.kafka_log() as log:
            await asyncio.gather(*(workers.settled(running[run], log, runs[run]) for run in runs))
        await asyncio.sleep(workers.SETTLE_SECONDS)
        used = dict(zip(runs, await asyncio.gather(*map(percent_of_core, running.values())), strict=True))
    rows = [
        {"Idle worker": version, **{f"{n} partitions, % of a core": used[version, n] for n in PARTITIONS}}
        for version in versions
    ]
    targets = [
        Target(f"An idle worker with {n} partitions, % of a core", used[workers.THIS_TREE, n], 2)
        for n in PARTITIONS
    ]
    return Result(rows, targets)
