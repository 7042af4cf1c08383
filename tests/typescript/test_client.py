"""The TypeScript client's linter, compiler and tests, against a real `afterword serve`."""

import asyncio
import json
import os
import shutil
import subprocess

import pytest

from afterword import Client, Scope
from afterword_service.api.app import application
from tests.api.conftest import server
from tests.support.cli import ROOT
from tests.support.events import session
from tests.support.stack import running, scripted
from tests.support.streaming import streamed
from tests.support.waiting import PATIENCE_SECONDS, wait_for

__all__ = ["server"]

PACKAGE = ROOT / "clients" / "typescript"


def run(*command, cwd=PACKAGE, input=None, **variables):
    done = subprocess.run(
        command, cwd=cwd, input=input, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def installed(require):
    require([] if shutil.which("npm") else ["npm"])
    run("npm", "ci", "--prefer-offline", "--no-audit", "--ignore-scripts")


@pytest.fixture(scope="module")
def built(installed, server):
    """The variables that name the server."""
    run("npm", "run", "build")
    return {"AFTERWORD_URL": server.url, "AFTERWORD_KEY": server.key}


def test_the_types_are_those_of_the_apis_description(tmp_path):
    run("node", "scripts/generate.js", tmp_path / "new.ts", input=json.dumps(application().openapi()))
    fresh = (tmp_path / "new.ts").read_text() == (PACKAGE / "src" / "generated.ts").read_text()
    assert fresh, "the API has changed: run `npm run generate` in clients/typescript"


@pytest.mark.slow
def test_it_lints_and_its_lock_file_has_no_download_addresses():
    run("npm", "run", "lint")
    assert '"resolved"' not in (PACKAGE / "package-lock.json").read_text()


@pytest.mark.slow
def test_its_own_tests_pass(built):
    assert "# pass 0" not in run("npm", "test", **built)


@pytest.mark.slow
def test_the_example_streams_and_remembers(built, server, model):
    model.script = lambda _: streamed("No", "ted.")
    chat = built | {"CHAT_MODEL": "scripted", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
    assert run("node", "build/examples/chat.js", input="I keep axolotls.\n", **chat) == "Noted.\n"
    with Client(server.url, server.key) as client:
        user = Scope("acme", "u1")
        [memory] = wait_for(lambda: [each for each in client.memories(user) if "axolotls" in each.text])
        run("node", "build/examples/chat.js", input="Do I keep axolotls?\n", **chat)
        assert "Keeps axolotls" in model.requests[-1].text
        client.forget(user, memory.id)


@pytest.mark.slow
async def test_kafkajs_reads_change_events_with_its_defaults(built, tmp_path, model, kafka):
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", "I play chess."))
    variables = os.environ | {f"AFTERWORD_{name.upper()}": str(value) for name, value in kafka.items()}
    command = "node", PACKAGE / "build" / "examples" / "changes.js"
    reader = await asyncio.create_subprocess_exec(*command, env=variables, stdout=subprocess.PIPE)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            line = await anext(each async for each in reader.stdout if each.startswith(b"Memory"))
    finally:
        reader.kill()
        await reader.wait()
    assert line == b'Memory updated: {"change":"added","user_id":"u1","session_id":"s1"}\n'


@pytest.mark.slow
def test_the_packed_client_installs_and_runs_outside_the_checkout(built, tmp_path):
    run("npm", "pack", "--pack-destination", tmp_path)
    (tmp_path / "package.json").write_text("{}")
    run("npm", "install", "--offline", "--no-audit", *tmp_path.glob("*.tgz"), cwd=tmp_path)
    (tmp_path / "app.mts").write_text(f"""
        import {{ Client }} from "afterword-client";
        const client = new Client({{ url: "{built["AFTERWORD_URL"]}", key: "{built["AFTERWORD_KEY"]}" }});
        console.log((await client.me()).tenant_id?.toUpperCase());
    """)
    run(
        PACKAGE / "node_modules" / ".bin" / "tsc", "--strict", "--module", "nodenext", "app.mts", cwd=tmp_path
    )
    assert run("node", "app.mjs", cwd=tmp_path) == "ACME\n"
