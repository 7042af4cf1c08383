"""The CPU of `afterword ingest` on two chains of merges, in which each account is merged into the next."""

from benchmarks import workloads
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer

MERGES, WARM_UP_MERGES = 200, 5


def chain(merges):
    """The first id and the last each have a chat with one fact. A bystander has been erased."""
    first, last = (workloads.traffic([[("user", f"I keep {n} bees.")]], first=n) for n in (0, merges))
    ids = [workloads.turn(n, 0, "user", "")["user_id"] for n in range(merges + 1)]
    links = ({"type": "merge", "from_user_id": ids[n], "user_id": ids[n + 1]} for n in range(merges))
    erasure = {"type": "erase", "user_id": "bystander"}
    return [{"tenant_id": "bench"} | each for each in (erasure, *first, *links, *last)]


def measure(bench):
    def ingest(merges):
        path = workloads.write(bench.folder() / "events.jsonl", chain(merges))
        figures = afterword.ask(events=path, folder=bench.folder(), url=server.url)
        return {"Merges": merges, "CPU seconds": figures["cpu_seconds"]}

    with ModelServer(record=False) as server, bench.afterword() as afterword:
        _, short, long = map(ingest, (WARM_UP_MERGES, bench.size(MERGES), 10 * bench.size(MERGES)))
    ratio = long["CPU seconds"] / short["CPU seconds"]
    return Result([short, long], [Target("CPU for a chain of ten times the merges", ratio, 11)])
