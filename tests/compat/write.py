"""Writes the folder of one release's files, by running that release.

    mkdir checkout && git archive 2c071d9 | tar -x -C checkout
    AFTERWORD_TEST_KAFKA=127.0.0.1:9092 python -m tests.compat.write 2c071d9 checkout

It needs a broker and GNU tar. The tests need only the files.
"""

import json
import lzma
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx

from tests.compat import story, topics
from tests.support.cli import Cli
from tests.support.waiting import free_port, wait_for

HERE = Path(__file__).parent
MAIN = {story.FIRST: "service.cli", story.SECOND: "afterword_service.cli.main"}


class ReleasedCli(Cli):
    def __init__(self, release, checkout, folder, **settings):
        folder.mkdir()
        super().__init__(folder, **story.SETTINGS, **settings)
        self.release, self.checkout = release, checkout
        sources = [checkout / each for each in (".", "extractors", "sinks", "streams", "service")]
        path = sources if release == story.SECOND else sources[:1]
        self.env = {"PYTHONPATH": os.pathsep.join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1"}

    def command(self, arguments, settings):
        command = super().command(arguments, settings)
        command["env"] |= self.env
        main = f"from {MAIN[self.release]} import main; main()"
        return command | {"args": [sys.executable, "-c", main, *map(str, arguments)]}


class Telling:
    """A release's server, before it has keys. Every call is about the tenant acme, unless it names another."""

    def __init__(self, port):
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=200, trust_env=False)

    def call(self, method, path, body=None, **query):
        return self.http.request(
            method, path, json=body, params={"tenant_id": "acme"} | query
        ).raise_for_status()

    def publish(self, *events, wait=True):
        answer = self.http.post("/events", json=events, params={"wait": wait}).raise_for_status()
        assert answer.json()["applied"] or not wait

    def path_of(self, user, value):
        memories = self.call("GET", "/memories", user_id=user).json()["memories"]
        [found] = [each["id"] for each in memories if each["value"].lower() == value]
        return f"/memories/{found}"


def tell_both(server):
    server.publish(*story.HISTORY)
    server.call("DELETE", server.path_of("u1", "jazz"), user_id="u1")
    server.call("PATCH", server.path_of("u1", "norvik"), {"content": "I work at Talo."}, user_id="u1")
    server.call("POST", "/memories", {"content": "I am vegetarian."}, user_id="u1")


def tell_second(server):
    server.publish(*story.LATER_HISTORY)
    server.publish(*story.AMENDMENTS)
    server.call("DELETE", server.path_of("guest", "sushi"), user_id="guest")
    server.call("POST", "/merge", user_id="bo", from_user_id="guest")
    server.call("DELETE", "/memories", user_id="bo", namespace="sales")
    policy = {"never_store": ["politics"], "daily_tokens": 50_000, "paused": True}
    server.call("PATCH", "/policy", {"set": policy}, tenant_id="clinic")


def play(cli):
    """Tells the story. Returns what the release then shows, and the keys that it made."""
    port, second = free_port(), cli.release == story.SECOND
    running = [cli.start("worker").ready()] if "kafka_bootstrap" in cli.settings else []
    running.append(cli.start("serve", "--port", port, port=port, metrics_port=0).ready())
    server = Telling(port)
    tell_both(server)
    if second:
        tell_second(server)
    server.call("DELETE", "/memories", user_id="gone")
    cli.run("publish", "-", input=json.dumps(story.BAD_EVENT), code=1)
    if second:
        server.publish(*story.PAUSED, wait=False)
    server.publish(*story.OPEN_WINDOW, *story.LATER_OPEN_WINDOW * second)
    wait_for(lambda: running[0].metrics()["afterword_open_windows"] == 1 + second)
    exports = [
        server.call("GET", "/export", tenant_id=t, user_id=u).json() for t, u in story.SCOPES[cli.release]
    ]
    review = server.call("GET", "/review").json()["memories"]
    for process in running:
        process.terminate()
        assert process.wait() == 0
    shown = {"key": cli.json("keys", "create", "--tenant", "acme", "--name", "backend")["key"]}
    if second:
        revoked = cli.json("keys", "create", "--tenant", "acme")
        cli.run("keys", "revoke", revoked["id"])
        bound = cli.json("keys", "create", "--tenant", "acme", "--user", "bo", "--namespace", "support")
        operator = cli.json("keys", "create", "--operator")
        shown |= {"revoked key": revoked["key"], "bound key": bound["key"], "operator key": operator["key"]}
    reads = {
        "memories": [each["memories"] for each in exports],
        "review": review,
        "dead letters": cli.json("dead-letters", "list"),
        "keys": cli.json("keys", "list"),
        "audit": cli.json("audit", "--tenant", "acme"),
    }
    return {"reads": reads, "status": cli.json("status")} | shown


def pack(folder, archive, *names):
    options = "--sparse", "--hole-detection=raw", "--owner=0", "--group=0", "--numeric-owner"
    skipped = "--exclude=*.sock", "--exclude=__pycache__"
    subprocess.run(["tar", *options, *skipped, "-cJf", archive, *names], cwd=folder, check=True)


def write_portable(cli, files):
    """What a user carries from one deployment to another. The first release had only exports."""
    exports = (cli.run("export", "--tenant", t, "--user", u).stdout for t, u in story.SCOPES[cli.release])
    (cli.folder / "export.jsonl").write_text("".join(json.dumps(json.loads(each)) + "\n" for each in exports))
    names = ["export.jsonl"]
    if cli.release == story.SECOND:
        cli.run("backup", "afterword.backup")
        (cli.folder / "erasures.jsonl").write_text(cli.run("erasures", "export").stdout)
        names += "afterword.backup", "erasures.jsonl"
    pack(cli.folder, files / "portable.tar.xz", *names)


def write_names_and_client(cli, files):
    pack(cli.checkout, files / "client.tar.xz", "afterword")
    port = free_port()
    openapi = cli.start("serve", "--port", port, port=port, metrics_port=0).ready().get("/openapi.json")[1]
    command = [sys.executable, "-P", HERE / "names.py", cli.checkout]
    names = subprocess.check_output(command, input=openapi, text=True, env=os.environ | cli.env)
    (files / "names.json").write_text(names)


def write(release, checkout, work, bootstrap):
    files, prefix = HERE / release, f"t{uuid4().hex[:12]}"
    files.mkdir(exist_ok=True)
    embedded = ReleasedCli(release, checkout, work / "embedded")
    on_kafka = ReleasedCli(release, checkout, work / "kafka", kafka_bootstrap=bootstrap, topic_prefix=prefix)
    with closing(embedded), closing(on_kafka), ThreadPoolExecutor() as pool:
        for name, shown in zip(("kafka", "embedded"), pool.map(play, (on_kafka, embedded)), strict=True):
            (files / f"{name}.json").write_text(
                json.dumps(shown, indent=1).replace(prefix, story.PREFIX) + "\n"
            )
        pack(embedded.folder, files / "embedded.tar.xz", ".afterword")
        dumped = json.dumps(topics.dump(bootstrap, prefix)).replace(prefix, story.PREFIX)
        (files / "topics.json.xz").write_bytes(lzma.compress(dumped.encode()))
        manifest = on_kafka.folder / ".afterword" / "store" / "manifest.json"
        manifest.write_text(manifest.read_text().replace(prefix, story.PREFIX))
        pack(on_kafka.folder, files / "kafka.tar.xz", ".afterword")
        write_portable(embedded, files)
        if release == story.SECOND:
            write_names_and_client(embedded, files)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        write(sys.argv[1], Path(sys.argv[2]).resolve(), Path(folder), os.environ["AFTERWORD_TEST_KAFKA"])
