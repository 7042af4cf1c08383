"""Replays and promotions while one tenant's windows are set aside."""

import pytest

from afterword.errors import Unavailable
from tests.replay.test_replay import replay
from tests.support.events import session
from tests.support.stack import running, scripted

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


async def test_a_replay_that_must_read_a_paused_tenant_says_so_and_later_carries_on(tmp_path, model):
    async with running(tmp_path, **scripted(model), tenants=PAUSED) as stack:
        await set_aside(stack)
        with pytest.raises(Unavailable, match="paused"):
            await replay(stack, "windows", promote=True, give_up_seconds=0.5)
    async with running(tmp_path, **scripted(model), tenants={"globex": {"paused": False}}) as stack:
        assert await replay(stack, "windows", promote=True) == 2
        status = await stack.status()
        assert await stack.texts("u1", "globex") == ["Plays oboe"]
        assert (status.turns, status.extracted, status.waiting) == (2, 2, 0)
