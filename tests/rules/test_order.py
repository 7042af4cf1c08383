"""The order of arrival and duplicates do not matter."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from afterword.times import DAY
from afterword_core.records import Command
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import link, mentions_of
from afterword_streams.consolidate.commands import decision
from afterword_streams.consolidate.workspace import Workspace
from tests.rules.history import POLICY, SCOPE, History, at_once, said, without_keys

STATEMENTS = [
    *({"text": f"Lives in {city}", "attribute": "home", "value": city} for city in ("Paris", "Rome", "Oslo")),
    {"text": "Is based in Paris", "attribute": "home", "value": "Paris"},
    {"text": "Lives in Rome"},
    {"text": "Left Paris", "attribute": "home", "value": "Paris", "retracts": True},
    {"text": "Has no home", "attribute": "home", "retracts": True},
    {"text": "Likes tea", "attribute": "likes", "value": "tea", "kind": "preference"},
    {"text": "Dislikes tea", "attribute": "dislikes", "value": "tea", "kind": "preference"},
    {"text": "Owns a red boat"},
    {"text": "Sold the boat", "value": "boat", "retracts": True},
    {"text": "Noor lives in Oslo", "attribute": "home", "value": "Oslo", "subject": "Noor"},
    {"text": "Ran a race", "kind": "episode", "happened_on": "2026-03-01"},
    {"text": "Lives in Oslo", "attribute": "home", "value": "Oslo", "held": "override"},
]
DAYS = st.integers(1, 8)
TURNS = st.tuples(
    DAYS,
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=2),
    st.sampled_from(["extracted", "extracted", "user", "agent"]),
    st.sampled_from([None, None, None, 2]),
    st.none()
    | st.tuples(st.sampled_from(["same", "replaces", "conflicts", "both"]), st.sampled_from(STATEMENTS[:5])),
)


def mentions(number, day, statements, origin="extracted", lifetime=None, verdict=None):
    """`verdict` links the first statement to another, as the arbiter would."""
    claims = [said(day, **each, turn=f"t{number}", until=lifetime and day + lifetime) for each in statements]
    first, *rest = mentions_of(SCOPE, claims, POLICY, origin)
    if verdict and not first.claim.retracts:
        relation, [other] = verdict[0], mentions("other", day, [verdict[1]])
        rest.append(link(first, relation, other.facts[0]))
    return [first, *rest]


def arrived(batches):
    history = History()
    for batch in batches:
        history.add(batch)
    return history


def shuffled(data, batches):
    repeats = data.draw(st.lists(st.sampled_from(batches), max_size=6))
    return data.draw(st.permutations(batches + repeats))


@settings(max_examples=150)
@given(st.lists(TURNS, min_size=1, max_size=6), st.data())
def test_every_memory_is_the_same_in_any_order_and_with_any_duplicates(turns, data):
    batches = [mentions(number, *turn) for number, turn in enumerate(turns)]
    history = arrived(shuffled(data, batches))
    whole = derive(SCOPE, [mention for batch in batches for mention in batch])
    assert {replace(each, version=0) for each in history.entries if each.mentions} == set(whole)

    written = history.written
    for batch in batches:
        history.add(batch)
    assert history.written == written


@settings(max_examples=100)
@given(
    st.lists(TURNS, min_size=2, max_size=6),
    st.sampled_from(["forget", "correct", "approve"]),
    DAYS,
    st.data(),
)
def test_a_decision_has_the_same_effect_whatever_arrives_before_or_after_it(turns, action, day, data):
    first, *others = batches = [mentions(number, *turn) for number, turn in enumerate(turns)]
    history = arrived([first])
    statuses = {"forget": (), "correct": ("current", "disputed"), "approve": ("pending",)}[action]
    assume(history.memories(*statuses))
    target = history.memories(*statuses)[0]
    command = Command("c", SCOPE, action, day * DAY, day * DAY, 0, "I live in Lyon", target.id)
    decided = [at_once(decision(Workspace(history.store, SCOPE), command, POLICY))]
    early, late = arrived([first, decided, *others]), arrived([*shuffled(data, batches), decided])
    assert early.memories("current", "disputed", "pending") == late.memories("current", "disputed", "pending")


@settings(max_examples=40)
@given(st.integers(14, 30), st.lists(st.tuples(st.integers(0, 31), st.sampled_from(STATEMENTS))), st.data())
def test_past_the_cap_on_sources_every_memory_is_still_the_same(repeats, others, data):
    paris = STATEMENTS[0], STATEMENTS[3]
    turns = [(day, [paris[day % 5 == 0]]) for day in range(1, repeats)]
    turns += [(day, [statement]) for day, statement in others[:5]]
    batches = [mentions(number, *turn) for number, turn in enumerate(turns)]

    whole = derive(SCOPE, [mention for batch in batches for mention in batch])
    assert without_keys(arrived(shuffled(data, batches)).entries) == without_keys(whole)
