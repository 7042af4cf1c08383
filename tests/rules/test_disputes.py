"""Which memories the arbiter is shown."""

from afterword.text import estimate_tokens
from afterword_core.ports import Neighbour
from afterword_core.rules.candidates import BUDGET_TOKENS, within_budget
from afterword_core.rules.disputes import candidates
from tests.rules.history import History, said


def entry(*what, **fields):
    return History(said(1, *what, **fields)).entries[0]


def test_the_same_attribute_or_a_rare_word_outweighs_a_small_lead_in_cosine():
    alike, named = entry("Drinks tea"), entry("Is seen by Okafor")
    same_attribute = entry("Takes lisinopril", "medication", "lisinopril")
    draft = entry("Was switched by Okafor to losartan", "medication", "losartan")
    near = [Neighbour(alike, 0.1), Neighbour(named, 0.0), Neighbour(same_attribute, 0.0)]
    assert candidates(draft, near) == [same_attribute, named, alike]


def test_shared_words_count_in_a_script_with_no_spaces():
    cats, budget = entry("养了两只猫"), entry("每月买书预算是300元")
    assert candidates(entry("买书预算改成500元"), [Neighbour(cats, 0.9), Neighbour(budget, 0.8)])[0] == budget


def test_past_events_of_different_times_are_no_candidates_for_each_other():
    trips = {
        when: entry(f"Went to Rome {when}", kind="episode", happened_on=when)
        for when in ("1969-05", "1969-07-02", "1969-06-28/1969-07-04")
    }
    draft = entry("Was in Rome", kind="episode", happened_on="1969-07")
    assert candidates(draft, [Neighbour(each, 0.99) for each in trips.values()]) == [*trips.values()][1:]


def test_the_budget_is_shared_between_claims_and_a_small_users_memories_all_fit():
    stored = [entry(f"Owns a record by the band number {number}") for number in range(200)]
    near = [Neighbour(each, 1 - number / 200) for number, each in enumerate(stored)]
    assert within_budget([], [near[:20]]) == {each.id for each in stored[:20]}
    shown = within_budget([stored[99]], [near[:100], near[100:]])
    assert {stored[number].id for number in (0, 5, 99, 100)} <= shown
    assert sum(estimate_tokens(each.text) for each in stored if each.id in shown) <= BUDGET_TOKENS
