"""Deletion leaves no residue, and nothing brings it back."""

import pytest
from typer.testing import CliRunner

from afterword import Scope
from afterword.errors import Misconfigured
from afterword_service.app.housekeeping import housekeeping
from afterword_service.cli.main import app
from afterword_service.erasure.kept_copies import kept_until
from tests.api.rig import ANA, files_with, serving
from tests.support.events import event, session, turn, write_events
from tests.support.model_server import Hold, default_script
from tests.support.stack import scripted

MARKER = "quillfern"


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model, model_concurrency=1, model_max_calls=1) as started:
        yield started


async def residue(api):
    return await files_with(MARKER, api.runtime.data_dir)


def seen(requests):
    return any(MARKER in str(request.body) for request in requests)


async def test_a_forget_and_a_correction_survive_a_replay_and_saying_it_anew_stores_it(api):
    await api.stack.feed(session("I have a physio for my knee.", "I play oboe."))
    physio, oboe = await api.client.memories(ANA)
    await api.client.forget(ANA, physio.id)
    await api.client.correct(ANA, oboe.id, "Plays bassoon")
    await api.stack.feed(turn("I keep bees."), event("close", session_id="s1"))
    await api.replay_from_the_start()
    assert await api.stack.texts() == ["Plays bassoon", "Keeps bees"]
    await api.stack.feed(session("I have a physio for my knee.", id="s2"))
    assert physio.text in await api.stack.texts()


async def test_an_erasure_reaches_calls_in_flight_and_queued_and_open_windows(api, model):
    hold = Hold()
    model.script = lambda request: default_script(request, hold=hold)
    await api.stack.publish(
        session(f"I keep {MARKER}s.", id="in flight"),
        session(f"I like {MARKER}s.", id="queued"),
        session(f"I play {MARKER}.", id="open", closed=False),
    )
    await api.stack.until(hold.reached.is_set)
    await api.stack.until_status(lambda status: (status.open_turns, status.waiting) == (1, 2))
    assert await residue(api) and seen(model.requests)

    assert (await api.client.erase(ANA)).complete
    assert await residue(api) == []
    calls = len(model.requests)
    hold.release()
    await api.stack.feed(turn("I keep bees.", session_id="open"), event("close", session_id="open"))
    assert await api.stack.texts(all=True) == ["Keeps bees"]
    assert await residue(api) == [] and not seen(model.requests[calls:])
    status = await api.stack.status()
    assert (status.waiting, status.open_turns, status.dead_letters) == (0, 0, 0)
    assert status.turns + status.skipped == 4


async def test_an_erasure_reaches_every_status_and_generation_and_outlives_a_replay(api, model):
    model.script = lambda request: "no JSON" if "locker" in request.text else default_script(request)
    await api.stack.feed(
        session(f"I live in {MARKER}.", f"Always say {MARKER}.", at="2026-01-05", name=f"{MARKER} Ana"),
        session(f"I moved to New {MARKER}.", id="s2", at="2026-03-02", name=f"{MARKER} Ana"),
        session("I keep bees.", user_id="u2"),
        session("I keep wasps.", tenant_id="globex"),
        event("remember", content=f"My cat is called {MARKER}."),
    )
    await api.replay_from_the_start()
    await api.stack.feed(session(f"My locker word is {MARKER}. " + "And so on. " * 400, id="dead"))
    memories = (await api.client.export(ANA)).memories
    assert {each.status for each in memories} == {"current", "superseded", "pending"}
    await api.client.correct(ANA, memories[-1].id, f"My dog is called {MARKER}.")
    assert MARKER in str(await api.stack.records("dead_letters"))
    before = await api.stack.status()

    receipt = await api.client.erase(ANA)
    assert (receipt.complete, receipt.memories) == (True, len(memories) + 1)
    assert [each.place for each in receipt.remains] == ["the model provider"]
    assert await residue(api) == []
    assert (await api.stack.status()).turns == before.turns

    calls = len(model.requests)
    await api.replay_from_the_start()
    assert await api.stack.texts(all=True) == []
    assert await residue(api) == [] and not seen(model.requests[calls:])
    assert await api.stack.texts("u2") + await api.stack.texts("u1", "globex") == [
        "Keeps bees",
        "Keeps wasps",
    ]


async def test_an_erase_event_is_scrubbed_and_what_follows_it_stays(api):
    async with housekeeping(api.runtime):
        await api.stack.feed(session(f"I keep {MARKER}s."))
        await api.stack.feed(event("erase"), session("I keep bees.", id="s2"))
        await api.stack.until((api.runtime.data_dir / "afterword.scrubbed.json").exists)
        assert await residue(api) == []
        await api.stack.feed(session(f"I like {MARKER}s.", user_id="u2"), event("erase", user_id="u2"))
    assert await residue(api) == []
    await api.replay_from_the_start()
    assert await api.stack.texts(all=True) == ["Keeps bees"]


async def test_an_erase_event_over_http_covers_the_turns_before_it_in_its_list(api):
    events = [*session(f"I keep {MARKER}s."), event("erase"), *session("I keep bees.", id="s2")]
    assert (await api.client.publish(events, wait=True)).applied
    assert await residue(api) == [] and await api.stack.texts(all=True) == ["Keeps bees"]


async def test_a_tenants_erasure_takes_all_its_users_and_no_others(api):
    await api.stack.feed(
        *(session(f"I keep {MARKER}s.", user_id=user) for user in ("u1", "u2")),
        session(f"I play {MARKER}.", user_id="u3", closed=False),
        session("I keep bees.", tenant_id="acme2"),
    )
    receipt = await api.client.erase_tenant("acme")
    assert (receipt.complete, receipt.user_id, receipt.memories) == (True, None, 2)
    assert await residue(api) == []
    assert [each.text for each in await api.client.memories(Scope("acme2", "u1"))] == ["Keeps bees"]


async def test_erase_alone_cleans_input_that_no_stage_has_read(cli, model, tmp_path_factory):
    cli.settings |= scripted(model)
    events = [*session(f"I keep {MARKER}s."), event("remember", content=f"I like {MARKER}s.")]
    path = write_events(tmp_path_factory.mktemp("input") / "a.jsonl", events)
    cli.run("publish", path)
    assert await files_with(MARKER, cli.folder)
    assert cli.json("erase", "--tenant", "acme", "--user", "u1", "--yes")["complete"]
    assert await files_with(MARKER, cli.folder) == []
    async with serving(cli.folder, model) as api:
        await api.stack.feed()
        status = await api.stack.status()
    assert (status.skipped_by_reason, status.dead_letters, status.store_writes) == ({"erased": 1}, 0, 0)


def test_a_topic_with_no_bound_gets_no_date():
    timed = {"cleanup.policy": "delete", "segment.ms": "1000"}
    assert kept_until(timed | {"retention.ms": "2000"}, 0).timestamp() == 3
    assert kept_until(timed | {"retention.ms": "-1"}, 0) is None
    assert (
        kept_until(timed | {"cleanup.policy": "compact", "max.compaction.lag.ms": str(2**63 - 1)}, 0) is None
    )


async def test_erased_turns_that_are_sent_again_reach_no_file(api):
    said = session(f"I keep {MARKER}s.", at="2026-03-02")
    await api.stack.feed(said)
    assert (await api.client.publish([event("erase")], wait=True)).applied
    await api.stack.feed(said)
    assert await residue(api) == []


@pytest.mark.parametrize(
    ("arguments", "failing", "code", "said"),
    [
        (
            ["erase", "--user", "u1", "--yes"],
            "afterword_service.erasure.erase.scrub",
            1,
            "the erasure is in the log",
        ),
        (["erase-tenant", "--yes"], "afterword_service.erasure.erase.scrub", 1, "the erasure is in the log"),
        (
            ["erase", "--user", "u1", "--yes"],
            "afterword_service.erasure.erase._count",
            2,
            "afterword: bad store",
        ),
        (
            ["remember", "I keep bees.", "--user", "u1"],
            "afterword_service.memories.control.commands_passed",
            1,
            "the command was sent",
        ),
    ],
)
def test_a_store_that_fails_exits_as_a_misuse_only_if_nothing_was_sent(
    tmp_path, monkeypatch, model, arguments, failing, code, said
):
    async def refuse(*_):
        raise Misconfigured("bad store")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AFTERWORD_EMBEDDING_URL", model.url)
    monkeypatch.setenv("AFTERWORD_EMBEDDING_MODEL", "hashed")
    monkeypatch.setattr("afterword_service.app.process.configure_logs", lambda _: None)
    remember = ["remember", "I play oboe.", "--tenant", "acme", "--user", "u1"]
    assert CliRunner().invoke(app, remember).exit_code == 0
    monkeypatch.setattr(failing, refuse)
    result = CliRunner().invoke(app, [*arguments, "--tenant", "acme"])
    assert result.exit_code == code
    assert said in result.stderr and "bad store" in result.output
