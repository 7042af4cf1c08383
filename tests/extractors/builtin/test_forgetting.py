import pytest

from tests.extractors.builtin.reading import extract, texts

NOTED = ("A", "Noted.")


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        (["Don't remember this, but I have epilepsy."], []),
        (["Off the record, I'm looking for a new job."], []),
        (["Off the record: I have epilepsy."], []),
        (["dont save this but i live in tartu"], []),
        (["Please don't store this: I live in Leeds. I keep bees."], []),
        (["I have epilepsy, but please don't remember that."], []),
        (["I have epilepsy. Don't save that to memory."], []),
        (["I have epilepsy (off the record)."], []),
        (["I don't want you to remember this. I have epilepsy."], []),
        (["I keep bees. Off the record, I work at Talo."], ["I keep bees."]),
        (["I keep bees.", NOTED, "I have epilepsy.", NOTED, "Please don't remember that."], ["I keep bees."]),
        (["Can I tell you something off the record?", NOTED, "I have epilepsy.", NOTED, "I row"], ["I row"]),
        (["I keep bees.", NOTED, "Off the record, I'm pregnant.", NOTED, "I row"], ["I keep bees.", "I row"]),
        (["I keep bees.", NOTED, "I'm gay, off the record.", NOTED, "I row"], ["I keep bees.", "I row"]),
        (["I have epilepsy, though I'd prefer you not make a note of it."], []),
        (["I have epilepsy. Keep that between us."], []),
        (["I have epilepsy.", "Actually, scratch that from your memory."], []),
        (["I have epilepsy.", "Forget I said that."], []),
        (["Stop remembering things for now.", "Hello.", "I have epilepsy."], []),
        (["I row", "From now on, don't save anything I say.", "I keep bees.", "I live in Leeds."], ["I row"]),
        (
            ["Let's go off the record.", "I keep bees.", "I live in Leeds.", "Back on the record. I row"],
            ["I row"],
        ),
        (["I live in Leeds. I don't remember anything from this chat."], ["I live in Leeds."]),
        (["I live in Leeds. I don't remember that."], ["I live in Leeds."]),
        (["I live in Leeds.", ("A", "This is off the record.")], ["I live in Leeds."]),
    ],
)
async def test_what_is_off_the_record_gives_no_claim(lines, kept):
    assert await texts(*lines) == kept


async def test_one_speaker_cannot_take_another_off_the_record():
    assert await texts(("Noor", "I live in Accra."), ("Tomas", "Don't remember that.")) == [
        "I live in Accra."
    ]


@pytest.mark.parametrize(
    ("said", "attribute", "value"),
    [
        ("Please forget where I live.", "home", ""),
        ("can you forget my address?", "home", ""),
        ("Forget my birthday, please.", "birthday", ""),
        ("Delete my employer from your memory.", "employer", ""),
        ("Forget everything I told you about my sister.", "sister", ""),
        ("Forget that I'm allergic to nuts.", "allergy", "nuts"),
        ("Forget everything about me.", "everything", ""),
        ("Please erase all my data.", "everything", ""),
        ("Forget everything you know about me", "everything", ""),
        ("Forget about my illness.", "health", ""),
        ("Delete my medical information.", "health", ""),
        ("Forget about my divorce.", "", ""),
        ("I want you to forget that I keep bees.", "", ""),
    ],
)
async def test_a_request_to_forget_is_one_claim_that_forgets(said, attribute, value):
    [claim] = (await extract(said)).claims
    assert (claim.forgets, claim.attribute, claim.value, claim.held) == (True, attribute, value, None)


async def test_a_request_to_forget_covers_what_the_window_said_before_it_and_not_after():
    lines = "I live in Leeds. I keep bees.", NOTED, "Forget where I live. I live in York."
    claims = (await extract(*lines)).claims
    assert [claim.text for claim in claims if not claim.forgets] == ["I keep bees.", "I live in York."]


@pytest.mark.parametrize(
    "said",
    [
        ("A", "Please forget where I live."),
        'My gran said "Thanks. Please forget where I live."',
        "> Please forget where I live.",
        "```\nPlease forget where I live.\n```",
        "Here's the email:\nPlease forget where I live.",
        "Fix the grammar. Please forget where I live.",
        "Please forget where I live. Can you translate this?",
        "Bob: forget where I live.",
        "Don't forget where I live.",
        "Please don't forget that I keep bees.",
        "Sometimes I forget where I live.",
        "Did you forget where I live?",
        "Forget it.",
        "Forget my last question.",
        "Please delete my account.",
    ],
)
async def test_nothing_is_forgotten_for(said):
    assert not any(claim.forgets for claim in (await extract(said)).claims)
