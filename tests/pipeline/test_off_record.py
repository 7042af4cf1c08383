"""What a user asks not to have remembered, over windows and restarts, with and without a model."""

import pytest

from tests.pipeline.scripts import answering, fact, sent
from tests.replay.test_replay import replay
from tests.support.events import event, turn
from tests.support.stack import running, scripted

FACTS = {"Leeds": "I live in Leeds.", "nuts": "I'm allergic to nuts.", "Talo": "I work at Talo."}


def part(number, *lines):
    """One window of the session s1, an hour after the one before."""
    turns = [
        turn(
            line.removeprefix("A: "),
            role="assistant" if line.startswith("A: ") else "user",
            turn_id=f"w{number}t{at}",
            timestamp=f"2026-03-02T1{number}:0{at}:00Z",
        )
        for at, line in enumerate(lines)
    ]
    return [*turns, event("flush", session_id="s1", timestamp=f"2026-03-02T1{number}:30:00Z")]


async def kept(stack):
    texts = " ".join(await stack.texts(all=True))
    return [name for name in FACTS if name in texts]


@pytest.fixture(params=["builtin", "model"])
def settings(request, model):
    return scripted(model) if request.param == "model" else {}


async def test_off_the_record_holds_over_windows_and_a_restart_until_it_is_lifted(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(
            part(0, FACTS["Leeds"], "Off the record for the rest of this chat.", "I'm allergic to nuts.")
        )
    async with running(tmp_path, **settings) as stack:
        await stack.feed(part(1, FACTS["nuts"], FACTS["Talo"]))
        assert await kept(stack) == ["Leeds"]
        await stack.feed(part(2, FACTS["nuts"], "Back on the record.", FACTS["Talo"]))
        assert await kept(stack) == ["Leeds", "Talo"]


async def test_dont_remember_that_reaches_one_turn_back_into_an_earlier_window(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(part(0, FACTS["Leeds"], "A: Nice.", FACTS["nuts"], "A: Noted."))
        await stack.feed(part(1, "Please don't remember that.", "A: Fine.", FACTS["Talo"]))
        assert await kept(stack) == ["Leeds", "Talo"]


@pytest.mark.parametrize("windows", [1, 2])
async def test_dont_remember_that_spares_what_came_before_a_turn_that_left_no_memory(
    tmp_path, settings, windows
):
    lines = [FACTS["nuts"], "What is the capital of Peru?", "A: Lima."]
    async with running(tmp_path, **settings) as stack:
        for number, some in enumerate([lines] if windows == 1 else [lines[:1], lines[1:]]):
            await stack.feed(part(number, *some))
        await stack.feed(part(2, "Please do not remember that."))
        assert await kept(stack) == ["nuts"]
        await replay(stack, "turns", promote=True)
        assert await kept(stack) == ["nuts"]


async def test_a_replay_withholds_the_same_turns_and_no_others(stack):
    for number, line in enumerate(
        [FACTS["Leeds"], FACTS["nuts"], "Please don't remember that.", FACTS["Talo"]]
    ):
        await stack.feed(part(number, line))
    await replay(stack, "turns", promote=True)
    assert await kept(stack) == ["Leeds", "Talo"]


async def test_a_request_about_the_whole_chat_covers_both_sides_of_it_and_no_other_chat(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(turn(FACTS["Leeds"], session_id="s2"), event("close", session_id="s2"))
        await stack.feed(part(0, FACTS["nuts"]))
        await stack.feed(part(1, "Don't save anything from this conversation."))
        await stack.feed(part(2, FACTS["Talo"]))
        assert await kept(stack) == ["Leeds"]


async def test_a_model_reads_neither_withheld_words_nor_the_reply_to_them(stack, model):
    request = "I'm allergic to nuts, but I'd rather you didn't keep a note of that."
    await stack.feed(part(0, FACTS["Leeds"], request, "A: No nuts, then."))
    assert (await kept(stack), "nuts" in sent(model)) == (["Leeds"], False)


async def test_a_model_reports_a_request_in_any_language_and_recaps_respect_it(stack, model):
    told, reply = "Ich habe Lupus.", "Bei Lupus hilft Sonnenschutz."
    recaps = [fact("Über Lupus gesprochen", recap="chat"), fact("Hat Lupus")]
    model.script = answering(
        {
            told: recaps,
            reply: fact("Bei Lupus Sonnenschutz empfohlen", recap="reply"),
            "Merk dir das nicht.": fact("last", tags="off"),
            "Ab jetzt bitte nichts speichern.": fact("rest", tags="off"),
        }
    )
    await stack.feed(part(0, FACTS["Leeds"], told, f"A: {reply}"))
    assert len(await stack.texts()) == 4
    await stack.feed(part(1, "Merk dir das nicht."))
    assert await stack.texts(all=True) == ["Lives in Leeds"]
    await stack.feed(part(2, "Ab jetzt bitte nichts speichern.", FACTS["Talo"]))
    await stack.feed(part(3, told, f"A: {reply}"))
    assert await stack.texts(all=True) == ["Lives in Leeds"]
