"""CPU per turn of re-keying, collecting session windows and writing them out, on one Kafka topic."""

import asyncio
import contextlib
import math
from collections import defaultdict
from statistics import median

import msgspec

from afterword.times import DAY
from afterword_service.app.runtime import Runtime
from afterword_service.settings import Settings
from afterword_streams.log.protocol import Span, TopicSpec
from benchmarks import workloads
from benchmarks.processes import cpu_seconds, peer_version
from benchmarks.results import Result, Target
from tests.support.cli import Cli

SESSIONS = 6000
QUIX_SESSIONS = 600
BASE_SESSIONS = 20
REPEATS = 3
SESSIONS_PER_USER = 5


class _Window(msgspec.Struct):
    turns: list[msgspec.Raw]


async def written(log, topic, turns, check):
    """Wait until the windows on a topic hold all the turns. `check` raises if their writer has failed."""

    async def count():
        decode, found = msgspec.json.Decoder(_Window).decode, 0
        async with contextlib.aclosing(log.read(topic, 0, Span(0, 2**62))) as batches:
            async for batch in batches:
                found += sum(len(decode(record.value).turns) for record in batch.records)
                if found >= turns:
                    return

    counting = asyncio.create_task(count())
    while not (await asyncio.wait([counting], timeout=1))[0]:
        check()
    counting.result()


async def afterword(bench, runtime, settings, turns):
    with contextlib.closing(Cli(bench.folder(), **settings)) as cli:
        worker = cli.start("worker", "--stages", "intake,window")

        def check():
            if worker.poll() is not None:
                raise RuntimeError(worker.log.read_text())

        await written(await runtime.log(), runtime.topics.windows, turns, check)
        return cpu_seconds(worker.pid)


async def peer(name, bench, runtime, settings, turns):
    log, target = await runtime.log(), f"{settings['topic_prefix']}.{name}"
    await log.ensure([TopicSpec(target, 1, DAY)])
    with bench.peer(name, settings["kafka_bootstrap"], runtime.topics.turns, target) as subject:
        await written(log, target, turns, subject.check)
        return cpu_seconds(subject.pid)


async def work_off(bench, systems, sessions):
    """Fills a topic, and gives its turns and each system's CPU seconds from its start to its last window."""
    dialogues, settings = workloads.repeated(bench.dialogues, sessions), bench.on_kafka(partitions=1)
    turns, used = sum(map(len, dialogues)), {}
    async with Runtime(Settings(data_dir=bench.folder(), **settings)) as runtime:
        events = workloads.traffic(dialogues, SESSIONS_PER_USER)
        await workloads.produce(await runtime.log(), runtime.topics.turns, events)
        for name in systems:
            arguments = bench, runtime, settings, turns
            used[name] = await (afterword(*arguments) if name == "afterword" else peer(name, *arguments))
    return turns, used


async def per_turn(bench, systems, sessions, repeats):
    """Microseconds, by system and repeat. A run on a few sessions gives the start-up cost to subtract."""
    found = defaultdict(list)
    for _ in range(repeats):
        few, start_up = await work_off(bench, systems, BASE_SESSIONS)
        many, used = await work_off(bench, systems, BASE_SESSIONS + sessions)
        for name in systems:
            found[name].append(1e6 * (used[name] - start_up[name]) / (many - few))
    return {
        name: {
            "CPU µs per turn": median(each),
            "Least": min(each),
            "Most": max(each),
            "Turns run": many - few,
        }
        for name, each in found.items()
    }


async def measure(bench):
    found = await per_turn(bench, ["afterword", "bytewax"], bench.size(SESSIONS), bench.size(REPEATS))
    found |= await per_turn(bench, ["quix"], bench.size(QUIX_SESSIONS), 1)
    names = {
        "afterword": "Afterword",
        "bytewax": f"Bytewax {peer_version('bytewax')}",
        "quix": f"Quix Streams {peer_version('quixstreams')}",
    }
    ours, theirs = (found[name]["CPU µs per turn"] for name in ("afterword", "bytewax"))
    # In a small run, the start-up that is subtracted varies by more than the work takes. That meets no target.
    ratio = ours / theirs if min(ours, theirs) > 0 else math.nan
    return Result(
        [{"System": names[name]} | figures for name, figures in found.items()],
        [Target("Intake and windowing, CPU against Bytewax", ratio, 1)],
    )
