"""The CPU of a window in a worker with all four stages on Kafka, under steady traffic, beside an earlier release's."""

import asyncio
import contextlib
import itertools
import time
from datetime import timedelta
from random import Random

from afterword_sinks.qdrant.catalog import server_catalog
from afterword_streams.log.barrier import settled
from afterword_streams.log.topics import Topics
from benchmarks import workers, workloads
from benchmarks.counting import agreeing
from benchmarks.processes import cpu_seconds
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer, claims_reply, simple_claims

USERS, MEMORIES_PER_USER = 300, 30
ROUNDS, SESSIONS = 3, 400
TURNS_PER_SECOND = 500
USERS_PER_OPEN_SESSION = 4
SENDS_PER_SECOND = 50
PARTITIONS = 6
LATENCY_SECONDS = 0.5
IN_FLIGHT = 200
ADDED = 'afterword_memory_operations_total{operation="add"}'
COST = "CPU ms per session"
_OPENING = "By the way: "
_VERBS = "keep", "play", "like", "own", "speak"


def last_facts(request):
    """Only a session's last turn gives claims."""
    if request.purpose == "arbiter":
        return agreeing(request, delay_seconds=LATENCY_SECONDS)
    last = [turn for turn in request.turns if turn.content.startswith(_OPENING)]
    return claims_reply(*simple_claims(last), delay_seconds=LATENCY_SECONDS)


def facts(random, count):
    said = (f"I {random.choice(_VERBS)} {workloads.made_up_words(random, 2)}." for _ in range(count))
    return "user", _OPENING + " ".join(said)


def returning(dialogues, users, first):
    """The events of these sessions, which the users have in turn. Many go on at once, but no two of one user."""
    gap = users / USERS_PER_OPEN_SESSION * len(dialogues) / sum(map(len, dialogues))
    placed = []
    for session, dialogue in enumerate(dialogues, first):
        start = workloads.START + timedelta(days=session // users)
        for at, event in enumerate(workloads.traffic([dialogue], first=session)):
            own = {"user_id": f"user-{session % users:08}", "timestamp": start + timedelta(seconds=at)}
            placed.append((session + at * gap, event | own))
    return [event for _, event in sorted(placed, key=lambda each: each[0])]


async def send_steadily(log, topics, events):
    started, remaining = time.monotonic(), iter(events)
    for sent in itertools.count(1):
        if not (some := list(itertools.islice(remaining, TURNS_PER_SECOND // SENDS_PER_SECOND))):
            return
        await workloads.produce(log, topics.turns, some, PARTITIONS)
        await asyncio.sleep(max(0, started + sent / SENDS_PER_SECOND - time.monotonic()))


async def so_far(log, topics, worker):
    """The worker's CPU seconds, windows and memories, once all that was sent is in its store."""
    settling = asyncio.create_task(settled(log, topics))
    await workers.wait(worker, settling.done)
    settling.result()
    seconds, metrics = cpu_seconds(worker.pid), await asyncio.to_thread(worker.metrics)
    return seconds, workers.total(metrics, "afterword_windows_total"), workers.total(metrics, ADDED)


def row(version, store, sessions, rounds):
    seconds, windows, memories = map(sum, zip(*rounds, strict=True))
    figures = {COST: 1000 * seconds / sessions, "Windows": int(windows), "Memories added": int(memories)}
    return {"Worker": version, "Store": store} | figures


async def run(bench, versions, store="embedded", **store_settings):
    """The versions take turns with the same traffic. Side by side, the slower would fall behind and work in bulk."""
    random, users, sessions = Random(0), bench.size(USERS), bench.size(SESSIONS)
    earlier = returning([[facts(random, MEMORIES_PER_USER)] for _ in range(users)], users, 0)
    dialogues = [[*each, facts(random, 1)] for each in workloads.repeated(bench.dialogues, ROUNDS * sessions)]
    async with contextlib.AsyncExitStack() as stack:
        log, running = await stack.enter_async_context(bench.kafka_log()), {}
        server = stack.enter_context(ModelServer(last_facts, record=False))
        for version in versions:
            settings = bench.on_kafka(PARTITIONS) | store_settings | {"model_concurrency": IN_FLIGHT}
            topics = Topics(settings["topic_prefix"])
            if store_settings:
                stack.push_async_callback(drop_collection, bench.qdrant, topics.prefix)
            running[topics] = stack.enter_context(workers.started(bench, server, settings, version))
            await workers.settled(running[topics], log, settings)
            await workloads.produce(log, topics.turns, earlier, PARTITIONS)
        await asyncio.gather(*(so_far(log, *each) for each in running.items()))
        used = {topics: [] for topics in running}
        for first, (topics, worker) in itertools.product(range(0, len(dialogues), sessions), running.items()):
            before = await so_far(log, topics, worker)
            await send_steadily(
                log, topics, returning(dialogues[first : first + sessions], users, users + first)
            )
            after = await so_far(log, topics, worker)
            used[topics].append([end - start for start, end in zip(before, after, strict=True)])
    return [
        row(each, store, len(dialogues), rounds) for each, rounds in zip(versions, used.values(), strict=True)
    ]


async def drop_collection(url, prefix):
    async with server_catalog(url, None, prefix) as catalog:
        await catalog.drop(1)


async def measure(bench):
    versions = workers.THIS_TREE, workers.RELEASE
    ours, released = rows = await run(bench, versions)
    if bench.qdrant:
        rows += await run(bench, versions, "server, REST", qdrant_url=bench.qdrant)
    if port := bench.qdrant_grpc_port:
        rows += await run(bench, versions, "server, gRPC", qdrant_url=bench.qdrant, qdrant_grpc_port=port)
    what = "A window's CPU on Kafka, steady, against the release"
    return Result(rows, [Target(what, ours[COST] / released[COST], 0.6)])
