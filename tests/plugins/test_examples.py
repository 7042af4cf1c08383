"""The examples, run from a folder of their own as a user would run them."""

import json
import shutil

import pytest

from tests.support.cli import ROOT
from tests.support.events import session, write_events
from tests.support.stack import running

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "plugins"


@pytest.fixture
def cli(cli, monkeypatch):
    shutil.copytree(EXAMPLES, cli.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("PYTHONSAFEPATH", "1")  # As for the installed command, the folder is not on the path.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return cli


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_extractor_and_the_embedder_serve_a_memory_and_a_new_version_is_replayed(cli):
    chat = session("We are on the Gold plan.", "A: I am on the Free plan myself.", tenant_id="shop")
    status = cli.json("ingest", write_events(cli.folder / "chat.jsonl", chat))
    [found] = cli.json("search", "gold plan", "--tenant", "shop", "--user", "u1")
    assert (found["text"], status["refused_by_reason"]) == ("We are on the Gold plan", {"assistant_only": 1})
    assert cli.json("replay", "--dry-run")["reused"] == 1

    rewrite(cli.folder / "my_extractor.py", 'version = "1"', 'version = "2"')
    rewrite(cli.folder / "my_extractor.py", 'attribute="plan"', 'attribute="tier"')
    rewrite(cli.folder / "my_embedder.py", "trigrams-1", "trigrams-2")
    assert "afterword replay" in cli.run("doctor", code=1).stdout
    cli.run("replay", "--promote")
    [found] = cli.json("search", "gold plan", "--tenant", "shop", "--user", "u1")
    assert (found["attribute"], found["value"]) == ("tier", "Gold")


def test_a_prompt_file_is_one_tenants_and_its_content_counts_in_a_replay(cli, model):
    cli.settings |= {"model": "scripted", "openai_base_url": model.url}
    chats = session("I prefer aisle seats.", tenant_id="travel"), session("I keep bees.")
    cli.run("ingest", write_events(cli.folder / "chats.jsonl", *chats))
    prompted = {each.turns[0].content: "home airport" in each.instructions for each in model.requests}
    assert prompted == {"I prefer aisle seats.": True, "I keep bees.": False}
    assert cli.texts(tenant="travel") == ["Prefers aisle seats"]
    rewrite(cli.folder / "travel_prompt.txt", "home airport", "home station")
    estimate = cli.json("replay", "--dry-run")
    assert (estimate["reused"], estimate["model_calls"]) == (1, 1)


async def test_a_decoders_events_are_checked_bound_and_redacted_like_any(tmp_path, kafka, monkeypatch):
    from confluent_kafka import Producer

    monkeypatch.setenv("AFTERWORD_CONFIG", str(EXAMPLES / "afterword.toml"))
    topic, secret = f"{kafka['topic_prefix']}-chat", "ghp_" + "a1B2c3" * 6
    producer = Producer({"bootstrap.servers": kafka["kafka_bootstrap"]})
    plugins = {"extractor": "my_extractor:PlanExtractor", "embedder": "my_embedder:TrigramEmbedder"}
    inputs = {topic: {"tenant": "shop", "decoder": "my_decoder:LineDecoder"}}
    async with running(tmp_path, **kafka, **plugins, inputs=inputs) as stack:
        for line in (
            "no fields",
            "u1|s1|wizard|Hello",
            f"u1|s1|user|I am on the Gold plan. My key is {secret}",
        ):
            producer.produce(topic, line)
        assert producer.flush(30) == 0
        await stack.until_status(lambda status: status.turns == 1 and status.rejected == 2)
        await stack.feed(session(tenant_id="shop"))
        assert await stack.texts(tenant="shop") == ["I am on the Gold plan"]
        assert secret not in json.dumps(await stack.records("log"))
        assert {each["reason"] for each in await stack.records("dead_letters")} == {
            "plugin_failed",
            "unknown_role",
        }


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("afterword.toml", "my_extractor:", "absent:", "No module named 'absent'"),
        ("afterword.toml", ":TrigramEmbedder", ":Absent", "has no attribute 'Absent'"),
        ("afterword.toml", "my_decoder:", "my_decoder.", "must be named as module:factory"),
        ("afterword.toml", "travel_prompt.txt", "absent.txt", "the prompt file absent.txt: No such file"),
        ("my_extractor.py", 'version = "1"', "def __init__(self): raise KeyError('URL')", "KeyError: 'URL'"),
        ("my_extractor.py", "async def", "def", "`async def extract(self, window, policy, consent)`"),
        ("my_decoder.py", 'version = "1"', "version = 1", "a `version` that is a string"),
        ("my_embedder.py", "vector(text.lower())", "text", "one finite vector per text"),
    ],
)
def test_a_bad_plugin_gives_one_line_at_the_start_and_in_doctor(cli, file, old, new, cause):
    rewrite(cli.folder / file, old, new)
    [line] = cli.run("worker", code=2).stderr.splitlines()
    assert cause in line
    done = cli.run("doctor", "--json", code=2 if "prompt" in cause else 1)
    assert (done.stdout + done.stderr).count(cause) == 1
