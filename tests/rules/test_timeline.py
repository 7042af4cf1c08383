from itertools import permutations

import msgspec
import pytest

from afterword_core.rules.derive import KEPT_AT_EACH_END
from afterword_core.rules.disputes import Finding, link
from afterword_core.rules.mentions import mentions_of
from tests.rules.history import POLICY, SCOPE, History, home, said


def judged(history, claim, relation):
    """Add the claim with the arbiter's verdict on it and the one current memory."""
    [old] = (each for each in history.entries if each.status == "current")
    [mention] = mentions_of(SCOPE, [claim], POLICY)
    mention, links = link(mention, Finding(old, relation))
    history.add([mention, *links])
    return history


@pytest.mark.parametrize(
    "claims", list(permutations([home(1, "Paris"), home(3, "Berlin"), home(6, "Paris")]))
)
def test_going_back_to_an_old_value_opens_a_new_interval_in_any_order(claims):
    history = History(*claims)
    assert history.spans() == [
        ("Lives in Paris", 1, 3),
        ("Lives in Berlin", 3, 6),
        ("Lives in Paris", 6, None),
    ]
    first, second, third = history.memories()
    assert [each.superseded_by for each in (first, second, third)] == [second.id, third.id, None]


def test_each_operation_is_counted():
    history = History()
    assert history.extract(home(1, "Paris")) == {"operations:add": 1}
    assert history.extract(home(1, "Paris")) == {"operations:noop": 1}
    assert history.extract(home(2, "Paris")) == {"operations:update": 1}
    assert history.extract(home(3, "Rome")) == {"operations:add": 1, "operations:supersede": 1}
    left = said(4, "Left Rome", "home", "Rome", retracts=True)
    assert history.extract(left) == {"operations:retract": 1, "operations:supersede": 1}


def test_a_second_extraction_of_a_turn_changes_nothing_however_it_is_worded():
    history = History(said(1, "Keeps bees", turn="t"))
    history.extract(said(1, "Is a beekeeper", turn="t", quote="bees"))
    assert (history.texts(), history.written) == (["Keeps bees"], 1)


def test_a_retraction_that_arrives_before_its_fact_is_applied():
    history = History(said(5, "Sold the boat", value="boat", retracts=True), said(1, "Owns a red boat"))
    assert history.spans() == [("Owns a red boat", 1, 5), ("Sold the boat", 5, None)]


def test_a_retraction_ends_only_the_value_that_it_names():
    history = History(home(1, "Berlin"), said(2, "No longer lives in Paris", "home", "Paris", retracts=True))
    assert history.texts() == ["Lives in Berlin"]


def test_two_values_at_one_instant_are_disputed_until_one_is_said_again():
    history = History(home(1, "Paris"), home(1, "Rome"))
    assert history.texts("disputed") == ["Lives in Paris", "Lives in Rome"]
    history.extract(home(2, "Rome"))
    assert (history.texts(), history.texts("superseded")) == (["Lives in Rome"], ["Lives in Paris"])


def test_a_fact_that_expired_and_was_said_again_disputes_nothing():
    history = History(home(1, "Paris", until=2), home(5, "Paris", until=9), home(6, "Rome"))
    assert (history.texts(day=7), history.texts("expired", day=7)) == (["Lives in Rome"], ["Lives in Paris"])


def test_a_record_stays_bounded_and_keeps_its_first_and_newest_sources():
    history, sizes = History(), []
    for days in (range(100, 150), range(150, 200)):
        history.extract(*(said(day, f"Paris, take {day}", "home", "Paris") for day in days))
        sizes.append(max(len(msgspec.json.encode(each)) for each in history.entries))
    [memory] = history.memories()
    assert memory.text == "Paris, take 199"
    assert [each.turn_id[:3] for each in memory.sources[:: len(memory.sources) - 1]] == ["100", "199"]
    assert len(memory.sources) == 2 * KEPT_AT_EACH_END
    assert sizes[1] < 1.2 * sizes[0]


def test_uncited_repeats_still_put_off_the_expiry():
    history = History(*(said(day, "Keeps bees", until=day + 3) for day in range(1, 60, 2)))
    assert (history.spans(), history.texts(day=61)) == ([("Keeps bees", 1, None)], ["Keeps bees"])


def test_a_late_rival_among_uncited_repeats_ends_the_fact_until_the_next_one():
    history = History(*(home(day, "Paris") for day in range(1, 21)), home(10.5, "Berlin"))
    assert history.spans() == [
        ("Lives in Paris", 1, 10.5),
        ("Lives in Berlin", 10.5, 11),
        ("Lives in Paris", 11, None),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            ("Is allergic to shellfish", "allergy", "shellfish"),
            ("Is allergic to sesame", "allergy", "sesame"),
        ),
        (("Has tried 3 Korean restaurants",), ("Has tried 4 Korean restaurants",)),
        (("Likes jazz", "likes", "jazz"), ("Dislikes free jazz", "dislikes", "free jazz")),
    ],
)
def test_a_wrong_verdict_of_same_loses_no_fact(old, new):
    assert judged(History(said(1, *old)), said(2, *new), "same").texts() == [old[0], new[0]]


def test_no_verdict_ends_an_episode():
    history = History(said(1, "Failed the driving test", kind="episode"))
    assert len(judged(history, said(9, "Passed the driving test"), "replaces").texts()) == 2


def test_a_replacement_that_is_older_than_the_stored_fact_is_the_one_that_ends():
    history = judged(History(said(9, "Drives a Golf")), said(1, "Drives a Clio"), "replaces")
    assert history.spans() == [("Drives a Clio", 1, 9), ("Drives a Golf", 9, None)]


def test_a_users_own_statement_settles_a_conflict():
    history = judged(History(said(1, "Has two cats")), said(2, "Has three cats"), "conflicts")
    history.command(3, "remember", content="Has two cats", origin="agent")
    assert len(history.texts("disputed")) == 2
    history.command(4, "remember", content="Has two cats")
    assert (history.texts(), history.texts("superseded")) == (["Has two cats"], ["Has three cats"])
