"""A forget takes all that it says, and nothing else."""

import msgspec
import pytest

from afterword.times import DAY
from afterword_core.records import Command
from afterword_streams.consolidate.commands import decision
from afterword_streams.consolidate.workspace import Workspace
from tests.rules.history import POLICY, SCOPE, History, at_once, home, said

BOTH = "I live in Leeds and I have diabetes."


def leeds(day=1, quote=BOTH, turn="t"):
    return home(day, "Leeds", turn=turn, quote=quote)


def diabetes(day=1, quote=BOTH, turn="t"):
    return said(day, "Has diabetes", "condition", "diabetes", turn=turn, quote=quote)


def quotes(history):
    return [source.quote for each in history.memories() for source in each.sources]


def forget_of(history, text, day=9):
    command = Command("c", SCOPE, "forget", day * DAY, day * DAY, memory_id=history.the(text).id)
    return at_once(decision(Workspace(history.store, SCOPE), command, POLICY))


@pytest.mark.parametrize(
    ("sentence", "staying", "forgotten", "left"),
    [
        (BOTH, "Lives in Leeds", "Has diabetes", "I live in Leeds …"),
        ("I'm diabetic and I live in Leeds.", "Lives in Leeds", "Has diabetes", "… and I live in Leeds."),
        (
            "I live in Leeds, my sugar is sky-high",
            "Lives in Leeds",
            "Has hyperglycaemia",
            "I live in Leeds, …",
        ),
        ("我住在利兹也有糖尿病", "我住在利兹", "有糖尿病", "我住在利兹 …"),
    ],
)
def test_forgotten_words_leave_the_quote_of_a_memory_that_stays(sentence, staying, forgotten, left):
    history = History([said(1, text, turn="t", quote=sentence) for text in (staying, forgotten)])
    history.command(2, "forget", history.the(forgotten))
    assert (history.texts(), quotes(history)) == ([staying], [left])


def test_a_quote_that_has_none_of_the_forgotten_words_stays_whole():
    history = History([leeds(quote="I moved up north to Leeds"), diabetes(quote="I have diabetes")])
    history.command(2, "forget", history.the("Has diabetes"))
    assert quotes(history) == ["I moved up north to Leeds"]


def test_the_words_leave_earlier_turns_that_name_the_fact_and_not_later_ones():
    walks = said(2, "Walks to work", quote="For my diabetes I walk to work")
    history = History(diabetes(), walks)
    history.command(3, "forget", history.the("Has diabetes"))
    assert "diabet" not in msgspec.json.encode(history.entries).decode()
    history.extract(said(4, "Swims", quote="I swim for my diabetes"))
    assert quotes(history) == ["… I walk to work", "I swim for my diabetes"]


def test_the_words_leave_a_session_that_was_still_on_its_way():
    history = History(diabetes(quote="I have diabetes", turn="first"))
    history.command(3, "forget", history.the("Has diabetes"))
    history.extract([leeds(2), diabetes(2)])
    assert quotes(history) == ["I live in Leeds …"]


@pytest.mark.parametrize("forget_first", [True, False])
@pytest.mark.parametrize(
    "again", [[leeds(), diabetes()], [leeds()], [leeds(quote="in Leeds and I have diabetes")]]
)
def test_the_words_stay_out_of_a_replay_however_it_reads_the_turn(again, forget_first):
    walks = said(2, "Walks to work", quote="For my diabetes I walk to work")
    forget = forget_of(History([leeds(), diabetes()], walks), "Has diabetes")
    replay = History() if forget_first else History(again, walks)
    replay.add([forget])
    replay.extract(again, walks)
    assert replay.texts() == ["Lives in Leeds", "Walks to work"]
    assert "diabet" not in msgspec.json.encode(replay.entries).decode()


def test_a_request_in_chat_takes_the_words_out_of_other_quotes_too():
    history = History([leeds(), diabetes()], said(3, "diabetes", forgets=True))
    assert quotes(history) == ["I live in Leeds …"]


def test_an_expired_memory_that_is_cleared_away_leaves_other_quotes_whole():
    sentence = "I live in Leeds and fly on Monday"
    history = History([leeds(quote=sentence), said(1, "Flies on Monday", turn="t", quote=sentence, until=2)])
    history.sweep(100)
    assert quotes(history) == [sentence]


def test_forgetting_an_old_stretch_of_a_fact_leaves_the_one_that_holds_now():
    history = History(home(1, "Paris"), home(2, "Rome"), home(3, "Paris"))
    history.command(4, "forget", history.memories()[0])
    assert history.spans() == [("Lives in Rome", 2, 3), ("Lives in Paris", 3, None)]


def test_forgetting_the_version_before_a_correction_leaves_the_correction():
    history = History()
    history.command(1, "remember", content="I live in Leeds with Tom.")
    history.command(2, "correct", history.memories()[0], "I live in Leeds.")
    history.command(3, "forget", history.memories("superseded")[0])
    assert history.spans() == [("I live in Leeds.", 2, None)]


def test_a_retraction_that_is_repeated_after_its_forget_ends_no_earlier_than_it_begins():
    first, again = (said(day, "Left Rome", "home", "Rome", retracts=True) for day in (2, 5))
    history = History(first)
    history.command(3, "forget", history.the("Left Rome"))
    history.extract(again)
    assert history.spans() == [("Left Rome", 5, 5)]
