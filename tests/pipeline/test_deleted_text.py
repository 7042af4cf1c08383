"""Deleted and replaced text reaches no model afterwards, leaves the data folder, and nothing brings it back."""

import pytest

from afterword_service.app.runtime import Runtime
from afterword_service.operations.recovery import back_up, export_erasures, restore
from afterword_service.settings import Settings
from afterword_streams import dead_letters
from afterword_streams.intake.stage import Intake
from tests.api.rig import ANA, files_with, serving
from tests.pipeline.scripts import answering, fact
from tests.replay.test_replay import SOURCES, replay
from tests.support.events import delete, edit, event, session
from tests.support.model_server import Hold, default_script
from tests.support.stack import running, scripted

MARKER = "quillfern"
CHAT = session(f"I keep {MARKER}s.", f"I like {MARKER}s.", "I play oboe.", at="2026-01-05")
AMENDMENTS = [delete("t1"), edit("t2", "I like jazz.")]
LEFT = ["Likes jazz", "Plays oboe"]


def seen(requests):
    return any(MARKER in str(request.body) for request in requests)


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model, model_concurrency=1, model_max_calls=1) as started:
        yield started


async def test_a_delete_reaches_calls_in_flight_and_queued_and_open_windows(api, model):
    hold, places = Hold(), ("in flight", "queued", "open")
    model.script = lambda request: default_script(request, hold=hold)
    await api.stack.publish(
        *(
            session(f"I keep {MARKER}s.", f"I like {each} jazz.", id=each, closed=each != "open")
            for each in places
        )
    )
    await api.stack.until(hold.reached.is_set)
    await api.stack.until_status(lambda status: (status.open_turns, status.waiting) == (2, 4))
    await api.stack.command(*(delete("t1", session_id=each) for each in places))
    calls = len(model.requests)
    hold.release()
    await api.client.close_session(ANA, "open")
    assert (await api.client.delete_session(ANA, "another", wait=True)).applied
    assert sorted(await api.stack.texts(all=True)) == [f"Likes {each} jazz" for each in sorted(places)]
    assert not seen(model.requests[calls:]) and await files_with(MARKER, api.runtime.data_dir) == []
    status = await api.stack.status()
    assert (status.waiting, status.open_turns, status.turns + status.skipped) == (0, 0, 6)


async def test_the_arbiter_is_not_shown_a_deleted_turn_beside_a_doubtful_claim(tmp_path, model):
    model.script = answering({"Yes, I own that bird.": [fact("Owns a grey bird"), fact(f"Owns a {MARKER}")]})
    async with running(tmp_path, ["intake", "window", "extract"], **scripted(model)) as stack:
        await stack.publish(session(f"A: Is it the {MARKER} parrot?", "Yes, I own that bird."))
        await stack.until_status(lambda status: status.extracted == 2)
        assert MARKER in str(await stack.records("extractions"))
    async with running(tmp_path, ["intake"], **scripted(model)) as stack:
        await stack.publish(delete("t1"))
        await stack.until(lambda: stack.records("amendments"))
    calls = len(model.requests)
    async with running(tmp_path, ["consolidate"], **scripted(model)) as stack:
        await stack.until(stack.texts)
    assert "arbiter" in [each.purpose for each in model.requests[calls:]] and not seen(model.requests[calls:])


async def test_a_retried_dead_letter_and_a_resent_history_bring_nothing_back(api, model):
    model.script = lambda _: "no JSON"
    await api.stack.feed(CHAT)
    model.script = default_script
    await api.client.edit_turn(ANA, "s1", "t2", "user", "I like jazz.")
    assert (await api.client.delete_turn(ANA, "s1", "t1", wait=True)).applied
    calls, context = len(model.requests), await api.stack.pipeline.context(await api.stack.topics())
    letters = await dead_letters.open_letters(context)
    assert len(letters) == 1 and await dead_letters.retry(context, letters, Intake) == []
    await api.stack.feed(CHAT)
    assert await api.stack.texts(all=True) == LEFT and not seen(model.requests[calls:])
    assert await files_with(MARKER, api.runtime.data_dir) == []
    assert (await api.stack.status()).dead_lettered == 0
    await api.replay_from_the_start()
    assert await api.stack.texts(all=True) == LEFT


@pytest.mark.parametrize("where", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_edits_and_deletes_outlast_every_kind_of_replay(tmp_path, model, request, where):
    settings = request.getfixturevalue("kafka") if where == "kafka" else {}
    async with running(tmp_path, **scripted(model), **settings) as stack:
        await stack.feed(CHAT)
        await stack.feed(AMENDMENTS)
        before, calls = await stack.memories(all=True), len(model.requests)
        assert [each.text for each in before] == LEFT
        for source in SOURCES if where == "embedded" else SOURCES[:1]:
            await replay(stack, source, promote=True, fresh=source in SOURCES[:2])
            assert await stack.memories(all=True) == before, source
        assert not seen(model.requests[calls:])


@pytest.mark.parametrize("amended", ["before", "after"])
async def test_they_outlast_a_backup_made_before_or_after_them(tmp_path, model, amended):
    untimed, later = session(f"I speak {MARKER}.", id="untimed"), []
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(CHAT, untimed)
        await back_up(stack.runtime, tmp_path / "after")
        await stack.feed(delete("t1"), delete(session_id="untimed"))
        await back_up(stack.runtime, tmp_path / "before")
        if amended == "after":
            await export_erasures(stack.runtime, later.append, follow=False)
    folder = tmp_path / "restored"
    async with Runtime(Settings(data_dir=folder / ".afterword", **scripted(model))) as runtime:
        await restore(runtime, tmp_path / amended, later)
    async with running(folder, **scripted(model)) as stack:
        await stack.feed(edit("t2", "I like jazz."))
        calls = len(model.requests)
        await stack.feed(CHAT, untimed)
        memories = await stack.memories(all=True)
        assert [(each.text, each.valid_from.month) for each in memories] == [(each, 1) for each in LEFT]
        assert not seen(model.requests[calls:])


async def test_an_edit_keeps_the_time_of_a_turn_that_only_its_memory_still_knows(tmp_path, model):
    """As for a turn that was extracted before `turn-hashes` existed, and has left the other topics."""
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I live in Paris.", at="2026-01-05"))
        await stack.feed(session("I live in Lima.", id="s2", at="2026-02-05"))
        await back_up(stack.runtime, tmp_path / "backup")
    async with Runtime(Settings(data_dir=tmp_path / "new" / ".afterword", **scripted(model))) as runtime:
        await restore(runtime, tmp_path / "backup")
        await (await runtime.log()).delete([runtime.topics.turn_hashes], [])
    async with running(tmp_path / "new", **scripted(model)) as stack:
        await stack.command(event("remember", content="I like tea.", user_id="once the store is filled"))
        await stack.feed(edit("t1", "I live in Rome."), event("close", session_id="s1"))
        found = [(each.text, each.status) for each in await stack.memories(all=True)]
        assert found == [("Lives in Rome", "superseded"), ("Lives in Lima", "current")]
