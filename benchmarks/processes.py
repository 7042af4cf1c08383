"""Starting the measured processes, and reading what they use from /proc."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import ROOT, SOURCES

REQUIREMENTS = ROOT / "benchmarks" / "peers" / "requirements.txt"

_TELEMETRY_OFF = {"MEM0_TELEMETRY": "False", "LANGSMITH_TRACING": "false", "HF_HUB_OFFLINE": "1"}


def install_peers(folder):
    """The Python of the peers' environment, which is made if it is missing."""
    python, uv = folder / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", python, REQUIREMENTS], check=True)
    return python


def peer_version(package):
    return dict(line.split("==") for line in REQUIREMENTS.read_text().splitlines()[1:])[package]


def cpu_seconds(pid, with_children=False):
    """Of all threads. It can still be read once the process has ended, until it is waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if with_children else ()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def memory_bytes(pid, field="RssAnon"):
    """`RssAnon` is resident now, without mapped files. `VmHWM` is the peak of all that was resident."""
    rows = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(rows[field].split()[0]) * 1024


class Subject:
    """A module run in `folder`, which is also its home. It inherits no setting, key or proxy."""

    def __init__(self, python, module, folder, *arguments):
        self._log = folder / f"{module}.log"
        env = {"PYTHONPATH": SOURCES, "HOME": str(folder), **_TELEMETRY_OFF}
        env["OPENBLAS_NUM_THREADS"] = "1"  # As the `afterword` command sets for itself.
        with self._log.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            command = [python, "-m", f"benchmarks.{module}", *map(str, arguments)]
            self._process = subprocess.Popen(command, cwd=folder, env=env, **pipes)
        self.pid = self._process.pid

    def ask(self, **arguments):
        """For a module that runs `meter.serve`."""
        print(json.dumps(arguments, default=str), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise self._failure()
        return json.loads(answer)

    def check(self):
        """Raises if it has failed. One that ended well is left unreaped, for `cpu_seconds`."""
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended and ended.si_status:
            raise self._failure()

    def _failure(self):
        return RuntimeError(f"{self._log.stem} failed:\n{self._log.read_text()[-3000:]}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
