"""The embedded store's disk for a memory, beside an earlier release's for the same memories."""

import subprocess
import sys

from benchmarks import workers
from benchmarks.processes import ROOT
from benchmarks.results import Result, Target
from benchmarks.sections.store import PER_USER, SMALL, disk_bytes

_FILL = """
import asyncio, sys
from pathlib import Path
from afterword_sinks.qdrant.catalog import embedded_catalog
from benchmarks.sections.store import PER_USER, Memories, RandomEmbedder

async def fill(folder, users):
    async with embedded_catalog(folder, "bench") as catalog:
        await Memories(await catalog.create(1, RandomEmbedder(), "bench"), folder).fill(users, PER_USER)

asyncio.run(fill(Path(sys.argv[1]), int(sys.argv[2])))
"""
"""Each tree fills a store with its own code."""
COST = "Bytes per memory"


def filled(bench, tree):
    """The write-ahead log is counted apart, since it does not grow with the store."""
    folder, users = bench.folder(), bench.size(SMALL // PER_USER)
    command = [sys.executable, "-c", _FILL, folder, str(users)]
    subprocess.run(command, cwd=folder, env={"PYTHONPATH": workers.sources(tree)}, check=True)
    log = sum(map(disk_bytes, folder.glob("store/shards/*/wal")))
    return {COST: (disk_bytes(folder) - log) / (users * PER_USER), "Write-ahead log, MB": log / 1e6}


def measure(bench):
    ours, released = filled(bench, ROOT), filled(bench, bench.release)
    return Result(
        [{"Store": workers.THIS_TREE} | ours, {"Store": workers.RELEASE} | released],
        [Target("Qdrant's disk for a memory, against the release", ours[COST] / released[COST], 0.6)],
    )
