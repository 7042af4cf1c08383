"""Writes the files in `release/` by running the release itself.

    AFTERWORD_TEST_KAFKA=127.0.0.1:9092 python -m tests.compat.write

It needs the git history, a broker and GNU tar. The tests need only the files.
"""

import json
import lzma
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from tests.compat import story, topics
from tests.support.cli import ROOT, Cli
from tests.support.events import write_events
from tests.support.waiting import free_port, wait_for

RELEASE = "521e840"
FILES = Path(__file__).parent / "release"
SCOPE = "--tenant", "acme", "--user", "u1"

# These run inside the release, so they name its modules and not today's.
MAIN = "import importlib; importlib.import_module('.cli', 'service').main()"
SURFACE = """
import importlib, json, pathlib, runpy, sys
surface = runpy.run_path(sys.argv[1])
print(json.dumps({
    "commands": surface["commands"](importlib.import_module(".cli", "service").app),
    "routes": surface["routes"](json.load(sys.stdin)),
    "settings": surface["settings"](importlib.import_module(".settings", "service").Settings),
    "metrics": surface["metrics"](),
    "events": surface["events"](pathlib.Path.cwd()),
    "python": surface["python"](),
}))
"""


class ReleasedCli(Cli):
    def __init__(self, checkout, folder, **settings):
        folder.mkdir()
        super().__init__(folder, **story.SETTINGS, **settings)
        self.checkout = checkout

    def command(self, arguments, settings):
        command = super().command(arguments, settings)
        command["env"]["PYTHONPATH"] = str(self.checkout)
        return command | {"args": [sys.executable, "-c", MAIN, *map(str, arguments)]}


def play(cli):
    """Tells the story to a worker. Returns what the release then shows, and the key that it made."""
    worker = cli.start("worker").ready()
    cli.run(
        "publish", write_events(cli.folder / "history.jsonl", story.HISTORY, story.BAD_EVENT).name, code=1
    )
    wait_for(lambda: worker.metrics()["afterword_freshness_seconds_count"] == 5)
    ids = {memory["value"].lower(): memory["id"] for memory in cli.memories()}
    cli.run("forget", ids["jazz"], *SCOPE)
    cli.run("correct", ids["norvik"], "I work at Talo.", *SCOPE)
    cli.run("remember", "I am vegetarian.", *SCOPE)
    cli.run("erase", "--tenant", "acme", "--user", "gone", "--yes")
    key = cli.json("keys", "create", "--tenant", "acme", "--name", "backend")["key"]
    cli.run("publish", write_events(cli.folder / "open.jsonl", story.OPEN_WINDOW))
    wait_for(lambda: worker.metrics()["afterword_open_windows"] == 1)
    worker.terminate()
    assert worker.wait() == 0
    return {"reads": story.reads(cli), "status": cli.json("status"), "key": key}


def pack(cli, name):
    owner = "--owner=0", "--group=0", "--numeric-owner"
    tar = ["tar", "--sparse", "--hole-detection=raw", "--exclude=*.sock", *owner, "-cJf", FILES / name]
    subprocess.run([*tar, ".afterword"], cwd=cli.folder, check=True)


def describe(cli):
    port = free_port()
    served = cli.start("serve", "--port", port, port=port, metrics_port=0).ready()
    command = [sys.executable, "-c", SURFACE, Path(__file__).with_name("surface.py")]
    openapi = served.get("/openapi.json")[1]
    surface = json.loads(subprocess.check_output(command, input=openapi, text=True, cwd=cli.checkout))
    parts = (
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f"  {json.dumps(each)[1:-1]}" for each in _singly(owners))
        + "\n}"
        for part, owners in surface.items()
    )
    (FILES / "surface.json").write_text("{" + ",\n".join(parts) + "}\n")


def _singly(owners):
    return ({owner: facts} for owner, facts in sorted(owners.items()))


def write(work, bootstrap, started):
    checkout, prefix = work / "checkout", f"t{uuid4().hex[:12]}"
    checkout.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=checkout, check=True)
    started += [
        embedded := ReleasedCli(checkout, work / "embedded"),
        on_kafka := ReleasedCli(checkout, work / "kafka", kafka_bootstrap=bootstrap, topic_prefix=prefix),
        empty := ReleasedCli(checkout, work / "empty"),
    ]
    with ThreadPoolExecutor() as pool:
        described = pool.submit(describe, empty)
        for name, shown in zip(("embedded", "kafka"), pool.map(play, (embedded, on_kafka)), strict=True):
            (FILES / f"{name}.json").write_text(
                json.dumps(shown, indent=1).replace(prefix, story.PREFIX) + "\n"
            )
        described.result()
    pack(embedded, "embedded.tar.xz")
    dumped = json.dumps(topics.dump(bootstrap, prefix)).replace(prefix, story.PREFIX)
    (FILES / "topics.json.xz").write_bytes(lzma.compress(dumped.encode()))
    manifest = on_kafka.folder / ".afterword" / "store" / "manifest.json"
    manifest.write_text(manifest.read_text().replace(prefix, story.PREFIX))
    pack(on_kafka, "kafka.tar.xz")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        started = []
        try:
            write(Path(folder), os.environ["AFTERWORD_TEST_KAFKA"], started)
        finally:
            for each in started:
                each.close()
