"""`afterword --help` against importing the main dependencies."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.results import Result, Target
from tests.support.cli import COMMAND

REPEATS = 3
IMPORTS = "import aiokafka, faust, openai, prometheus_client, qdrant_client"


def seconds(command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(bench):
    commands = {"afterword --help": [*COMMAND, "--help"], IMPORTS: [sys.executable, "-c", IMPORTS]}
    ours, theirs = times = [
        median(seconds(each) for _ in range(bench.size(REPEATS))) for each in commands.values()
    ]
    return Result(
        [{"Command": f"`{name}`", "Seconds": each} for name, each in zip(commands, times, strict=True)],
        [Target("`--help` against importing the dependencies", ours / theirs, 1 / 3)],
    )
