"""The embedded mode, through the command line."""

import json
import os
import pty
import subprocess

import pytest

from afterword_service.cli.demo import EXAMPLE
from tests.support.events import session, turn, write_events
from tests.support.stack import scripted
from tests.support.waiting import free_port, wait_for


def test_the_demo_merges_a_repeat_supersedes_a_home_and_hides_both_from_another_tenant(cli):
    kept, own, other = cli.run("demo").stdout.split("All that tenant acme")[1].split("Tenant ")
    assert "peanuts.\n  current fact, since 2026-01-12, 2 sources" in kept
    assert "Paris.\n  superseded fact, 2026-01-12 to 2026-03-02" in kept
    assert "Berlin" in own
    assert other.endswith("No memories.\n")
    assert not (cli.folder / ".afterword").exists()


@pytest.mark.slow
def test_with_nothing_configured_a_file_becomes_memories_and_a_stray_key_sends_nothing(cli, model):
    cli.settings = {"openai_api_key": "stray", "openai_base_url": model.url}
    summary = cli.run("ingest", EXAMPLE).stdout
    assert "3 (3 close)" in summary
    assert "1 merged, 1 superseded" in summary
    [found] = cli.json("search", "home city", "--tenant", "acme", "--user", "u1", "--limit", "1")
    assert "Berlin" in found["text"] and found["score"] > 0
    assert found["sources"][0] | {"quote": ""} == {
        "session_id": "march",
        "turn_id": "t3",
        "quote": "",
        "timestamp": "2026-03-02T08:02:00Z",
        "tags": {},
        "zone_minutes": 60,
        "version": "",
    }
    assert not model.requests


@pytest.mark.slow
def test_letters_that_the_locale_lacks_are_printed_as_escapes(cli, model, monkeypatch):
    cli.settings = scripted(model)
    cli.run("ingest", "-", "--tenant", "acme", "--user", "u1", input="role,content\nuser,I live in Málaga.\n")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"M\xe1laga" in cli.run("list", "--tenant", "acme", "--user", "u1").stdout


@pytest.mark.slow
def test_ingesting_a_file_again_makes_no_model_call_and_no_store_write(cli, model):
    cli.settings = scripted(model)
    path = write_events(cli.folder / "a.jsonl", turn("I keep bees."), turn("yes"), turn("yes"))
    first, second = cli.json("ingest", path), cli.json("ingest", path)
    assert [first[name] for name in ("turns", "windows", "model_calls", "store_writes")] == [3, 1, 1, 1]
    assert [second[name] for name in ("skipped", "windows", "model_calls", "store_writes")] == [3, 0, 0, 0]
    assert model.calls["extract"] == 1


def test_bad_lines_are_named_and_the_rest_is_kept(cli, model):
    cli.settings = scripted(model)
    bad = ["{not json", turn("I keep goats.", user_id=None), turn("x" * 500_001)]
    path = write_events(cli.folder / "a.jsonl", bad, turn("I keep bees."))
    done = cli.run("ingest", path, "--json", code=1)
    assert json.loads(done.stdout)["rejected"] == 3
    assert [line.split(": ")[1].rpartition("/")[2] for line in done.stderr.splitlines()[:3]] == [
        "a.jsonl:1",
        "a.jsonl:2",
        "a.jsonl:3",
    ]
    assert "goats" not in done.stderr
    assert cli.json("status")["rejected"] == 3
    assert cli.texts() == ["Keeps bees"]


@pytest.mark.slow
def test_a_model_that_stays_down_ends_the_run_and_the_next_run_carries_on(cli, model):
    cli.settings = scripted(model) | {"give_up_seconds": 0.5}
    path = write_events(cli.folder / "a.jsonl", session("I keep bees."))
    done = cli.run("ingest", path, code=1, openai_base_url=f"http://127.0.0.1:{free_port()}/v1")
    assert "gave up" in done.stderr
    cli.run("ingest", path)
    assert cli.texts() == ["Keeps bees"]


def test_other_commands_work_beside_a_worker_on_the_same_folder(cli, model):
    cli.settings = scripted(model)
    worker = cli.start("worker").ready()
    cli.run("publish", write_events(cli.folder / "a.jsonl", session("I keep bees.")))
    wait_for(cli.texts)
    assert cli.json("ingest", write_events(cli.folder / "b.jsonl", session("I play oboe.", id="s2")))["turns"]
    assert cli.texts() == ["Keeps bees", "Plays oboe"]
    assert worker.metrics()["afterword_store_writes_total"] == 2
    worker.terminate()
    assert worker.wait() == 0


@pytest.mark.slow
def test_another_embedder_stops_the_start_with_both_names(cli, model):
    cli.settings = scripted(model)
    path = write_events(cli.folder / "a.jsonl", session("I keep bees."))
    cli.run("ingest", path)
    [line] = cli.run("ingest", path, code=2, embedding_model="other").stderr.splitlines()
    assert "remote:hashed" in line and "remote:other" in line


def test_a_terminal_gets_a_progress_bar(cli, model):
    path = write_events(cli.folder / "a.jsonl", session("I keep bees."))
    ours, theirs = pty.openpty()
    command = cli.command(["ingest", path], scripted(model))
    command["env"]["TERM"] = "xterm"
    with subprocess.Popen(**command, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:  # Linux ends a pty so.
            while True:
                shown += terminal.read(4096)
    assert b"Extracting" in shown


@pytest.mark.parametrize(
    ("arguments", "settings", "code", "cause"),
    [
        (["status"], {"idle_seconds": "soon"}, 2, "AFTERWORD_IDLE_SECONDS"),
        (["status"], {"model": "m"}, 2, "OPENAI_API_KEY"),
        (["status"], {"kafka_bootstrap": "127.0.0.1:port"}, 2, "AFTERWORD_KAFKA_BOOTSTRAP"),
        (["status"], {"kafka_bootstrap": "127.0.0.1:{port}"}, 1, "cannot reach Kafka"),
        (["list", "--tenant", "a", "--user", "b"], {"qdrant_url": "http://127.0.0.1:{port}"}, 1, "Qdrant"),
        (["ingest", "absent.jsonl"], {}, 2, "absent.jsonl"),
        (["worker", "--stages", "intake,sleep"], {}, 2, "--stages"),
    ],
)
def test_bad_settings_and_unreachable_services_give_one_line(cli, arguments, settings, code, cause):
    settings = {name: value.format(port=free_port()) for name, value in settings.items()}
    done = cli.run(*arguments, code=code, **settings)
    [line] = done.stderr.splitlines()
    assert cause in line and not done.stdout
