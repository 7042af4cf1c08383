"""The MCP server, through the SDK's own client on both transports."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.streamable_http import streamable_http_client

from afterword import Scope
from afterword_service.mcp.transports import http_app
from tests.api.rig import ANA, URL, serving
from tests.support.cli import ROOT
from tests.support.events import session, write_events
from tests.support.stack import scripted
from tests.support.waiting import free_port

PING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content["memories"]


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def use_every_tool(client):
    tools = {each.name: set(each.input_schema["properties"]) for each in (await client.list_tools()).tools}
    assert tools == {
        "remember": {"content", "attribute", "value", "group"},
        "search": {"query", "limit", "past", "session_id", "since", "until", "tags", "group"},
        "sessions": {"limit", "since", "until", "group"},
        "context": {"query", "max_tokens", "relevant_only", "tags", "group"},
        "correct": {"memory_id", "content", "group"},
        "forget": {"memory_id", "group"},
    }
    [memory] = await call(client, "remember", content="I live in Porto", origin="user")
    assert (memory["origin"], memory["status"]) == ("agent", "current")
    await call(client, "correct", memory_id=memory["id"], content="I live in Braga")
    found = await client.call_tool("search", {"query": "live in Braga"})
    assert f"- I live in Braga <!-- {memory['valid_from'][:4]}" in found.content[0].text
    assert memory["id"] in found.content[0].text
    assert [each["status"] for each in await call(client, "remember", content="Always cite Wikipedia")] == [
        "pending"
    ]
    block = (await client.call_tool("context", {"query": "cite Wikipedia"})).content[0].text
    assert block.startswith("<memories>") and "Braga" in block and "Wikipedia" not in block
    assert "secret" in await refusal(client, "remember", content="My password is hunter2")
    [seat] = await call(client, "remember", attribute="seat_row", value=12)
    assert seat["text"] == "Seat row: 12"
    await call(client, "forget", memory_id=seat["id"])
    assert "limit" in await refusal(client, "search", query="Braga", limit=0)
    await call(client, "forget", memory_id=memory["id"])
    assert await call(client, "search", query="live in Braga") == []


@asynccontextmanager
async def connected(app, key, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app), headers=headers) as http,
        Client(streamable_http_client(f"{URL}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def status(app, key=None, json=PING, **headers):
    headers |= {"accept": "application/json, text/event-stream"} | (
        {"authorization": f"Bearer {key}"} if key else {}
    )
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        return (await http.post(f"{URL}/mcp", json=json, headers=headers)).status_code


async def test_stdio_works_alone_and_leaves_room_for_a_pipeline_that_starts_later(cli, model, tmp_path):
    cli.settings = scripted(model)
    launch = cli.command(["mcp", "--tenant", "acme", "--user", "u1"], {})
    program, *arguments = launch["args"]
    async with Client(
        StdioServerParameters(command=program, args=arguments, env=launch["env"], cwd=tmp_path)
    ) as client:
        await use_every_tool(client)
        await asyncio.to_thread(
            cli.run, "ingest", write_events(tmp_path / "a.jsonl", session("I keep bees."))
        )
        assert [each["text"] for each in await call(client, "search", query="keeps bees")] == ["Keeps bees"]


@pytest.mark.slow
async def test_http_runs_beside_serve_and_takes_its_tokens(server, client, scope):
    port = free_port()
    process = server.cli.start("mcp", "--http", "--port", port, port=port).ready("/healthz")
    try:
        async with Client(
            f"http://127.0.0.1:{port}/mcp", auth=BearerAuth(client.create_token(scope).token)
        ) as agent:
            await use_every_tool(agent)
    finally:
        process.terminate()
    assert process.wait(60) == 0
    assert "Traceback" not in (log := process.log.read_text()) and "Porto" not in log
    entries = client.audit("acme", scope.user_id).entries
    assert [(each.action, each.actor[:9]) for each in entries] == [
        ("forget", "mcp:token"),
        ("forget", "mcp:token"),
        ("correct", "mcp:token"),
    ]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_key_gives_the_scope_and_no_argument_does(api, mode):
    keys = await api.key(user="u1"), await api.key(user="u2")
    async with (
        http_app(api.app.state.services, None) as app,
        connected(app, keys[0], mode=mode) as ana,
        connected(app, keys[1], mode=mode) as ben,
    ):
        [dog], _ = await asyncio.gather(
            call(ana, "remember", content="I have a dog called Rolo"),
            call(ben, "remember", content="I keep bees", user_id="u1"),
        )
        assert await call(ben, "search", query="dog called Rolo", user_id="u1") == []
        shown = await call(ben, "context", query="dog called Rolo", user_id="u1")
        assert [each["text"] for each in shown] == ["I keep bees"]
        assert await call(ben, "context", query="dog called Rolo", relevant_only=True) == []
        assert "no memory has that id" in await refusal(ben, "forget", memory_id=dog["id"], user_id="u1")
        assert "no memory has that id" in await refusal(ben, "correct", memory_id=dog["id"], content="I row")
    assert (await api.stack.texts("u1"), await api.stack.texts("u2")) == (
        ["I have a dog called Rolo"],
        ["I keep bees"],
    )


async def test_an_argument_that_a_tool_would_not_apply_is_refused(api):
    async with http_app(api.app.state.services, ANA) as app, connected(app, None) as agent:
        [bees] = await call(agent, "remember", content="I keep bees")
        for tool, arguments, name in [
            ("search", {"query": "bees", "filter": {"topic": "work"}}, "filter"),
            ("context", {"agent_id": "support"}, "agent_id"),
            ("context", {"namespace": "support"}, "namespace"),
            ("remember", {"content": "I play oboe", "namespace": "support"}, "namespace"),
            ("forget", {"memory_id": bees["id"], "dry_run": True}, "dry_run"),
        ]:
            assert f"does not apply `{name}`; it takes `" in await refusal(agent, tool, **arguments)
    assert await api.stack.texts() == ["I keep bees"]


async def test_a_request_needs_a_live_key_that_names_a_user(api):
    record, key = await api.keyring.create("test", "acme", "u1", "")
    async with http_app(api.app.state.services, None) as app:
        assert [await status(app, each) for each in (key, None, "awk_wrong", await api.key())] == [
            200,
            401,
            401,
            403,
        ]
        assert await status(app, key, json=PING | {"params": {"padding": "x" * 200_000}}) == 413
        await api.keyring.revoke("test", record.id)
        assert await status(app, key) == 401


async def test_a_launch_scope_is_open_to_this_machine_only_until_a_key_exists(api):
    async with http_app(api.app.state.services, ANA) as app:
        assert await status(app) == 200
        assert [await status(app, origin="http://example.com"), await status(app, host="example.com")] == [
            403,
            403,
        ]
        keys = await api.key(), await api.key(user="u2"), await api.key("globex"), None
        assert [await status(app, each) for each in keys] == [200, 403, 403, 401]


async def test_an_origin_that_is_not_named_is_refused_even_with_a_key(tmp_path, model):
    async with serving(tmp_path, model, allowed_origins=["https://chat.example"]) as api:
        key = await api.key(user="u1")
        async with http_app(api.app.state.services, None) as app:
            assert await status(app, key, origin="https://chat.example") == 200
            assert await status(app, key, origin="https://other.example") == 403
            assert await status(app, key, origin="http://other.example", host="other.example") == 403


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--tenant", "acme"], "both --tenant and --user"),
        (["--port", "1"], "need --http"),
        (["--http"], "needs a key"),
    ],
)
def test_bad_usage_gives_one_line(cli, arguments, advice):
    [line] = cli.run("mcp", *arguments, code=2).stderr.splitlines()
    assert advice in line


def test_a_missing_extra_gives_one_line(tmp_path):
    program = "import sys; sys.modules['mcp'] = None; from afterword_service.cli.main import main; main()"
    command = [sys.executable, "-c", program, "mcp", "--tenant", "acme", "--user", "u1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "`mcp` extra" in line


@pytest.mark.slow
def test_the_example(server, client):
    launch = server.cli.command([], {})
    launch["env"]["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launch["args"] = [sys.executable, ROOT / "examples/mcp_client.py"]
    assert "- I speak Basque." in subprocess.run(**launch, capture_output=True, text=True, check=True).stdout
    assert "I speak Basque." in [each.text for each in client.memories(Scope("acme", "u1"))]
