"""A real `afterword serve`, with the blocking client and other commands beside it."""

import asyncio
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from afterword import Client, Scope
from tests.api.rig import files_with
from tests.support.cli import fetch
from tests.support.events import event, session
from tests.support.waiting import PATIENCE_SECONDS


def test_commands_work_beside_the_server_and_erase_leaves_no_text(server):
    scope, whose = Scope("acme", "cli"), ("--tenant", "acme", "--user", "cli")
    folder = server.cli.folder / ".afterword"
    with Client(server.url, server.key) as client:
        client.publish(session("I keep quillferns.", user_id="cli"), wait=True)
        client.add_turn(scope, "open", "user", "My locker word is quillfern")
        [memory] = client.memories(scope)
        corrected = server.cli.json("correct", memory.id, "Keeps red quillferns", *whose)
        assert corrected["applied"] and client.get(scope, memory.id).text == "Keeps red quillferns"
        assert asyncio.run(files_with("quillfern", folder))

        assert "nothing was erased" in server.cli.run("erase", *whose, input="", code=2).stderr
        assert "every file that Afterword keeps" in server.cli.run("erase", *whose, "--yes").stdout
        assert asyncio.run(files_with("quillfern", server.cli.folder)) == []
        assert client.export(scope).memories == []
        assert [each.actor[:4] for each in client.audit("acme", "cli").entries] == ["key:", "cli:", "cli:"]
        assert client.publish([event("remember", user_id="cli", content="I keep bees.")], wait=True).applied
        assert len(client.memories(scope)) == 1


def test_pages_and_entities_are_printed_beside_the_server(server):
    whose = ("--tenant", "acme", "--user", "paged")
    with Client(server.url, server.key) as client:
        client.publish(session("I have a sister called Ana.", user_id="paged"), wait=True)
        ana = client.pages(Scope("acme", "paged"))[-1]
    assert server.cli.run("pages", "My Sister", *whose).stdout == ana.markdown
    assert [(each["id"], each["title"]) for each in server.cli.json("entities", *whose)] == [(ana.id, "Ana")]


def test_headers_without_end_are_refused(server):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE_SECONDS) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"a" * 70_000)
        assert connection.recv(12) == b"HTTP/1.1 400"


@pytest.mark.slow
def test_the_api_keeps_to_its_description_under_generated_requests(server, tmp_path):
    key = server.cli.json("keys", "create", "--tenant", "fuzz")["key"]
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.tenant_id" = "fuzz"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases fuzzing --max-examples 6 --generation-deterministic --no-color"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        *options.split(),
    ]
    command += ["--header", f"Authorization: Bearer {key}", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-5000:] + done.stderr[-2000:]


def test_metrics_need_no_key_on_a_port_of_their_own(server):
    status, text = fetch(server.metrics_url)
    assert status == 200 and "afterword_turns_total" in text
    assert server.get("/metrics")[0] == 401
