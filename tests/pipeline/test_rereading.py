"""An extractor reads a window as a whole, so an edit or a delete can change what its other turns come to."""

import pytest

from afterword.records import Scope
from tests.api.rig import ANA, files_with, serving
from tests.merge.rig import forget
from tests.pipeline.scripts import answering, fact, sent, statuses
from tests.replay.test_replay import SOURCES, replay
from tests.support.events import delete, edit, event, session
from tests.support.model_server import claim, claims_reply, default_script
from tests.support.stack import running

AMENDMENTS = {
    "delete": delete,
    "edit": lambda turn_id: edit(turn_id, "Thanks."),
    "opt out": lambda turn_id: edit(turn_id, "Thanks.", memory=False),
}


@pytest.mark.parametrize("amend", AMENDMENTS.values(), ids=AMENDMENTS)
async def test_what_a_turn_had_replaced_within_its_window_holds_again(tmp_path, amend):
    chat = "I live in Paris.", *["A: I see.", "Good."] * 4, "I moved to Berlin."
    async with running(tmp_path) as stack:
        await stack.feed(session(*chat, at="2026-01-01"))
        assert await stack.texts(all=True) == ["I moved to Berlin."]
        await stack.feed(amend("t10"))
        assert await statuses(stack) == {"I live in Paris.": "current"}


async def test_what_another_turn_took_back_stays_so(tmp_path):
    chat = "I like jazz.", *["A: I see.", "Good."] * 2, "I live in Paris.", "Just kidding."
    async with running(tmp_path) as stack:
        await stack.feed(session(*chat))
        await stack.feed(delete("t1"))
        assert await stack.texts(all=True) == []


def resolving(request):
    """It understands "it" by the turn before, as a model does."""
    if request.purpose == "arbiter":
        return answering()(request)
    named = any("quillfern" in each.content for each in request.turns)
    found = [claim(each, "Takes pills for quillfern") for each in request.turns if "for it" in each.content]
    return claims_reply(*found) if named else default_script(request)


@pytest.mark.parametrize("where", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_deleted_words_leave_the_memories_of_other_turns(tmp_path, model, request, where):
    model.script = resolving
    async with serving(
        tmp_path, model, **(request.getfixturevalue("kafka") if where == "kafka" else {})
    ) as api:
        await api.stack.feed(session("I got quillfern.", "A: I am sorry.", "I take pills for it."))
        assert await api.stack.texts() == ["Takes pills for quillfern"]
        assert (await api.client.delete_turn(ANA, "s1", "t1", wait=True)).applied
        model.requests.clear()
        assert await api.stack.texts(all=True) == [] and await files_with("quillfern", tmp_path) == []
        for source in SOURCES if where == "embedded" else ():
            await replay(api.stack, source, promote=True)
            assert await api.stack.texts(all=True) == [], source
        assert "quillfern" not in sent(model)


async def test_a_turn_that_is_read_the_same_keeps_its_memory_and_its_verdicts(stack, model):
    claims = {"I drive a Ford.": fact("Drives a Ford"), "I drive a Kia.": fact("Drives a Kia")}
    model.script = answering(claims, {"Drives a Kia": "replaces"})
    await stack.feed(session("I drive a Ford.", id="old", at="2026-01-01"))
    await stack.feed(session("Hello.", "Hello again.", "I drive a Kia.", at="2026-02-01"))
    assert await statuses(stack) == {"Drives a Ford": "superseded", "Drives a Kia": "current"}
    before, calls = await stack.memories(all=True), model.calls.copy()
    for each in (delete("t1"), delete("t1"), edit("t2", "Hi.")):
        await stack.feed(each)
        assert await stack.memories(all=True) == before
    assert [model.calls[each] - calls[each] for each in ("extract", "arbiter")] == [2, 0]


async def test_a_forget_holds_when_its_turn_is_read_again_in_other_words(stack, model):
    aside = "I live in Leeds with my axolotls."
    model.script = answering(
        {"Axolotls!": fact("Keeps axolotls", "keeps", "axolotls"), aside: fact("In Leeds")}
    )
    await stack.feed(session("Hello.", "Axolotls!", aside))
    await forget(stack, "Keeps axolotls", "u1")
    model.script = answering(
        {"Axolotls!": fact("Is keen on axolotls", quote="Axolotls"), aside: fact("Lives in Leeds")}
    )
    await stack.feed(delete("t1"))
    found = [(each.text, each.sources[0].quote) for each in await stack.memories(all=True)]
    assert found == [("Lives in Leeds", "I live in Leeds …")]


async def test_an_answer_outlasts_a_replay_after_the_reply_to_it_was_regenerated(stack, model):
    model.script = answering({"Yes, that one.": fact("Owns a grey parrot")})
    await stack.feed(session("A: Is it the grey parrot?", "Yes, that one.", "A: How nice."))
    await stack.feed(edit("t3", "A: How lovely."))
    await replay(stack, "extractions", promote=True)
    assert await stack.texts() == ["Owns a grey parrot"]


@pytest.mark.parametrize("namespace", ["", "work"])
async def test_an_edit_that_overtook_its_turn_is_read_again_with_its_own_text(stack, model, namespace):
    labels = {"memory_namespace": namespace or None, "memory_tags": {"channel": "web"}}
    await stack.feed(edit("t2", "I live in Rome."), event("close", session_id="s1"))
    await stack.feed(session("I keep bees.", "I live in Paris.", **labels))
    await stack.feed(delete("t1"))
    entries = await (await stack.runtime.reader()).entries(Scope("acme", "u1", namespace))
    assert [(each.text, each.tags) for each in entries if each.text] == [
        ("Lives in Rome", (("channel", "web"),))
    ]
    assert "Paris" not in sent(model)
