"""How close one worker on Kafka comes to the rate that a slow model allows."""

import contextlib
import time

from benchmarks import workloads
from benchmarks.results import Result, Target, stalls
from benchmarks.workers import total
from tests.support.cli import Cli
from tests.support.model_server import ModelServer, default_script
from tests.support.stack import scripted
from tests.support.waiting import wait_for

WINDOWS = 3000
LATENCY_SECONDS = 2
IN_FLIGHT = 200
PARTITIONS = 6
LIMIT_SECONDS = 300


class SlowModel:
    def __init__(self):
        self.asked_at = []

    def __call__(self, request):
        if request.purpose == "extract":
            self.asked_at.append(time.monotonic())
        return default_script(request, delay_seconds=LATENCY_SECONDS)

    def row(self, stages, windows):
        seconds = self.asked_at[-1] + LATENCY_SECONDS - self.asked_at[0]
        return {"Stages in the worker": stages, "Windows": windows, "Windows a second": windows / seconds}


def all_stages(bench, events):
    model = SlowModel()
    with ModelServer(model, record=False) as server, bench.afterword() as afterword:
        figures = afterword.ask(
            events=events,
            folder=bench.folder(),
            url=server.url,
            watched=True,
            model_concurrency=IN_FLIGHT,
            **bench.on_kafka(PARTITIONS),
        )
    windows = figures["windows"]
    return {
        **model.row("all four", windows),
        "CPU ms per window": 1000 * figures["cpu_seconds"] / windows,
        "Turns per window": figures["turns"] / windows,
        "Memories per window": figures["memories"] / windows,
        "Windows per embedding call": windows / server.calls["embed"],
        **stalls(figures["loop_delays"]),
    }


def extractor_alone(bench, events, windows):
    """Another worker has sealed the windows beforehand."""
    model = SlowModel()
    with ModelServer(model, record=False) as server:
        settings = bench.on_kafka(PARTITIONS) | scripted(server) | {"model_concurrency": IN_FLIGHT}
        with contextlib.closing(Cli(bench.folder(), **settings)) as cli:
            front = cli.start("worker", "--stages", "intake,window").ready()
            cli.run("publish", events)
            wait_for(lambda: total(front.metrics(), "afterword_windows_total") >= windows, LIMIT_SECONDS)
            front.kill()
            cli.start("worker", "--stages", "extract")
            wait_for(lambda: len(model.asked_at) >= windows, LIMIT_SECONDS)
    return model.row("extract", windows)


def measure(bench):
    traffic = workloads.traffic(workloads.with_facts(bench.dialogues, bench.size(WINDOWS)))
    events = workloads.write(bench.folder() / "events.jsonl", traffic)
    together = all_stages(bench, events)
    rows = [extractor_alone(bench, events, together["Windows"]), together]
    targets = [
        Target(
            f"Extraction rate, as a share of the ceiling: {row['Stages in the worker']}",
            row["Windows a second"] / (IN_FLIGHT / LATENCY_SECONDS),
            0.9,
            at_least=True,
        )
        for row in rows
    ]
    return Result(rows, targets)
