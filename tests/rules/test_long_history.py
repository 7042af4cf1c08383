"""A fact that keeps changing costs the same late as early, and its history stays what the rules say."""

import random

import pytest

from afterword_core.rules import changes
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from tests.rules.history import POLICY, SCOPE, History, at_once, home, said, without_keys
from tests.rules.test_cost import CountingStore
from tests.rules.test_order import STATEMENTS, mentions

TOWNS = "Paris", "Rome"


def left(day, town):
    return said(day, f"Left {town}", "home", town, retracts=True)


LIVES = {
    "two towns": lambda day: [home(day, TOWNS[day % 2], quote=f"I moved to {TOWNS[day % 2]}")],
    "a new town each time": lambda day: [home(day, f"town{day}")],
    "new words each time": lambda day: [said(day, f"Home {day} is {TOWNS[day % 2]}", "home", TOWNS[day % 2])],
    "from one town to the other": lambda day: [home(day, TOWNS[day % 2]), left(day, TOWNS[1 - day % 2])],
    "a taste that flips": lambda day: [said(day, f"Tea {day % 2}", ("likes", "dislikes")[day % 2], "tea")],
    "a habit taken up and dropped": lambda day: [
        said(day, "Smokes", "habit", "smoking", retracts=bool(day % 2))
    ],
    "beside other facts": lambda day: [home(day, TOWNS[day % 2]), said(day, f"Owns record{day}")],
}


def assert_as_derived(history, said):
    assert without_keys(history.entries) == without_keys(derive(SCOPE, said))


def live(history, life, days):
    said = []
    for day in days:
        history.extract(life(day))
        said += mentions_of(SCOPE, life(day), POLICY)
    return said


@pytest.mark.parametrize("name", LIVES)
def test_late_changes_cost_no_more_than_early_ones(name, monkeypatch):
    history, derived, said = History(store=CountingStore()), [], []
    monkeypatch.setattr(changes, "derive", lambda scope, all: derive(scope, derived.extend(all) or all))

    def work(days):
        before = history.store.read, history.written, len(derived)
        said.extend(live(history, LIVES[name], days))
        return [
            now - then
            for now, then in zip((history.store.read, history.written, len(derived)), before, strict=True)
        ]

    end = 1000 if name == "two towns" else 300
    first, _, last = work(range(100)), work(range(100, end - 100)), work(range(end - 100, end))
    assert all(late <= 1.25 * early for early, late in zip(first, last, strict=True)), (first, last)
    assert_as_derived(history, said)


def test_a_long_history_stored_with_plain_keys_is_read_whole_only_once():
    said = mentions_of(SCOPE, [home(day, TOWNS[day % 2]) for day in range(200)], POLICY)
    history = History(store=CountingStore())
    at_once(history.store.write(derive(SCOPE, said)))
    said += live(history, LIVES["two towns"], [200])
    read = history.store.read
    said += live(history, LIVES["two towns"], [201])
    assert history.store.read - read < 20
    assert_as_derived(history, said)


def test_a_forget_and_an_erasure_reach_the_oldest_versions():
    history = History()
    live(history, LIVES["two towns"], range(60))
    history.command(60, "forget", history.the("Lives in Paris"))
    assert {each.text for each in history.memories()} == {"Lives in Rome"}
    live(history, LIVES["two towns"], range(61, 100))
    history.erase(97)
    assert history.spans() == [("Lives in Paris", 98, 99), ("Lives in Rome", 99, None)]


@pytest.mark.parametrize("seed", range(24))
def test_whatever_arrives_in_a_long_history_has_the_effect_that_the_rules_give_it(seed):
    """Mostly moves, and now and then a late turn, a verdict, a command or any other statement."""
    chance, history, said = random.Random(seed), History(), {}
    usual = STATEMENTS[: (4, 6)[seed % 2]]
    usual = [each for each in usual if each.get("attribute")]
    for day in range(1, 80):
        roll = chance.random() if day > 30 else 1
        if roll < 0.04 and (current := history.memories("current")):
            history.command(day, chance.choice(["forget", "correct"]), current[-1], "I live in Lyon")
            said |= {
                each.id: each for entry in history.entries for each in entry.mentions if each.id not in said
            }
        else:
            at = chance.randrange(day) if roll < 0.09 else day
            verdict = (
                (chance.choice(["same", "replaces", "conflicts"]), usual[0]) if 0.09 < roll < 0.1 else None
            )
            statement = chance.choice(STATEMENTS if 0.1 < roll < 0.17 else usual)
            batch = mentions(day, at, [statement], verdict=verdict)
            history.add(batch)
            said |= {each.id: each for each in batch}
        if day > 30 and day % 4 == 3:
            assert_as_derived(history, said.values())
