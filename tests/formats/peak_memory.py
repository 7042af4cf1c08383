"""Prints the peak memory of `afterword publish` for a shuffled file and for one ten times its size.

python -m tests.formats.peak_memory [TURNS]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.cli import Cli
from tests.support.events import turn

STRIDE = 7919
"""A prime, so that stepping by it visits every turn, far from the last."""


def peak_mebibytes(turns):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "turns.jsonl")
        with path.open("w") as file:
            for n in (step * STRIDE % turns for step in range(turns)):
                whose = {"user_id": f"u{n // 100}", "session_id": f"s{n // 10}"}
                print(
                    json.dumps(turn(f"Turn {n}. " + "word " * 30, timestamp=1_760_000_000 + n, **whose)),
                    file=file,
                )
        with subprocess.Popen(**Cli(folder).command(["publish", path], {})) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peak = usage.ru_maxrss / 1024
        seconds = usage.ru_utime + usage.ru_stime
        print(
            f"{turns:,} turns, {path.stat().st_size / 2**20:.0f} MiB: {peak:.0f} MiB at peak, {seconds:.0f} CPU s"
        )
        return peak


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    small, large = peak_mebibytes(count), peak_mebibytes(10 * count)
    print(f"Ratio {large / small:.2f}")
