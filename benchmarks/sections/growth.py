"""CPU and memory of the embedded pipeline at one size and at ten times that."""

import sys

from benchmarks import workloads
from benchmarks.processes import Subject, cpu_seconds, memory_bytes
from benchmarks.results import Result, Target, stalls
from tests.support.model_server import ModelServer
from tests.support.waiting import wait_for

SESSIONS = 1000
WARM_UP_SESSIONS = 5
SESSIONS_PER_USER = 5
FLAT = 1.25
"""Ten times the turns may raise the peak by this factor and still count as flat."""


def ingest(bench, server, afterword, sessions):
    folder = bench.folder()
    events = workloads.traffic(workloads.with_facts(bench.dialogues, sessions), SESSIONS_PER_USER)
    path = workloads.write(bench.folder() / "events.jsonl", events)
    with Subject(sys.executable, "run_holder", bench.folder(), folder) as store:
        wait_for(lambda: store.check() or (folder / "store" / "holder.sock").exists())
        start_up = cpu_seconds(store.pid)
        figures = afterword.ask(events=path, folder=folder, url=server.url, watched=True)
        return {
            "Turns": figures["turns"],
            "Memories": figures["memories"],
            "CPU seconds": figures["cpu_seconds"] + cpu_seconds(store.pid) - start_up,
            "Pipeline's peak, MB": memory_bytes(afterword.pid, "VmHWM") / 1e6,
            "Store's peak, MB": memory_bytes(store.pid, "VmHWM") / 1e6,
        } | stalls(figures["loop_delays"])


def measure(bench):
    with ModelServer(record=False) as server, bench.afterword() as afterword:
        sizes = WARM_UP_SESSIONS, bench.size(SESSIONS), 10 * bench.size(SESSIONS)
        _, small, large = [ingest(bench, server, afterword, sessions) for sessions in sizes]

    def ratio(column):
        return large[column] / small[column]

    return Result(
        [small, large],
        [
            Target("CPU for ten times the turns", 10 * ratio("CPU seconds") / ratio("Turns"), 11),
            Target("Peak memory for ten times the turns", ratio("Pipeline's peak, MB"), FLAT),
        ],
    )
