"""Changes of mind, and what must not be mistaken for them."""

import pytest

from tests.pipeline.scripts import answering, fact, statuses
from tests.support.events import session
from tests.support.model_server import Reply, default_script
from tests.support.stack import running, scripted

AISLE = fact("Prefers aisle seats", "seat", "aisle", kind="preference")
WINDOW = fact("Prefers window seats", "seat", "window", kind="preference")
SEATS = {"I prefer aisle seats.": AISLE, "I prefer window seats.": WINDOW}


async def test_a_contradiction_stores_the_new_fact_and_a_repeat_retires_nothing(stack):
    lines = ["I love camping.", "I love camping.", "I can't stand camping now.", "I can't stand camping now."]
    for n, line in enumerate(lines):
        await stack.feed(session(line, id=f"s{n}"))
    old, new = await stack.memories(all=True)
    assert [(each.text, each.status) for each in (old, new)] == [
        ("Likes camping", "superseded"),
        ("Dislikes camping", "current"),
    ]
    assert (old.superseded_by, old.valid_to, len(new.sources)) == (new.id, new.valid_from, 2)


@pytest.mark.parametrize(("verdict", "status"), [(None, "current"), ("replaces", "disputed")])
async def test_related_facts_both_stay_even_if_the_arbiter_errs(tmp_path, model, verdict, status):
    said = {
        "I'm a nurse at Elm Clinic": fact("Is a nurse at Elm Clinic", "job", "nurse at Elm Clinic"),
        "I run Elm Clinic's book club.": fact("Runs Elm Clinic's book club", "hobby", "Elm Clinic book club"),
    }
    model.script = answering(said, verdict and {"Runs Elm Clinic's book club": verdict})
    async with running(tmp_path, **scripted(model, embeddings=False)) as stack:
        for n, line in enumerate(said):
            await stack.feed(session(line, id=f"s{n}"))
        assert [each.status for each in await stack.memories(all=True)] == [status, status]
    assert model.calls["arbiter"] == 1


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "June first"])
async def test_the_newer_employer_is_current_whichever_is_processed_first(stack, model, step):
    left = fact("No longer works at Norvik", "employer", "Norvik", retracts=True)
    model.script = answering({"I left Norvik for Talo.": [left, fact("Works at Talo", "employer", "Talo")]})
    sessions = [
        session("I work at Norvik.", id="jan", at="2026-01-10"),
        session("I left Norvik for Talo.", id="jun", at="2026-06-10"),
    ]
    for each in sessions[::step]:
        await stack.feed(each)
    [talo], [norvik, *_] = await stack.memories(), await stack.memories(all=True)
    assert (talo.text, norvik.text) == ("Works at Talo", "Works at Norvik")
    assert (norvik.superseded_by, norvik.valid_to) == (talo.id, talo.valid_from)


async def test_a_correction_within_a_window_wins_even_if_the_model_gives_both(stack):
    await stack.feed(session("I live in Paris.", "Sorry, I live in Lyon.", timestamp="2026-03-02T09:00:00Z"))
    assert await stack.texts() == ["Lives in Lyon"]


async def test_one_arbiter_call_settles_all_that_a_window_left_open(stack, model):
    cats = {f"I have {n} grey cats.": fact(f"Has {n} grey cats", "cats", str(n)) for n in (2, 3)}
    model.script = answering(SEATS | cats, {WINDOW["text"]: "replaces", "Has 3 grey cats": "conflicts"})
    await stack.feed(session("I prefer aisle seats.", "I have 2 grey cats."))
    await stack.feed(session("I prefer window seats.", "I have 3 grey cats.", "I keep bees.", id="s2"))
    assert await statuses(stack) == {
        "Prefers aisle seats": "superseded",
        "Prefers window seats": "current",
        "Has 2 grey cats": "disputed",
        "Has 3 grey cats": "disputed",
        "Keeps bees": "current",
    }
    assert model.calls["arbiter"] == 1
    await stack.feed(session("I prefer aisle seats.", id="s3"))
    assert [each.text for each in await stack.memories() if each.attribute == "seat"] == [AISLE["text"]]


async def test_when_the_arbiter_fails_both_facts_stay_and_that_is_counted(tmp_path, model):
    model.script = lambda request: Reply("Hmm.") if request.purpose == "arbiter" else default_script(request)
    async with running(tmp_path, **scripted(model), model_max_calls=1) as stack:
        for n, line in enumerate(SEATS):
            await stack.feed(session(line, id=f"s{n}"))
        assert await stack.texts() == [AISLE["text"], WINDOW["text"]]
        assert (await stack.status()).operations == {"add": 2, "unjudged": 1}
