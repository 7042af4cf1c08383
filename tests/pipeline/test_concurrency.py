"""Work that overlaps within one scope."""

from tests.pipeline.scripts import answering, statuses
from tests.support.events import event, session
from tests.support.model_server import Hold, default_script


async def test_two_sessions_that_finish_together_give_one_memory(stack, model):
    hold = Hold()
    model.script = lambda request: default_script(request, hold=hold)
    await stack.publish(session("I speak Basque."), session("I speak Basque.", id="s2"))
    await stack.until(lambda: model.calls["extract"] == 2)
    hold.release()
    await stack.feed()
    [memory] = await stack.memories(all=True)
    assert {each.session_id for each in memory.sources} == {"s1", "s2"}


async def waiting_on_the_arbiter(stack, model, relation):
    """Returns the hold, and the stored memories: the one being judged, and another."""
    hold = Hold()
    model.script = answering(verdicts={"Prefers window seats": relation}, hold=hold)
    await stack.feed(session("I prefer aisle seats.", "I keep bees."))
    await stack.publish(session("I prefer window seats.", id="s2"))
    await stack.until(hold.reached.is_set)
    return hold, *await stack.memories()


async def test_a_slow_arbiter_holds_up_no_command_and_undoes_none(stack, model):
    hold, _, bees = await waiting_on_the_arbiter(stack, model, "replaces")
    await stack.command(event("remember", content="I have a son, Eli"), event("forget", memory_id=bees.id))
    await stack.publish(session("I play oboe.", user_id="u2"))
    await stack.until(lambda: stack.texts("u2"))
    assert await stack.texts() == ["Prefers aisle seats", "I have a son, Eli"]
    hold.release()
    await stack.feed()
    assert await statuses(stack) == {
        "Prefers aisle seats": "superseded",
        "Prefers window seats": "current",
        "I have a son, Eli": "current",
    }


async def test_a_verdict_on_a_memory_that_was_corrected_meanwhile_is_dropped(stack, model):
    hold, aisle, _ = await waiting_on_the_arbiter(stack, model, "replaces")
    await stack.command(event("correct", memory_id=aisle.id, content="I prefer aisle seats on night flights"))
    hold.release()
    await stack.feed()
    assert await stack.texts() == [
        "Keeps bees",
        "Prefers window seats",
        "I prefer aisle seats on night flights",
    ]
    assert (await stack.memories(all=True))[0].superseded_by == aisle.id


async def test_an_erasure_during_an_arbiter_call_leaves_nothing(stack, model):
    hold, *_ = await waiting_on_the_arbiter(stack, model, "replaces")
    await stack.command(event("erase"))
    hold.release()
    await stack.feed()
    assert await stack.texts(all=True) == []
