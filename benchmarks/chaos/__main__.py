"""Strike a pipeline with faults, drain it, and check every turn and memory. Exits 1 if any is lost or doubled."""

import argparse
import asyncio
import contextlib
import json
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from afterword_service.app.process import configure_logs
from benchmarks.chaos import runs
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.workload import Workload, broken
from tests.support.kafka import Broker, Cluster

parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
parser.add_argument("run", choices=["kafka", "cluster", "embedded", "model-outage", "store-outage"])
parser.add_argument(
    "--qdrant",
    help="a Qdrant server on loopback, or several nodes' URLs joined by commas",
)
parser.add_argument(
    "--qdrant-pid", type=int, help="for `cluster`: the process of a node of yours, which is killed"
)
parser.add_argument("--turns", type=int, default=100_000)
parser.add_argument("--users", type=int, default=5000)
parser.add_argument("--padding", type=int, default=0, help="sentences added to each reply")
parser.add_argument("--partitions", type=int, default=4)
parser.add_argument("--workers", type=int, default=3)
parser.add_argument("--faults", type=int, default=21)
parser.add_argument("--outage-minutes", type=float, default=10)
parser.add_argument("--limit-minutes", type=float, default=40, help="the run is ended after this")
parser.add_argument("--seed", type=int, default=0)


async def main(options, folder, broker):
    workload, random = Workload(options.turns, options.users, options.padding), Random(options.seed)
    settings = {"partitions": options.partitions, "idle_seconds": 5, "kafka_session_seconds": 8}
    async with (
        asyncio.timeout(options.limit_minutes * 60),
        Rig(folder, broker and broker.bootstrap, options.qdrant, **settings) as rig,
    ):
        if options.run == "kafka":
            return await runs.on_kafka(rig, workload, broker, random, options.workers, options.faults)
        if options.run == "cluster":
            sizes = options.workers, options.faults
            return await runs.on_cluster(rig, workload, broker, random, *sizes, options.qdrant_pid)
        if options.run == "embedded":
            return await runs.embedded(rig, workload, random, options.faults)
        return await runs.long_outage(rig, workload, options.run.partition("-")[0], options.outage_minutes)


options = parser.parse_args()
if options.run == "store-outage" and not options.qdrant:
    parser.error("store-outage needs --qdrant")
if options.qdrant_pid is not None and not (options.qdrant_pid > 1 and "," in (options.qdrant or "")):
    parser.error("--qdrant-pid needs a process id, and --qdrant with several nodes")
configure_logs("error")
brokers = Cluster if options.run == "cluster" else Broker
with (
    TemporaryDirectory(prefix="afterword-chaos-") as name,
    contextlib.nullcontext() if options.run == "embedded" else brokers(name) as started,
):
    figures = asyncio.run(main(options, Path(name), started))
print("\n".join(f"{name}: {json.dumps(value)}" for name, value in figures.items()))
sys.exit(bool(broken(figures)))
