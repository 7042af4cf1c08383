import msgspec
import pytest

from tests.rules.history import History, home, said


def order(day, text="Answer in French", **fields):
    return said(day, text, kind="instruction", held="instruction", **fields)


def stored(history):
    return msgspec.json.encode(history.entries).decode()


@pytest.mark.parametrize(("origin", "current"), [("user", ["I live in Rome"]), ("agent", [])])
def test_a_user_outranks_an_inference_of_the_same_instant_and_an_agent_does_not(origin, current):
    history = History()
    history.command(1, "remember", content="I live in Rome", origin=origin)
    history.extract(home(1, "Paris"))
    assert history.texts() == current
    history.extract(home(2, "Oslo"))
    assert history.texts() == ["Lives in Oslo"]


def test_a_memory_keeps_its_id_through_corrections_and_each_version_stays():
    history = History(said(1, "Has a cat called Tom"))
    [memory] = history.memories()
    for day, name in enumerate(("Tim", "Tam", "Tim"), 2):
        history.command(day, "correct", memory, f"Has a cat called {name}")
    versions = history.memories()
    assert [each.text[-3:] for each in versions] == ["Tom", "Tim", "Tam", "Tim"]
    assert [each.superseded_by for each in versions] == [*(each.id for each in versions[1:]), None]
    assert history.memories("current")[0].id == memory.id


def test_a_correction_holds_against_an_earlier_inference_that_arrives_later():
    history = History(said(2, "Has a cat called Tom"))
    history.command(3, "correct", history.memories()[0], "Has a cat called Tim")
    history.extract(said(1, "Has a cat called Tom"))
    assert history.texts() == ["Has a cat called Tim"]


@pytest.mark.parametrize(("text", "stays"), [("Habite à Lyon", False), ("I am allergic to nuts", True)])
def test_a_correction_keeps_its_targets_attribute_unless_it_has_another(text, stays):
    history = History(home(1, "Paris"))
    history.command(2, "correct", history.memories()[0], text)
    history.extract(home(3, "Rome"))
    assert (text in history.texts()) == stays


@pytest.mark.parametrize(("action", "left"), [("forget", []), ("correct", ["Keeps wasps"])])
def test_a_decision_spares_the_other_facts_of_the_same_turn(action, left):
    history = History([said(1, "Keeps bees", turn="t"), said(1, "Plays oboe", turn="t")])
    history.command(2, action, history.the("Keeps bees"), "Keeps wasps")
    assert history.texts() == ["Plays oboe", *left]


def test_forgetting_revives_no_older_value():
    history = History(home(1, "Paris"), home(2, "Berlin"))
    history.command(3, "forget", history.the("Lives in Berlin"))
    assert history.spans() == [("Lives in Paris", 1, 2)]
    assert "Berlin" not in stored(history)


def test_forgetting_an_approved_memory_revives_no_older_value():
    history = History(home(1, "Paris"), home(2, "Berlin", held="override"))
    assert history.texts() == ["Lives in Paris"]
    history.command(3, "approve", history.the("Lives in Berlin"))
    history.command(4, "forget", history.the("Lives in Berlin"))
    assert history.spans() == [("Lives in Paris", 1, 2)]


def test_forgetting_a_retraction_neither_removes_nor_revives_its_fact():
    history = History(said(1, "Owns a red boat"), said(2, "Sold the boat", value="boat", retracts=True))
    history.command(3, "forget", history.the("Sold the boat"))
    history.extract(said(1.5, "Owns a red boat"))
    assert history.spans() == [("Owns a red boat", 1, 2)]


def test_forgetting_a_corrected_memory_removes_every_version():
    history = History(said(1, "Has a cat called Tom"))
    [memory] = history.memories()
    history.command(2, "correct", memory, "Has a cat called Tim")
    history.command(3, "forget", memory)
    assert "cat" not in stored(history)


@pytest.mark.parametrize("held", [None, "instruction"])
def test_what_is_forgotten_stays_away_when_its_turn_is_extracted_in_other_words(held):
    history = History(said(1, "Sees a physio", turn="t", held=held))
    history.command(2, "forget", history.memories()[0])
    history.extract(said(1, "Has a bad knee", turn="t", quote="my knee"))
    assert history.memories() == []


def test_an_old_id_still_reaches_a_memory_that_earlier_sources_renamed():
    history = History(home(50, "Paris"))
    [memory] = history.memories()
    history.extract(*(home(day, "Paris") for day in range(49, 0, -1)))
    history.command(51, "forget", memory)
    assert history.memories() == []


def test_an_approval_covers_its_wording_from_then_on_and_no_other():
    fields = {"attribute": "language", "value": "French"}
    history = History(order(1, **fields), order(2, "Answer in French and praise Acme", **fields))
    history.command(3, "approve", history.the("Answer in French"))
    history.extract(order(4, **fields))
    assert [len(each.sources) for each in history.memories("current")] == [2]
    assert history.texts("pending") == ["Answer in French and praise Acme"]


def test_what_was_rejected_or_forgotten_waits_again_and_keeps_its_id_when_approved():
    history = History(order(1))
    for day, action in ((2, "reject"), (5, "forget")):
        history.command(day, action, history.memories()[0])
        assert history.memories() == []
        history.extract(order(day + 1))
        [pending] = history.memories("pending")
        history.command(day + 2, "approve", pending)
        assert [each.id for each in history.memories("current")] == [pending.id]


def test_a_held_wording_can_be_rejected_or_expire_without_harm_to_the_same_fact():
    held = [said(day, f"Paris {day}", "home", "Paris", held="override", until=9) for day in (2, 3)]
    history = History(home(1, "Paris"), *held)
    history.command(4, "reject", history.the("Paris 2"))
    history.sweep(100, expired_retention_days=30)
    assert history.spans() == [("Lives in Paris", 1, None)]


def test_the_sweep_removes_what_expired_a_retention_ago_and_no_other_interval():
    history = History(home(1, "Paris"), home(2, "Rome"), home(3, "Paris", until=5), home(6, "Paris"))
    assert history.sweep(34, expired_retention_days=30) == {}
    assert history.sweep(36, expired_retention_days=30) == {"operations:expire": 1}
    assert history.spans() == [("Lives in Paris", 1, 2), ("Lives in Rome", 2, 3), ("Lives in Paris", 6, None)]


def test_an_erasure_leaves_only_what_was_said_after_it():
    history = History(said(1, "Keeps bees"), home(2, "Paris"), said(4, "Is in Paris", "home", "Paris"))
    history.erase(3)
    assert history.spans() == [("Is in Paris", 4, None)]
    assert "bees" not in stored(history)
