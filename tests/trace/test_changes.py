"""A trace after an edit, a delete or a merge."""

import pytest

from afterword import Scope
from tests.pipeline.scripts import answering
from tests.support.events import delete, edit, event, session
from tests.support.stack import running, scripted
from tests.trace.rig import fates, shown, states, trace
from tests.trace.test_trace import CLAIMS


async def test_a_deleted_turn_shows_nothing_even_before_the_store_is_told(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", "I play oboe."))
    for stages in (["intake"], ["intake", "window", "extract", "consolidate"]):
        async with running(tmp_path, stages, **scripted(model)) as stack:
            await (stack.publish if stages == ["intake"] else stack.feed)(delete("t1"))
            await stack.until(lambda: stack.records("amendments"))
            found = await trace(stack)
            assert await stack.texts() == ["Plays oboe"]
        assert states(found) == [("t1", "deleted", None), ("t2", "extracted", None)]
        assert fates(found) == {"t1": [], "t2": [("added", None)]} and "bees" not in shown(found)


async def test_an_edited_turn_shows_what_became_of_its_latest_text(stack):
    await stack.feed(session("I play oboe.", "A: Which pets?", "I keep bees.", "I like tea."))
    await stack.feed(edit("t4", "I like coffee."), edit("t2", "A: Which animals?"))
    found = await trace(stack)
    assert states(found) == [(f"t{n}", "extracted", None) for n in range(1, 5)]
    assert [[claim.text for claim in each.claims] for each in found.turns] == [
        ["Plays oboe"],
        [],
        ["Keeps bees"],
        ["Likes coffee"],
    ]
    triggers = {each.id: each.trigger for each in found.windows}
    assert [[triggers[id] for id in each.window_ids] for each in found.turns] == [["edit"]] * 4
    assert "Edited" in found.turns[3].explanation and " tea" not in shown(found)


async def test_an_edit_that_names_no_namespace_is_traced_in_that_of_its_turn(stack):
    support = Scope("acme", "u1", "support")
    await stack.feed(session("I like tea.", closed=False, memory_namespace="support"))
    await stack.feed(edit("t1", "I like coffee."))
    assert states(await trace(stack, scope=support)) == [("t1", "open", None)]
    await stack.feed(event("close", session_id="s1"))
    assert (await trace(stack, scope=support)).turns[0].claims[0].text == "Likes coffee"
    assert (await trace(stack)).turns == []


@pytest.mark.parametrize("late", [False, True], ids=["moved", "passed on"])
async def test_after_a_merge_either_id_gives_the_same_trace(stack, model, late):
    model.script = answering(CLAIMS, unsaid=["Owns a yacht"])
    guest = session("I keep bees.", "We did Lisbon last spring.", "My sister has a boat.", user_id="guest")
    steps = [guest, event("merge", from_user_id="guest")]
    for each in [session("I keep bees.", id="own", at="2026-01-05"), *(steps[::-1] if late else steps)]:
        await stack.feed(each)
    await stack.feed()
    found, ids = await trace(stack), {each.text: each.id for each in await stack.memories()}
    assert fates(found) == {
        "t1": [("merged", None)],
        "t2": [("added", None)],
        "t3": [("refused", "ungrounded")],
    }
    assert [each.claims[0].memory.id for each in found.turns[:2]] == [
        ids["Keeps bees"],
        ids[CLAIMS["We did Lisbon last spring."]["text"]],
    ]
    assert found.windows[0].call.model_calls == 1
    assert (await trace(stack, scope=Scope("acme", "guest"))).turns == found.turns
    await stack.command(event("erase"))
    assert (await trace(stack, scope=Scope("acme", "guest"))).turns == []


async def test_an_open_edit_is_not_traced_in_the_default_namespace(stack):
    support = Scope("acme", "u1", "support")
    await stack.feed(session("I like tea.", "I keep bees.", closed=False, memory_namespace="support"))
    await stack.feed(edit("t1", "I like coffee."), edit("t2", "I keep goats.", memory=False))
    assert states(await trace(stack, scope=support)) == [("t1", "open", None), ("t2", "skipped", "opted_out")]
    assert (await trace(stack)).turns == []
    await stack.feed(edit("t1", "I like figs.", memory_namespace="default"))
    assert states(await trace(stack)) == [("t1", "open", None)]


@pytest.mark.parametrize("role", ["", "A: "], ids=["user", "assistant"])
async def test_a_turn_that_opted_out_has_one_line_through_its_edits(stack, role):
    await stack.feed(session(f"{role}I keep bees.", memory=False))
    for change, state in [
        (edit("t1", f"{role}I keep hens.", memory=False), ("skipped", "opted_out")),
        (edit("t1", f"{role}I keep goats."), ("skipped", "opted_out")),
        (edit("t1", f"{role}I keep ducks.", memory=False), ("skipped", "opted_out")),
        (delete("t1"), ("deleted", None)),
    ]:
        await stack.feed(change, event("flush", session_id="s1"))
        assert states(await trace(stack)) == [("t1", *state)]


async def test_a_skipped_turn_that_is_deleted_shows_as_deleted(stack):
    await stack.feed(session("I keep bees.", "A: Noted.", memory=False))
    await stack.feed(delete("t2", role="assistant"))
    assert states(await trace(stack)) == [("t1", "skipped", "opted_out"), ("t2", "deleted", None)]


@pytest.mark.parametrize("namespace", ["", "support"])
@pytest.mark.parametrize("closed", [True, False])
async def test_an_edit_under_the_account_is_one_line_with_its_guests_turn(stack, namespace, closed):
    await stack.feed(session("I like tea.", user_id="guest", closed=closed, memory_namespace=namespace))
    await stack.feed(event("merge", from_user_id="guest"))
    await stack.feed(edit("t1", "I like coffee."))
    await stack.feed(event("close", session_id="s1"))
    await stack.feed()
    found = await trace(stack, scope=Scope("acme", "u1", namespace))
    assert states(found) == [("t1", "extracted", None)], shown(found)
    assert [each.text for each in found.turns[0].claims] == ["Likes coffee"], shown(found)
    assert not namespace or (await trace(stack)).turns == []


async def test_an_edit_that_overtook_its_turn_is_one_line(stack):
    await stack.feed(edit("t1", "I like coffee."), event("flush", session_id="s1"))
    await stack.feed(session("I like tea.", memory_namespace="support"))
    assert fates(await trace(stack, scope=Scope("acme", "u1", "support"))) == {"t1": [("added", None)]}
    assert (await trace(stack)).turns == []


async def test_an_edit_that_overtook_a_merge_is_one_line(stack):
    await stack.feed(session("I like tea.", user_id="guest"))
    await stack.feed(edit("t1", "I like coffee."), event("flush", session_id="s1"))
    await stack.feed(event("merge", from_user_id="guest"))
    await stack.feed()
    [turn] = (await trace(stack)).turns
    assert [each.text for each in turn.claims] == ["Likes coffee"]
