"""The memory that open sessions take in a worker on Kafka, and the time to recover them after a kill."""

import asyncio
import contextlib
import time

from afterword_service.app.runtime import Runtime
from afterword_service.settings import Settings
from benchmarks import workloads
from benchmarks.processes import memory_bytes
from benchmarks.results import Result, Target
from tests.support.cli import Cli

SESSIONS = 100_000
WARM_UP_SESSIONS = 10_000
"""Enough to fill the worker's fetch buffers, which are no cost of a session."""


def exchanges(dialogues, sessions, first_turn):
    return [
        workloads.turn(session, position, *dialogues[session % len(dialogues)][position])
        for session in sessions
        for position in (first_turn, first_turn + 1)
    ]


async def holding(worker, turns):
    while worker.metrics().get("afterword_open_turns", 0) < turns:
        if worker.poll() is not None:
            raise RuntimeError(worker.log.read_text())
        await asyncio.sleep(0.1)


async def measure(bench):
    dialogues, settings = [each for each in bench.dialogues if len(each) >= 4], bench.on_kafka(partitions=1)
    count, warm_up, turns = bench.size(SESSIONS), bench.size(WARM_UP_SESSIONS), 0

    async def send(events):
        """The worker's memory once it holds them, without their text."""
        nonlocal turns
        turns += len(events)
        await workloads.produce(await runtime.log(), runtime.topics.turns, events)
        await holding(worker, turns)
        return memory_bytes(worker.pid) - worker.metrics()["afterword_open_window_bytes"]

    async with Runtime(Settings(data_dir=bench.folder(), **settings)) as runtime:
        with contextlib.closing(Cli(bench.folder(), **settings)) as cli:
            worker = cli.start("worker", "--stages", "intake,window").ready()
            before = await send(exchanges(dialogues, range(count, count + warm_up), 0))
            opened = await send(exchanges(dialogues, range(count), 0))
            continued = await send(exchanges(dialogues, range(count), 2))
            worker.kill()
            killed_at = time.monotonic()
            worker = cli.start("worker", "--stages", "intake,window").ready()
            joined_at = time.monotonic()
            await holding(worker, turns)
            recovered_at = time.monotonic()
    row = {
        "Open sessions": count,
        "Bytes each, with two turns": (opened - before) / count,
        "Bytes per further turn": (continued - opened) / (2 * count),
        "Turns at the kill": turns,
        "Seconds to rejoin": joined_at - killed_at,
        "Seconds to read them again": recovered_at - joined_at,
    }
    return Result([row], [Target("Bytes per open session beyond its text", (opened - before) / count, 1000)])
