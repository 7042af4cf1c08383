"""What lasts is kept, and what belongs to one chat is not."""

import pytest
from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Scope
from afterword_core.rules.mentions import mentions_of
from afterword_extractors.builtin import BuiltinExtractor
from tests.extractors.builtin.reading import EMBEDDER, consent, extract, texts, window


@pytest.mark.parametrize(
    "lines",
    [
        ["Fix the grammar please. I lives in Leeds and I am allergic to nuts."],
        ["can you check my spelling? i live in leeds"],
        ["Make this sound more formal. I work at Talo."],
        ["Translate into French. I live in Paris."],
        ["I lives in Leeds. Is this correct?"],
        ["Could you proofread something?", ("A", "Of course. Paste the text here."), "I live in Leeds."],
    ],
)
async def test_text_handed_over_for_editing_is_not_the_speakers_word(lines):
    assert await texts(*lines) == []


@pytest.mark.parametrize(
    "said",
    [
        "I live in Leeds. Please fix the grammar. I lives in York.",
        "I live in Leeds. Can you proofread my essay?",
        "Check the weather for me. I live in Leeds.",
        "Can you fix my route? I live in Leeds.",
    ],
)
async def test_what_is_said_around_a_request_is_still_read(said):
    assert await texts(said) == ["I live in Leeds."]


@pytest.mark.parametrize(
    "said",
    [
        "need refund asap",
        "my order 88213 never showed up",
        "im getting TypeError",
        "I love the idea of a park picnic!",
        "My headphones arrived broken and I want my money back.",
        "my migration crashes with a deadlock error",
        "I'm looking for some advice on decorating my hallway.",
        "I'll definitely look into those apps for my trip.",
    ],
)
async def test_what_matters_only_to_this_chat_is_not_kept(said):
    assert await texts(said) == []


async def test_approving_of_a_suggestion_is_no_taste():
    said = "I love the mountains in winter."
    assert await texts(("A", "You could paint the mountains in winter, or a harbour."), said) == []
    assert await texts(("A", "Do you travel much?"), said) == [said]


async def test_a_preference_said_in_passing_is_kept():
    said = "I'm looking for ideas for a team outing. I tend to avoid boats. What would you suggest?"
    assert await texts(said) == ["I tend to avoid boats."]


@pytest.mark.parametrize(
    ("said", "lasting"),
    [
        (
            "im hosting a dinner in 3 days for 12 ppl, mother in law is celiac, what works",
            "mother in law is celiac",
        ),
        ("my mother in law is celiac and she's coming for dinner on saturday", "my mother in law is celiac"),
        ("My uncle is visiting tomorrow and he has diabetes.", "My uncle has diabetes."),
        ("I'm cooking on Friday for my niece, who is vegan.", "my niece is vegan."),
        ("I'm allergic to nuts and flying to Rome next week.", "I'm allergic to nuts"),
        ("Went skiing in Banff and can't wait to go back next year", "Went skiing in Banff"),
    ],
)
async def test_a_lasting_fact_does_not_expire_with_the_plan_beside_it(said, lasting):
    assert lasting in [claim.text for claim in (await extract(said)).claims if claim.expires_us is None]


async def test_the_plan_itself_still_expires():
    claims = (await extract("I'm allergic to nuts and flying to Rome next week.")).claims
    assert [claim.text for claim in claims if claim.expires_us] == ["I'm flying to Rome next week."]


@pytest.mark.parametrize(
    ("first", "second"),
    [("I'm vegetarian.", "I'm also gluten-free."), ("I work at Norvik.", "I also work at Talo on weekends.")],
)
async def test_an_added_value_leaves_the_first(first, second):
    assert await texts(first, second) == [first, second]


@pytest.mark.parametrize(
    "said", ["I don't eat meat anymore.", "quit smoking", "I stopped drinking last year."]
)
async def test_an_ending_that_matters_is_itself_a_memory(said):
    [ending] = mentions_of(Scope("acme", "u1"), (await extract(said)).claims, Policy(), "extracted")
    assert (ending.claim.text, ending.claim.retracts, ending.stands) == (said, True, True)


@pytest.mark.parametrize(
    "said", ["I left Norvik for Talo.", "I used to live in Tartu.", "I sold my boat last week."]
)
async def test_no_sentence_is_served_twice_for_its_ending(said):
    mentions = mentions_of(Scope("acme", "u1"), (await extract(said)).claims, Policy(), "extracted")
    assert [(each.claim.retracts, each.claim.retracts and each.stands) for each in mentions] == [
        (False, False),
        (True, False),
    ]


@pytest.mark.parametrize("second", ["i moved to graz", "sorry i meant graz"])
async def test_a_home_typed_in_lower_case_replaces_another(second):
    [claim] = (await extract("i live in tartu", second)).claims
    assert (claim.attribute, claim.value) == ("home", "graz")


@pytest.mark.parametrize(
    ("said", "vital"),
    [
        ("I have multiple sclerosis.", True),
        ("I take citalopram every night.", True),
        ("Strawberries give my son a rash and hives.", True),
        ("I had a kidney transplant in 2019.", True),
        ("I work in a pharmacy.", False),
        ("I take the tram to work.", False),
    ],
)
async def test_what_matters_for_safety_has_the_highest_importance(said, vital):
    [claim] = (await extract(said)).claims
    assert (claim.importance == 1) is vital


@pytest.mark.parametrize(
    ("said", "attribute", "value"),
    [
        ("use km, not miles", "reply_units", "km"),
        ("Answer in German please.", "reply_language", "German"),
        ("email only", "contact_channel", "email"),
        ("Keep your answers short.", "reply_length", "short"),
        ("give me grams not cups from now on", "reply_units", "grams"),
    ],
)
async def test_a_style_is_a_preference_that_is_served_at_once(said, attribute, value):
    [claim] = (await extract(said)).claims
    assert (claim.kind, claim.attribute, claim.value, claim.held) == ("preference", attribute, value, None)


@pytest.mark.parametrize("said", ["Make it shorter.", "Answer this in German.", "Give examples."])
async def test_an_order_for_one_answer_is_no_style(said):
    assert await texts(said) == []


async def test_evidence_has_the_speakers_zone():
    said = window("I live in Taipei.")
    said.turns[0] = replace(said.turns[0], zone_minutes=480)
    [claim] = (await BuiltinExtractor(EMBEDDER).extract(said, Policy(), consent)).claims
    assert claim.evidence.zone_minutes == 480


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        (
            "Whenever you give me a recipe, leave out shellfish because I'm allergic to it.",
            "allergic to shellfish",
        ),
        ("Never suggest anything with peanuts, I'm severely allergic.", "allergic to peanuts"),
        ("Always avoid stairs in routes since I use a wheelchair.", "I use a wheelchair"),
    ],
)
async def test_the_reason_for_an_order_is_served_while_the_order_waits(said, fact):
    order, reason = sorted((await extract(said)).claims, key=lambda claim: not claim.held)
    assert (order.held, reason.held, fact in reason.text) == ("instruction", None, True)
