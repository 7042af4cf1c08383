"""The `afterword` command, run as its own process."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.waiting import free_port, wait_for

ROOT = Path(__file__).parents[2]
SOURCES = os.pathsep.join(
    str(ROOT / each) for each in (".", "core", "extractors", "sinks", "streams", "service")
)
COMMAND = [sys.executable, "-c", "from afterword_service.cli.main import main; main()"]


def fetch(url):
    """The status and the text of a GET, or (0, "") if nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Running(subprocess.Popen):
    """A command in the background. A worker's probes are on `port`."""

    port: int
    log: Path

    def get(self, path):
        return fetch(f"http://127.0.0.1:{self.port}{path}")

    def ready(self, path="/readyz"):
        wait_for(lambda: self.poll() is not None or self.get(path)[0] == 200)
        assert self.poll() is None, self.log.read_text()
        return self

    def metrics(self):
        """Samples by name, with labels as they are printed."""
        lines = (line.rpartition(" ") for line in self.get("/metrics")[1].splitlines() if line[0] != "#")
        return {name: float(value) for name, _, value in lines}


class Cli:
    """Runs in `folder`. Settings are given by their lower-case names, here or for one command."""

    def __init__(self, folder, **settings):
        self.folder, self.settings = Path(folder), settings
        self._running = []

    def run(self, *arguments, code=0, input=None, **settings):
        options = {"capture_output": True, "text": not isinstance(input, bytes), "timeout": 200}
        done = subprocess.run(**self.command(arguments, settings), input=input, **options)
        assert done.returncode == code, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def memories(self, *flags, tenant="acme", user="u1", **options):
        return self.json("list", "--tenant", tenant, "--user", user, *flags, **options)

    def texts(self, *flags, **options):
        return [memory["text"] for memory in self.memories(*flags, **options)]

    def start(self, *arguments, port=None, **settings):
        port, log = port or free_port(), self.folder / f"process-{len(self._running)}.log"
        with log.open("wb") as file:
            command = self.command(arguments, {"metrics_port": port} | settings)
            process = Running(**command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        process.port, process.log = port, log
        self._running.append(process)
        return process

    def close(self):
        for process in self._running:
            process.kill()
            process.wait()

    def command(self, arguments, settings):
        """Keyword arguments for `subprocess`."""
        env = {
            name.upper() if name.startswith("openai_") else f"AFTERWORD_{name.upper()}": str(value)
            for name, value in (self.settings | settings).items()
        }
        env["PYTHONPATH"] = SOURCES
        return {"args": [*COMMAND, *map(str, arguments)], "cwd": self.folder, "env": os.environ | env}
