"""Replays and promotions while one tenant's windows are set aside."""

import pytest

from afterword.errors import Unavailable
from tests.replay.rig import Trials, keener
from tests.replay.test_replay import promote, replay
from tests.support.events import session
from tests.support.model_server import Reply
from tests.support.stack import running, scripted
from tests.tenants.rig import calls, change

PAUSED = {"globex": {"paused": True}}


async def set_aside(stack):
    await stack.publish(session("I play oboe.", tenant_id="globex"))
    await stack.until_status(lambda status: status.waiting_tenants)
    await stack.publish(session("I keep bees."))
    await stack.until_status(lambda status: status.extracted == 1 and not status.lag["consolidate"])


@pytest.mark.parametrize("source", ["extractions", "memories"])
async def test_what_is_set_aside_reaches_a_generation_that_was_promoted_meanwhile(tmp_path, model, source):
    async with running(tmp_path, **scripted(model), tenants=PAUSED) as stack:
        await set_aside(stack)
        await replay(stack, source, promote=True)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        status = await stack.status()
        assert (await stack.texts(), await stack.texts("u1", "globex")) == (["Keeps bees"], ["Plays oboe"])
        assert (status.generation, status.turns, status.extracted) == (2, 2, 2)


WAITS = {"paused": {"paused": True}, "budget": {"daily_tokens": 0}, "down": {"model": "down"}}
GLOBEX = "u1", "globex"


@pytest.fixture(autouse=True)
def three_models(model):
    model.script = lambda request: Reply(status=401) if request.body["model"] == "down" else keener(request)


async def with_backlog(stack, wait):
    await stack.feed(session("I keep bees."), session("I keep newts.", tenant_id="globex"))
    await change(stack, **WAITS[wait])
    await stack.publish(session("I play harp.", tenant_id="globex", id="s2"))
    await stack.until_status(lambda status: "globex" in status.waiting_tenants)


async def goes_on(stack, wait, expected):
    await change(stack, unset=WAITS[wait])
    await stack.feed()
    status = await stack.status()
    assert await stack.texts(*GLOBEX) == expected
    assert (status.turns, status.extracted, status.waiting, status.dead_letters) == (3, 3, 0, 0)


@pytest.mark.parametrize(
    ("wait", "source"), [("paused", "turns"), ("budget", "windows"), ("down", "windows")]
)
@pytest.mark.parametrize("back", [False, True])
async def test_a_waiting_tenant_blocks_no_replay_of_everyone_and_keeps_all(stack, model, wait, source, back):
    await with_backlog(stack, wait)
    await replay(stack, source, promote=True, model="better", give_up_seconds=5)
    assert (await stack.texts(), await stack.texts(*GLOBEX)) == (["Keeps bees."], ["Keeps newts"])
    if back:
        await promote(stack, 1, give_up_seconds=5)
        assert (await stack.texts(), await stack.texts(*GLOBEX)) == (["Keeps bees"], ["Keeps newts"])
    await goes_on(stack, wait, ["Keeps newts", "Plays harp"])
    assert (
        sum("newts" in each.text for each in calls(model) if each.body["model"] == "scripted" and each.turns)
        == 1
    )


async def test_a_rollback_keeps_what_a_tenant_said_between_the_promotion_and_its_wait(
    tmp_path, model, on_each_host
):
    async with running(tmp_path, **scripted(model), **on_each_host) as stack:
        await replay(stack, "windows", promote=True, model="better")
        await with_backlog(stack, "budget")
        await promote(stack, 1, give_up_seconds=5)
        assert (await stack.texts(), await stack.texts(*GLOBEX)) == (["Keeps bees"], ["Keeps newts"])
        await goes_on(stack, "budget", ["Keeps newts", "Plays harp"])


@pytest.mark.parametrize("wait", WAITS)
async def test_a_waiting_tenant_blocks_no_step_of_anothers_candidate(stack, wait):
    await with_backlog(stack, wait)
    trials = Trials(stack, give_up_seconds=5)
    await trials.build()
    await trials.promote()
    assert await stack.texts() == ["Keeps bees."]
    await trials.roll_back()
    assert await stack.texts() == ["Keeps bees"]
    await goes_on(stack, wait, ["Keeps newts", "Plays harp"])


@pytest.mark.parametrize("wait", ["paused", "budget"])
@pytest.mark.parametrize("back", [False, True])
async def test_a_tenant_that_waits_is_promoted_and_rolled_back_with_its_backlog(stack, wait, back):
    trials = Trials(stack, "globex", give_up_seconds=5)
    await stack.feed(session("I keep newts.", tenant_id="globex"))
    await trials.build()
    await with_backlog(stack, wait)
    await trials.promote()
    assert await stack.texts(*GLOBEX) == ["Keeps newts."]
    if back:
        await trials.roll_back()
    await change(stack, unset=WAITS[wait])
    await stack.feed()
    assert await stack.texts(*GLOBEX) == [each + "." * (not back) for each in ("Keeps newts", "Plays harp")]


async def test_a_candidate_takes_over_from_a_model_that_is_down(stack):
    await with_backlog(stack, "down")
    trials = Trials(stack, "globex", give_up_seconds=5)
    await trials.build()
    await trials.promote()
    await stack.feed()
    assert await stack.texts(*GLOBEX) == ["Keeps newts.", "Plays harp."]


async def test_a_candidate_that_its_tenant_cannot_pay_for_names_the_tenant_and_later_carries_on(stack):
    await with_backlog(stack, "budget")
    with pytest.raises(Unavailable, match=r"tenant globex.*budget"):
        await Trials(stack, "globex", give_up_seconds=0.5).build()
    await goes_on(stack, "budget", ["Keeps newts", "Plays harp"])
    assert await Trials(stack, "globex").build() == 2
