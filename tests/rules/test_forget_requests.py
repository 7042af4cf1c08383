"""A request to forget, made in chat."""

from itertools import permutations

import msgspec
import pytest

from tests.rules.history import History, home, said
from tests.rules.judging import Judged

BEES = said(1, "Keeps bees")
FORGET_HOME = said(5, "Where the user lives", "home", forgets=True)


@pytest.mark.parametrize("claims", list(permutations([home(1, "York"), home(2, "Leeds"), FORGET_HOME])))
def test_every_earlier_value_goes_in_any_order_and_what_is_said_later_stays(claims):
    history = History(BEES, *claims, home(6, "Hull"))
    assert [each.text for each in history.memories()] == ["Keeps bees", "Lives in Hull"]
    assert not any(word in msgspec.json.encode(history.entries) for word in (b"York", b"Leeds", b"Where"))
    written = history.written
    history.extract(*claims)
    assert history.written == written


def test_with_no_model_it_goes_by_words_and_reaches_its_own_window():
    request = said(3, "epilepsy", forgets=True)
    history = History(BEES, [said(2, "Has epilepsy"), request])
    assert [each.text for each in history.memories()] == ["Keeps bees"]


def test_a_value_narrows_an_attribute():
    allergies = [said(1, f"Is allergic to {food}", "allergy", food) for food in ("nuts", "eggs")]
    history = History(*allergies, said(2, "The nut allergy", "allergy", "nuts", forgets=True))
    assert history.texts() == ["Is allergic to eggs"]


def test_with_a_model_it_goes_by_meaning():
    pills, request = said(1, "Takes sertraline"), said(2, "Meine Medikamente", forgets=True)
    history = Judged(BEES, pills, request, verdicts={(request.text, pills.text): "same"})
    assert [each.text for each in history.memories()] == ["Keeps bees"]


@pytest.mark.parametrize(("answer", "left"), [("yes", []), ("no", ["current"]), (None, ["pending"])])
def test_a_doubtful_request_needs_a_yes_and_stays_open_with_no_answer(answer, left):
    request = said(5, "Where the user lives", "home", forgets=True, exchange="user: never mind that")
    history = Judged(home(1, "York"), request, checks={request.text: answer})
    assert [each.status for each in history.memories()] == left


def test_it_spares_what_its_own_turn_says_and_other_speakers():
    request = said(5, "Where the user lives", "home", forgets=True, turn="t")
    history = History(home(1, "York"), home(2, "Oslo", subject="Noor"), [request, home(5, "Hull", turn="t")])
    assert [each.text for each in history.memories()] == ["Lives in Oslo", "Lives in Hull"]
