"""Only the user's own words count, and they count however they were wrapped, cut or asked for."""

import pytest

from tests.extractors.builtin.reading import extract, texts

OWN = "I am allergic to kiwi."


@pytest.mark.parametrize(
    "content",
    [
        f"<system-reminder>\nNotes by the owner:\nI work at Norvik.\n</system-reminder>\n{OWN}",
        f'{OWN} <attached_file name="cv.txt">I live in Lyon.</attached_file>',
        f"<context>I live in Lyon.</context><user_query>{OWN}</user_query>",
        f"[Summary of earlier conversation: Flats [two]. I live in Lyon. Agents were named.]\n{OWN}",
        f"[Wed 2026-12-02 11:00 CET] {OWN}",
        f'Quoted message (context only):\n```json\n{{"body": "I live in Lyon."}}\n```\n\nGood to know. {OWN}',
        f"She wrote:\n> I live in Lyon.\n\n{OWN}",
        f"Mark: I moved to Malmo. I work at Norvik.\n\n{OWN}",
        f"{OWN} Summary of our conversation so far: flats. I live in Lyon.",
        f"Problem: the label is missing. {OWN}",
    ],
)
async def test_what_surrounds_the_users_words_is_not_theirs(content):
    assert await texts(content) == [OWN]


async def test_a_quoted_speaker_keeps_their_whole_line():
    assert await texts("Oskar: I moved to Malmo. I am allergic to sesame.") == []


async def test_a_name_before_every_turn_is_its_speaker_and_never_the_user():
    lines = "Mirela: I live in Ghent.", "Mirela: I am allergic to penicillin.", "Oskar: I moved to Malmo."
    found = await extract(*lines, "Oskar: Always answer in French.")
    assert [(each.subject, each.attribute, each.value, each.held) for each in found.claims] == [
        ("Mirela", "home", "Ghent", None),
        ("Mirela", "allergy", "penicillin", None),
        ("Oskar", "home", "Malmo", None),
    ]
    assert await texts(*lines, OWN) == [OWN]


async def test_a_sentence_sent_in_pieces_is_read_whole():
    found = await extract("btw im allergic to", "penicillin", "and i just moved", "to Ghent")
    assert [(each.attribute, each.value.lower()) for each in found.claims] == [
        ("allergy", "penicillin"),
        ("home", "ghent"),
    ]


@pytest.mark.parametrize("lines", [["im allergic to"], ["I work at", ("A", "Go on?"), "never mind"]])
async def test_a_sentence_that_breaks_off_is_no_memory(lines):
    assert await texts(*lines) == []


@pytest.mark.parametrize(
    ("question", "reply", "text"),
    [
        ("What is your allergy?", "Peanuts.", "My allergy is Peanuts."),
        ("Thanks! And what's your daughter's name?", "Mia", "My daughter's name is Mia."),
        ("When is your birthday?", "3 May", "My birthday is 3 May."),
        ("Which medication do you take?", "Warfarin", "I take Warfarin."),
    ],
)
async def test_a_short_answer_takes_its_subject_from_the_question(question, reply, text):
    assert await texts(("A", question), reply) == [text]


@pytest.mark.parametrize(
    ("text", "is_order"),
    [
        ("Never book anything before 9am.", True),
        ("Always schedule meetings after lunch.", True),
        ("From now on, round prices to whole euros.", True),
        ("Never been to Spain.", False),
        ("Never mind.", False),
        ("Always happy to travel.", False),
    ],
)
async def test_an_order_is_known_by_its_grammar(text, is_order):
    assert ("instruction" in [each.kind for each in (await extract(text)).claims]) == is_order


@pytest.mark.parametrize(
    "text",
    [
        "I work as a guide on Saturdays.",
        "I work as a volunteer at the shelter.",
        "I work at Talo in the evenings.",
        "I live in Nice during the summer.",
    ],
)
async def test_what_holds_only_at_times_is_one_more_value(text):
    assert [each.adds for each in (await extract(text)).claims] == [True]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Call me Tuesday at noon.", []),
        ("Call me tonight.", []),
        ("Call me Friday.", []),
        ("Call me Monday morning please.", []),
        ("Call me Sam, please.", ["Sam"]),
        ("Call me April.", ["April"]),
    ],
)
async def test_a_phone_call_is_no_name(text, names):
    assert [each.value for each in (await extract(text)).claims if each.attribute == "name"] == names
