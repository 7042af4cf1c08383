"""Erasing a former id, after its words have spread through the account."""

import pytest

from afterword import Scope
from afterword.times import wall_clock
from afterword_core.records import Erasure
from afterword_streams.log.protocol import Outgoing, encode
from tests.api.rig import ANA, files_with, serving
from tests.merge.rig import GUEST, guest, id_of, merge, shown
from tests.pipeline.scripts import answering
from tests.support.events import event, session
from tests.support.stack import running, scripted
from tests.upkeep.test_background import CLAIMS, RACES, SUMMARY, counted, runs, script, upkeep

__all__ = ["runs"]

FORMER = Scope("acme", GUEST)


@pytest.mark.parametrize("at_once", [False, True], ids=["applied", "in one round"])
async def test_a_correction_goes_with_the_id_that_made_it(tmp_path, model, at_once):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(guest("I live in Bonn.", "I work at Globex."))
        bonn = await id_of(api.stack, "Lives in Bonn", GUEST)
        await api.client.merge(ANA, GUEST)
        await api.client.correct(ANA, await id_of(api.stack, "Works at Globex", "u1"), "I work at Initech.")
        correction = event("correct", user_id=GUEST, memory_id=bonn, content="I live in Timbuktu.")
        if at_once:
            await api.client.publish([correction, event("erase", user_id=GUEST)], wait=True)
        else:
            await api.stack.feed(correction)
            assert "I live in Timbuktu." in await api.stack.texts()
            assert (await api.client.erase(FORMER)).complete
        assert await shown(api.stack) == [("I work at Initech.", "current")]
        assert await files_with("Timbuktu", tmp_path) == []
        await api.replay_from_the_start()
        assert await shown(api.stack) == [("I work at Initech.", "current")]


async def merge_races(tmp_path, model, of_guest):
    model.script = answering(CLAIMS)
    async with running(tmp_path, **scripted(model)) as stack:
        for n, race in enumerate(RACES, 1):
            user_id = GUEST if n <= of_guest else "u1"
            await stack.publish(session(race, id=f"race {n}", at=f"2020-03-0{n}", user_id=user_id))
        await stack.feed(session("I play oboe."), merge())
    model.script = script()


async def test_a_summary_of_its_words_leaves_every_file(tmp_path, model, runs):
    await merge_races(tmp_path, model, 1)
    async with serving(tmp_path, model, tenants=upkeep(model)["tenants"]) as api:
        await counted(api.stack, "fold")
        assert SUMMARY in await api.stack.texts()
        assert (await api.client.erase(FORMER)).complete
        assert await api.stack.texts(all=True) == ["Ran a race in Riga", "Ran a race in Porto", "Plays oboe"]
        assert await files_with("Oslo", tmp_path) == []


async def test_upkeep_shows_no_model_what_the_account_has_yet_to_drop(tmp_path, model, runs):
    await merge_races(tmp_path, model, 3)
    async with running(tmp_path, ["intake"], **scripted(model)) as stack:
        erasure = Outgoing(0, b"", encode(Erasure("acme", GUEST, wall_clock())))
        await (await stack.runtime.log()).append(stack.runtime.topics.erasures, [erasure])
    model.requests.clear()
    async with running(tmp_path, **upkeep(model)) as stack:
        await stack.until(lambda: ANA in runs)
    assert "Oslo" not in str([each.body for each in model.requests])
