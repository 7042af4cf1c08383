"""A forget reaches the fact in other words, and one that nothing settles hides its likely targets."""

from dataclasses import replace

import pytest

from tests.merge.rig import forget, id_of
from tests.pipeline.scripts import fact, filtered, judging, statuses
from tests.support.events import event, session
from tests.support.model_server import Hold
from tests.support.stack import running, scripted
from tests.trace.rig import fates, replay_and_promote, trace

LUPUS, PILLS, BEES = "Has lupus", "Takes pills for an autoimmune disease", "Keeps bees"
ADVICE, ASK = "Advised shade during a flare", "Forget that I have lupus."
CLAIMS = {
    "I have lupus.": fact(LUPUS),
    "I take pills for an autoimmune disease.": fact(PILLS),
    "I advise shade during a flare.": fact(ADVICE, recap="reply"),
    ASK: fact("lupus", forgets=True),
    "Done.": fact("Asked to forget lupus", recap="chat"),
}
CHATS = [
    session("I have lupus.", "I keep bees.", id="a", at="2026-01-05"),
    session("I take pills for an autoimmune disease.", id="b", at="2026-01-06"),
    session("Any tips?", "A: I advise shade during a flare.", id="c", at="2026-01-07"),
]
MEANT = {(request, each): "same" for request in (LUPUS, "lupus") for each in (LUPUS, PILLS, ADVICE)}


@pytest.mark.parametrize("way", ["chat", "command"])
async def test_a_forget_reaches_other_words_and_recaps_and_holds_in_a_replay(stack, model, way):
    model.script = judging(CLAIMS, MEANT)
    await stack.feed(*CHATS)
    assert set(await stack.texts()) == {LUPUS, PILLS, BEES, ADVICE}
    await (stack.feed(session(ASK, "A: Done.")) if way == "chat" else forget(stack, LUPUS, "u1"))
    assert await stack.texts(all=True) == [BEES]
    await replay_and_promote(stack, "turns")
    assert await stack.texts(all=True) == [BEES]


async def test_a_forget_waits_for_an_earlier_chat_that_the_model_is_still_reading(stack, model):
    script, slow = judging(CLAIMS, MEANT), Hold()

    def slow_on_the_first_chat(request):
        reads_it = any("pills" in each.content for each in request.turns)
        return replace(script(request), hold=slow) if reads_it else script(request)

    model.script = slow_on_the_first_chat
    await stack.publish(CHATS[1])
    await stack.until(slow.reached.is_set)
    await stack.publish(session(ASK))
    await stack.until(lambda: model.calls["extract"] == 2)
    await stack.publish(session("I keep bees.", user_id="u2"))
    await stack.until(lambda: stack.texts("u2"))
    slow.release()
    await stack.feed()
    assert await stack.texts(all=True) == []


async def test_a_forget_reaches_a_chat_that_was_left_open_a_moment_ago(stack, model):
    model.script = judging(CLAIMS, MEANT)
    await stack.feed(session("I take pills for an autoimmune disease.", id="left", closed=False))
    await stack.feed(session(ASK))
    await stack.feed(event("close", session_id="left"))
    assert await stack.texts(all=True) == []


async def test_an_agents_rewording_outlives_the_forget_of_the_old_line(stack, model):
    fuller = "Has lupus, diagnosed in 2019"
    model.script = judging(CLAIMS, {(LUPUS, fuller): "same"})
    await stack.feed(CHATS[0])
    await stack.feed(event("remember", content=fuller, origin="agent"))
    await forget(stack, LUPUS, "u1")
    assert await stack.texts() == [BEES, fuller]


@pytest.mark.parametrize(("decision", "left"), [("approve", {LUPUS: "current"}), ("reject", {})])
async def test_a_request_that_a_filter_keeps_from_the_model_stays_open(tmp_path, model, decision, left):
    asked = "That lupus thing I mentioned should not be on file."
    model.script = filtered(judging(CLAIMS | {asked: fact("lupus", forgets=True)}))
    async with running(tmp_path, **scripted(model), model_max_calls=1) as stack:
        await stack.feed(CHATS[0])
        await stack.feed(session(asked))
        assert await statuses(stack) == {LUPUS: "pending", BEES: "current"}
        assert fates(await trace(stack)) == {"t1": [("forget_request", "open")]}
        assert (await stack.status()).operations["forget_open"] == 1
        await stack.feed(event(decision, memory_id=await id_of(stack, LUPUS, "u1")))
        assert await statuses(stack) == left | {BEES: "current"}


async def test_a_plain_request_removes_what_it_names_though_the_model_fails(tmp_path, model):
    model.script = filtered(judging(CLAIMS))
    async with running(tmp_path, **scripted(model), model_max_calls=1) as stack:
        await stack.feed(CHATS[0])
        await stack.feed(session(ASK))
        assert await statuses(stack) == {BEES: "current"}


@pytest.mark.parametrize("asked", ["Forget about my illness.", "Delete my medical information."])
async def test_with_no_model_a_topic_is_hidden_and_nothing_else(tmp_path, asked):
    async with running(tmp_path) as stack:
        await stack.feed(
            session("I have lupus.", "I take insulin.", "I live in Leeds.", "I keep bees.", id="a")
        )
        await stack.feed(session(asked))
        assert sorted((await statuses(stack)).values()) == ["current", "current", "pending", "pending"]
        assert not any(word in text for text in await stack.texts() for word in ("lupus", "insulin"))


async def test_a_forget_of_everything_covers_history_and_late_chats_and_nothing_said_since(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(
            session("I live in York.", "I moved to Leeds.", "I keep bees.", id="a", at="2026-01-05")
        )
        await stack.feed(session("Forget everything about me.", "I play the oboe.", at="2026-03-01"))
        await stack.feed(session("I have two cats.", id="late", at="2026-02-01"))
        [left] = await stack.texts(all=True)
        assert "oboe" in left


async def test_a_memory_outlives_the_forget_of_words_that_it_only_took_over(stack, model):
    old, new, ask = "Teaches in Puebla", "Was made head teacher", "Forget my town, Puebla."
    claims = {"I teach in Puebla.": fact(old), "I was made head teacher.": fact(new)}
    pairs = {(new, old): ("replaces", "in Puebla")}
    pairs |= {("Puebla", each): "same" for each in (old, f"{new} (in Puebla)")}
    model.script = judging(claims | {ask: fact("Puebla", forgets=True)}, pairs)
    for number, said in enumerate(claims, 1):
        await stack.feed(session(said, id=f"s{number}", at=f"2026-01-0{number}"))
    assert await stack.texts() == [f"{new} (in Puebla)"]
    await stack.feed(session(ask, id="s3"))
    assert await stack.texts(all=True) == [new]
