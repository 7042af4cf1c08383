"""What an agent is told of the past, and of what the assistant gave. The embeddings are real."""

from datetime import UTC, datetime, timedelta

import pytest
import pytest_asyncio

from afterword.integrations import wording
from afterword_service.api.app import create_app
from tests.api.rig import ANA, Api
from tests.support.events import session
from tests.support.model_server import ModelServer, claim, claims_reply, simple_claims, verdicts_reply
from tests.support.stack import running, scripted

pytestmark = pytest.mark.asyncio(loop_scope="module")

TODAY = datetime.now(UTC).date()
TUESDAY = TODAY - timedelta((TODAY.weekday() - 2) % 7 + 1)
LONG_AGO, WEDDING = TODAY - timedelta(200), TODAY - timedelta(20)
SOUP = "Lentil soup for four: 200 g lentils, 2 carrots and cumin, simmered for 25 minutes."
BOILER = "Went through why the boiler loses pressure, and how to bleed a radiator."
THESIS = "Outlined chapter two of the thesis on salt marshes. The method section is still open."
HONEYMOON = f"Honeymoon in Madeira on {WEDDING}"
SUMMARIES = {"My boiler keeps losing pressure, so how do I bleed a radiator?": BOILER}
SUMMARIES["Help me outline chapter two of my thesis on salt marshes, with a method section."] = THESIS
HOBBIES = [
    f"I keep {colour} {thing}." for colour in ("red", "old", "rare") for thing in ("stamps", "coins", "maps")
]


def script(request):
    if request.purpose == "arbiter":
        return verdicts_reply()
    made = simple_claims(request.turns)
    for turn in request.turns:
        if turn.content == SOUP:
            made.append(claim(turn, SOUP, kind="episode", recap="reply"))
        elif turn.content in SUMMARIES:
            made.append(claim(turn, SUMMARIES[turn.content], kind="episode", recap="chat"))
        elif "honeymoon" in turn.content:
            made.append(claim(turn, HONEYMOON, kind="episode"))
    return claims_reply(*made)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(tmp_path_factory):
    boiler, thesis = SUMMARIES
    with ModelServer() as model:
        model.script = script
        async with running(tmp_path_factory.mktemp("recall"), **scripted(model, embeddings=False)) as stack:
            await stack.feed(
                session(
                    "I live in Paris.",
                    f"Our honeymoon in Madeira will be on {WEDDING}.",
                    id="a",
                    at=f"{LONG_AGO}",
                ),
                session("I moved to Berlin.", *HOBBIES, id="b", at=f"{LONG_AGO + timedelta(30)}"),
                session(
                    "What can I cook?", f"A: {SOUP}", "Thanks!", id="c", at=f"{LONG_AGO + timedelta(60)}"
                ),
                session("I play the oboe.", boiler, "A: Open the valve.", id="d", at=f"{TUESDAY}T10:00"),
                session("I speak Dutch.", thesis, "A: Start with the tides.", id="e"),
            )
            yield Api(stack, await create_app(stack.runtime)).client


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("What was the recipe you gave me?", f'Assistant gave: "{SOUP}"'),
        ("Which dish did you suggest?", f'Assistant gave: "{SOUP}"'),
        ("What did we talk about last Tuesday?", f'Chat summary: "{BOILER}"'),
        (f"What did we discuss on {TUESDAY.day} {TUESDAY:%B}?", f'Chat summary: "{BOILER}"'),
        (f"Our chat of {TUESDAY}", f'Chat summary: "{BOILER}"'),
        ("Continue where we left off", f'Chat summary: "{THESIS}"'),
        ("ok, where did we get to?", f'Chat summary: "{THESIS}"'),
    ],
)
async def test_a_recap_is_found_by_what_it_is_or_when_it_was_and_is_labelled(client, query, line):
    assert line in (await client.context(ANA, query, max_tokens=130)).text.partition("Recalled:")[2]
    best = (await client.search(ANA, query))[0]
    assert best.text in line and f"- {line.partition(':')[0]}: " in wording.listing([best])


async def test_a_plan_whose_day_has_passed_is_recalled_as_a_plan(client):
    assert (
        f'Past plan: "{HONEYMOON}"'
        in (await client.context(ANA, "When is the honeymoon?", max_tokens=130)).text
    )
    assert await client.search(ANA, "honeymoon") == []
    assert [each.status for each in await client.search(ANA, "honeymoon", past=True)] == ["expired"]


async def test_an_ended_fact_comes_with_its_end_and_what_replaced_it_and_only_if_it_answers(client):
    moved = LONG_AGO + timedelta(30)
    block = (await client.context(ANA, "Did I ever live in Paris?")).text
    assert f'{LONG_AGO}:\nNo longer true since {moved}, replaced by "Berlin": "Lives in Paris"' in block
    assert f'Profile:\n{moved}:\n"Lives in Berlin"\nRecalled:' in block
    assert "Paris" not in (await client.context(ANA, "How do I mount a stamp?")).text
    assert "Paris" not in wording.listing(await client.search(ANA, "Did I ever live in Paris?"))
    told = wording.listing(await client.search(ANA, "Did I ever live in Paris?", past=True))
    assert (
        f"- No longer true since {moved}: Lives in Paris" in told and "Replaced by: Lives in Berlin" in told
    )


async def test_a_recap_is_never_in_the_profile_and_has_a_page_and_a_place_in_its_session(client):
    assert [each.text for each in (await client.context(ANA)).memories] == ["Lives in Berlin"]
    pages = {page.title: page.markdown for page in await client.pages(ANA)}
    assert ", assistant gave: Lentil soup" in pages["What the assistant gave"] and BOILER in pages["Chats"]
    assert [each.summary for each in await client.sessions(ANA, limit=3)] == [THESIS, BOILER, None]


async def test_what_was_corrected_as_wrong_is_not_history_and_a_corrected_recap_stays_one(client):
    [summary] = await client.memories(ANA, session_id="d", kinds=["episode"])
    await client.correct(ANA, summary.id, "Went through why the heat pump is noisy.")
    block = (await client.context(ANA, "Why does the boiler lose pressure?")).text
    assert "boiler" not in block and 'Chat summary: "Went through why the heat pump' in block
    assert BOILER not in wording.listing(await client.search(ANA, "boiler pressure", past=True))
    assert (await client.sessions(ANA))[1].summary == "Went through why the heat pump is noisy."
    await client.forget(ANA, summary.id)
    assert (await client.sessions(ANA))[1].summary is None
