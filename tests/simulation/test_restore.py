"""A backup that is taken between an edit and the new reading of the turns around it."""

import asyncio

import pytest
from msgspec.structs import replace

from afterword.ports import Findings
from afterword.records import Scope
from afterword.times import SECOND, to_datetime
from tests.simulation import loop
from tests.simulation.losses import Losses
from tests.simulation.services import Cluster, SimModel
from tests.simulation.story import START_US
from tests.simulation.test_takeover import started
from tests.support.events import edit, turn


def across_a_restore(monkeypatch, first, later, answer=SimModel.extract):
    """The memories in the backup and at the end. The model answers for the `later` event only after the restore."""
    cluster = Cluster()

    async def stored():
        await asyncio.sleep(20)
        return [each for each in await cluster.store.entries(Scope("acme", "u1")) if each.text]

    async def play():
        async def once_restored(*arguments):
            while not group.faults["restored backup"]:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            return await answer(*arguments)

        group = await started(cluster)
        for each in first:
            group.publish(each, 0)
        await stored()
        monkeypatch.setattr(SimModel, "extract", once_restored)
        group.publish(*later)
        backed_up = await stored()
        await Losses(group).lose_everything()
        at_last = await stored()
        with group.closed():
            await group.kill_all()
        return backed_up, at_last

    return loop.run(play())


@pytest.mark.parametrize(("question", "wanted"), [("ask birthplace", ["birthplace=Berlin"]), ("hello", [])])
def test_a_memory_that_fell_back_to_its_quote_is_replaced(monkeypatch, question, wanted):
    chat = [turn("ask home", turn_id="q", role="assistant"), turn("Berlin", turn_id="a")]
    found = across_a_restore(monkeypatch, chat, (edit("q", question, role="assistant"), 0))
    assert [[each.text for each in entries] for entries in found] == [["Berlin"], wanted]


def test_an_edit_that_came_before_its_turn_gets_the_date_of_that(monkeypatch):
    said_us, edited_us = START_US, START_US + 9 * SECOND
    changed = edit("t", "home=Porto", timestamp=to_datetime(edited_us))
    late = turn("hello", turn_id="t", timestamp=to_datetime(said_us), sent_us=START_US)
    found = across_a_restore(monkeypatch, [changed], (late, 1))
    assert [[each.valid_from_us for each in entries] for entries in found] == [[edited_us], [said_us]]


@pytest.mark.parametrize("reworded", [[], ["Has moved to Porto"]], ids=["nothing", "other words"])
def test_the_first_reading_of_a_sound_memory_stands_whatever_the_model_says_next(monkeypatch, reworded):
    extract = SimModel.extract

    async def otherwise(*arguments):
        found = await extract(*arguments)
        return Findings([replace(claim, text=text) for claim in found.claims for text in reworded])

    chat = [
        turn("home=Paris", turn_id="t", sent_us=START_US),
        turn("pet=cat", turn_id="u"),
        edit("t", "home=Porto"),
    ]
    before, after = across_a_restore(monkeypatch, chat, (turn("hello", session_id="s2"), 0), otherwise)
    assert [sorted(each.text for each in found) for found in (before, after)] == [
        ["home=Porto", "pet=cat"]
    ] * 2
