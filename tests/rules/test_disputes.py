"""Which memories the arbiter is shown."""

from afterword.text import estimate_tokens
from afterword_core.ports import Neighbour
from afterword_core.rules.candidates import BUDGET_TOKENS, within_budget
from afterword_core.rules.disputes import candidates
from tests.rules.history import History, said


def entry(*what, **fields):
    return History(said(1, *what, **fields)).entries[0]


def test_candidates_come_by_attribute_then_name_then_likeness_however_low_the_cosine():
    alike, named = entry("Drinks tea"), entry("Is seen by Okafor")
    same_attribute = entry("Takes lisinopril", "medication", "lisinopril")
    draft = entry("Was switched by Okafor to losartan", "medication", "losartan")
    near = [Neighbour(alike, 0.1), Neighbour(named, 0.0), Neighbour(same_attribute, -0.2)]
    assert candidates(draft, near) == [same_attribute, named, alike]


def test_episodes_of_different_times_are_no_candidates_for_each_other():
    trips = {
        when: entry(f"Went to Rome {when}", kind="episode", happened_on=when)
        for when in ("2026-05", "2026-07-02", "2026-06-28/2026-07-04")
    }
    draft = entry("Was in Rome", kind="episode", happened_on="2026-07")
    assert candidates(draft, [Neighbour(each, 0.99) for each in trips.values()]) == [*trips.values()][1:]


def test_the_budget_is_shared_between_claims_and_a_small_users_memories_all_fit():
    stored = [entry(f"Owns a record by the band number {number}") for number in range(200)]
    assert within_budget([], [stored[:20]]) == {each.id for each in stored[:20]}
    shown = within_budget([stored[99]], [stored[:100], stored[100:]])
    assert {stored[number].id for number in (0, 5, 99, 100, 105)} <= shown
    assert sum(estimate_tokens(each.text) for each in stored if each.id in shown) <= BUDGET_TOKENS
