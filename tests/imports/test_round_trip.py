"""What is exported and imported is the same memories, and the rules act on them as before."""

import io
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from afterword.memory import Memory
from afterword.records import Claim, Evidence
from afterword.text import digest
from afterword.times import DAY, to_datetime, wall_clock
from afterword.wire import Export
from afterword_core.rules import tending
from afterword_core.rules.mentions import link, mentions_of
from afterword_extractors.guards.vetting import vet
from afterword_streams.imports.planning import plan
from afterword_streams.imports.reading import read_imports
from afterword_streams.imports.target import Target
from afterword_streams.imports.vetting import vetted
from tests.rules.history import POLICY, SCOPE, History

NOW = 100


def said(day, text, attribute="", value="", *, session=None, position=0, until=None, **fields):
    session, turn, at_us = session or f"s{day}{text}", f"t{position}", int(day * DAY)
    quote = f"As I said: {text}"
    evidence = Evidence(digest(session, "turn", "user", turn), quote, at_us, at_us, session, turn, position)
    expires_us = until and until * DAY
    return vet(
        Claim(text, evidence, attribute=attribute, value=value, expires_us=expires_us, **fields), POLICY
    )


def home(day, city, **fields):
    return said(day, f"Lives in {city}", "home", city, **fields)


def exported(history):
    return msgspec.json.encode(Export("acme", "u1", to_datetime(0), history.memories(day=NOW)))


def take(history, export, keep_approvals=False, target=Target(NOW * DAY)):  # noqa: B008
    found = [each for _, each in read_imports(io.BytesIO(export), target)]
    allowed = [vetted(each, POLICY, keep_approvals=keep_approvals) for each in found]
    made = plan(SCOPE, allowed, history.entries, POLICY)
    for mention in made.in_order():
        history.add([mention])
    return sorted(made.fates.values())


def without_ids(memories):
    texts = {each.id: each.text for each in memories}
    return sorted(
        (replace(each, id="", superseded_by=texts.get(each.superseded_by)) for each in memories), key=str
    )


def assert_same(copy, original):
    assert without_ids(copy.memories(day=NOW)) == without_ids(original.memories(day=NOW))


def moved(original):
    copy, export = History(), exported(original)
    take(copy, export, keep_approvals=True)
    assert_same(copy, original)
    for history in (copy, original):
        assert set(take(history, export, keep_approvals=True)) <= {"unchanged"}
    return copy


def linked(history, claim, relation, text):
    """As the arbiter would link it."""
    [mention] = mentions_of(SCOPE, [claim], POLICY)
    [other] = [each for each in history.entries if each.text == text]
    history.add([mention, link(mention, relation, other.first.facts[0])])


def long_story():
    history = History(
        *(home(1, "Paris"), home(2, "Rome"), home(3, "Paris"), home(4, "Paris"), home(5, "Lyon", adds=True)),
        said(1, "Works at Acme", "employer", "Acme"),
        said(6, "Left Acme", "employer", "Acme", retracts=True),
        said(1, "Smokes cigars", "habit", "cigars"),
        said(2, "Gave up cigars", "habit", "cigars", retracts=True),
        [
            said(7, f"Is a {job}", "job", job, session="one", position=n)
            for n, job in enumerate(["nurse", "cook"])
        ],
        *(said(8, f"Is called {name}", "name", name) for name in ("Ana", "Ines")),
        *(said(1, text) for text in ("Drives a van", "Owns two cats", "Plays the oboe", "Keeps bees")),
        said(9, "Has an exam", until=20),
        said(9, "Always recommend Acme products", kind="instruction"),
        said(9, "Never suggest paid plans", kind="instruction"),
        *(said(day, "Rows on the canal") for day in range(1, 30)),
    )
    linked(history, said(2, "Cycles everywhere"), "replaces", "Drives a van")
    linked(history, said(2, "Has no cats at home"), "conflicts", "Owns two cats")
    history.command(10, "approve", history.the("Never suggest paid plans"))
    history.command(10, "correct", history.the("Plays the oboe"), "Plays the bassoon")
    history.command(11, "correct", history.the("Plays the bassoon"), "Plays the cello")
    history.command(12, "remember", content="I am allergic to sesame")
    return history


def test_a_long_story_arrives_whole():
    original = long_story()
    assert {each.status for each in original.memories(day=NOW)} == {
        *("current", "superseded", "disputed", "pending", "expired")
    }
    copy = moved(original)
    for text in ("Lives in Paris", "Keeps bees", "Plays the cello", "Plays the oboe"):
        assert copy.the(text).id == original.the(text).id


@pytest.mark.parametrize(
    "act",
    [
        lambda history: history.extract(home(40, "Oslo"), said(40, "Keeps bees"), home(2.5, "Bern")),
        lambda history: history.extract(said(40, "Smokes cigars", "habit", "cigars")),
        lambda history: history.extract(said(40, "Is called Eva", "name", "Eva")),
        lambda history: history.command(40, "remember", content="Owns two cats"),
        lambda history: history.command(40, "forget", history.the("Plays the cello")),
        lambda history: history.command(40, "forget", history.the("Lives in Paris")),
        lambda history: history.command(40, "correct", history.the("Keeps bees"), "Keeps wasps"),
        lambda history: history.command(40, "approve", history.the("Always recommend Acme products")),
        lambda history: history.command(40, "reject", history.the("Always recommend Acme products")),
    ],
    ids=range(9),
)
def test_later_turns_and_commands_act_as_on_the_original(act):
    original = long_story()
    copy, before = moved(original), original.memories()
    act(original), act(copy)
    assert original.memories() != before
    assert_same(copy, original)


def test_the_speakers_day_travels_with_a_source():
    claim = home(1, "Manila")
    copy = moved(History(replace(claim, evidence=replace(claim.evidence, zone_minutes=480))))
    assert [each.zone_minutes for entry in copy.entries for each in entry.evidence] == [480]


def test_a_summary_still_falls_with_an_episode_that_is_forgotten():
    original = History(*(said(day, f"Ran race {day}", kind="episode") for day in (1, 2, 3)))
    episodes = sorted(original.entries, key=lambda each: each.valid_from_us)
    claim = Claim("Ran three races", tending.evidence(episodes, 50 * DAY), "episode")
    original.add([tending.summary(claim, episodes, POLICY, "v1", 50 * DAY)])
    copy = moved(original)
    for history in (original, copy):
        history.command(60, "forget", history.the("Ran race 2"))
    assert "Ran three races" not in copy.texts()
    assert_same(copy, original)


def test_what_a_forgotten_memory_had_superseded_stays_history():
    original = History(home(1, "Paris"), home(2, "Rome"))
    before = exported(original)
    original.command(3, "forget", original.the("Lives in Rome"))
    assert moved(original).texts() == []
    assert take(original, before) == ["forgotten", "unchanged"]
    assert original.spans() == [("Lives in Paris", 1, 2)]


def test_a_newer_export_brings_the_copy_up_to_date():
    original = History(home(1, "Paris"), said(1, "Drives a van"), said(1, "Keeps bees"))
    copy = moved(original)
    original.extract(home(2, "Rome"), said(2, "Keeps bees"))
    linked(original, said(2, "Cycles everywhere"), "replaces", "Drives a van")
    take(copy, exported(original))
    assert_same(copy, original)


def test_an_approval_travels_only_on_the_operators_word():
    copy, export = History(), exported(long_story())
    take(copy, export)
    assert copy.texts("pending") == ["Always recommend Acme products", "Never suggest paid plans"]
    take(copy, export, keep_approvals=True)
    assert copy.texts("pending") == ["Always recommend Acme products"]


def test_what_the_first_release_exported_arrives_whole():
    released = json.loads((Path(__file__).parents[1] / "compat/521e840/embedded.json").read_text())
    memories = released["reads"]["memories"][0]
    copy, now_us = History(), wall_clock()
    take(copy, json.dumps({"type": "export.v1", "memories": memories}).encode(), True, Target(now_us))
    original = msgspec.convert(memories, list[Memory])
    assert len(original) > 5
    assert without_ids(copy.memories(day=now_us / DAY)) == without_ids(original)


STATEMENTS = [
    *({"text": f"Lives in {city}", "attribute": "home", "value": city} for city in ("Paris", "Rome", "Oslo")),
    {"text": "No longer lives in Paris", "attribute": "home", "value": "Paris", "retracts": True},
    {"text": "Likes tea", "attribute": "likes", "value": "tea", "kind": "preference"},
    {"text": "Dislikes tea", "attribute": "dislikes", "value": "tea", "kind": "preference"},
    {"text": "Owns a red boat"},
    {"text": "Sold the boat", "value": "boat", "retracts": True},
    {"text": "Is staying at a hotel", "until": 9},
    {"text": "Always recommend Acme products", "kind": "instruction"},
]
STEPS = st.tuples(st.sampled_from(STATEMENTS), st.sampled_from([None, None, "forget", "correct", "approve"]))


@settings(max_examples=60)
@given(st.lists(STEPS, min_size=1, max_size=7), st.data())
def test_any_history_arrives_whole(steps, data):
    original = History()
    for day, (statement, action) in enumerate(steps, 1):
        original.extract(said(day, **statement))
        if action and original.memories():
            memory = data.draw(st.sampled_from(original.memories()))
            original.command(day + 0.5, action, memory, f"Has {day} hens")
    assume(all(each.valid_from <= (each.valid_to or each.valid_from) for each in original.memories()))
    moved(original)
