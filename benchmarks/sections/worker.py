"""Windows per CPU second of a worker with all four stages on Kafka, beside an earlier release's."""

import contextlib
from functools import partial

from afterword_sinks.qdrant.catalog import server_catalog
from afterword_streams.log.topics import Topics
from benchmarks import workers, workloads
from benchmarks.counting import agreeing
from benchmarks.processes import cpu_seconds
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer, claims_reply, simple_claims

SESSIONS = 1000
SERVER_SESSIONS = 300
WARM_UP_SESSIONS = 30
PARTITIONS = 6
LATENCY_SECONDS = 0.5
IN_FLIGHT = 200
ADDED = 'afterword_memory_operations_total{operation="add"}'
RATE = "Windows per CPU second"


def one_fact(request):
    """Only a session's last turn gives a claim, so the count of memories says when all is done."""
    if request.purpose == "arbiter":
        return agreeing(request, delay_seconds=LATENCY_SECONDS)
    last = [turn for turn in request.turns[-1:] if turn.content.startswith("I keep ")]
    return claims_reply(*simple_claims(last), delay_seconds=LATENCY_SECONDS)


async def work_off(worker, server, log, topics, events, sessions):
    """Returns the worker's CPU seconds and windows so far, once so many sessions have given their memory."""
    await workloads.produce(log, topics.turns, events, PARTITIONS)
    # Reading its metrics costs the worker CPU, so that begins only near the end.
    await workers.wait(worker, lambda: server.calls["extract"] >= sessions)
    metrics = await workers.counted(worker, ADDED, sessions)
    return cpu_seconds(worker.pid), workers.total(metrics, "afterword_windows_total")


async def run(bench, version, store, sessions, **store_settings):
    dialogues = workloads.with_facts(bench.dialogues, WARM_UP_SESSIONS + sessions)
    warm_up = workloads.traffic(dialogues[:WARM_UP_SESSIONS])
    measured = workloads.traffic(dialogues[WARM_UP_SESSIONS:], first=WARM_UP_SESSIONS)
    settings = bench.on_kafka(PARTITIONS) | store_settings | {"model_concurrency": IN_FLIGHT}
    topics = Topics(settings["topic_prefix"])
    async with contextlib.AsyncExitStack() as stack:
        if store_settings:
            stack.push_async_callback(drop_collection, bench.qdrant, topics.prefix)
        log = await stack.enter_async_context(bench.kafka_log())
        server = stack.enter_context(ModelServer(one_fact, record=False))
        worker = stack.enter_context(workers.started(bench, server, settings, version))
        await workers.settled(worker, log, settings)
        before = await work_off(worker, server, log, topics, warm_up, WARM_UP_SESSIONS)
        after = await work_off(worker, server, log, topics, measured, len(dialogues))
    seconds, windows = after[0] - before[0], after[1] - before[1]
    return {
        "Worker": version,
        "Store": store,
        RATE: windows / seconds,
        "CPU ms per window": 1000 * seconds / windows,
        "Windows": int(windows),
    }


async def drop_collection(url, prefix):
    async with server_catalog(url, None, prefix) as catalog:
        await catalog.drop(1)


async def measure(bench):
    versions = workers.THIS_TREE, workers.RELEASE
    ours, released = rows = [await run(bench, each, "embedded", bench.size(SESSIONS)) for each in versions]
    on_server = partial(
        run, bench, workers.THIS_TREE, sessions=bench.size(SERVER_SESSIONS), qdrant_url=bench.qdrant
    )
    if bench.qdrant:
        rows.append(await on_server("server, REST"))
    if bench.qdrant_grpc_port:
        rows.append(await on_server("server, gRPC", qdrant_grpc_port=bench.qdrant_grpc_port))
    what = "Windows per CPU second against the release, all four stages on Kafka"
    return Result(rows, [Target(what, ours[RATE] / released[RATE], 1.5, at_least=True)])
