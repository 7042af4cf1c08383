"""How close one worker, running all stages on Kafka, comes to the rate that a slow model allows."""

import time

from benchmarks import workloads
from benchmarks.results import Result, Target, stalls
from tests.support.model_server import ModelServer, default_script

WINDOWS = 3000
LATENCY_SECONDS = 2
IN_FLIGHT = 200
PARTITIONS = 6


def measure(bench):
    asked_at = []

    def slow_model(request):
        if request.purpose == "extract":
            asked_at.append(time.monotonic())
        return default_script(request, delay_seconds=LATENCY_SECONDS)

    events = workloads.traffic(workloads.with_facts(bench.dialogues, bench.size(WINDOWS)))
    with ModelServer(slow_model, record=False) as server, bench.afterword() as afterword:
        figures = afterword.ask(
            events=workloads.write(bench.folder() / "events.jsonl", events),
            folder=bench.folder(),
            url=server.url,
            watched=True,
            model_concurrency=IN_FLIGHT,
            **bench.on_kafka(PARTITIONS),
        )
    windows = figures["windows"]
    rate = windows / (asked_at[-1] + LATENCY_SECONDS - asked_at[0])
    row = {
        "Windows": windows,
        "Windows a second": rate,
        "CPU ms per window": 1000 * figures["cpu_seconds"] / windows,
        "Turns per window": figures["turns"] / windows,
        "Memories per window": figures["memories"] / windows,
        "Windows per embedding call": windows / server.calls["embed"],
    }
    share = rate / (IN_FLIGHT / LATENCY_SECONDS)
    return Result(
        [row | stalls(figures["loop_delays"])],
        [Target("Extraction rate, as a share of the ceiling", share, 0.9, at_least=True)],
    )
