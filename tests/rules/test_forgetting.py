"""A forget takes all that it says, and nothing else."""

import msgspec
import pytest

from afterword.times import DAY
from afterword_core.entries import Hold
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
    history.sweep(100, expired_retention_days=30)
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


def stored(history):
    return msgspec.json.encode(history.entries).decode().lower()


def recap(day, text, turn=None, kind="chat"):
    return said(day, text, kind="episode", recap=kind, turn=turn)


@pytest.mark.parametrize("in_chat", [False, True])
def test_forgotten_words_leave_a_repeat_that_has_them_and_never_become_its_text(in_chat):
    texts = "I'm vegan.", "I'm vegan because I'm pregnant."
    first, both = (
        said(day, text, "diet", "vegan", quote=text) for day, text in zip((1, 3), texts, strict=True)
    )
    history = History(first, said(2, "I'm pregnant.", quote="I'm pregnant."), both)
    if in_chat:
        history.extract(said(4, "I'm pregnant", forgets=True))
    else:
        history.command(4, "forget", history.the("I'm pregnant."))
    assert history.texts() == ["I'm vegan."] and "pregnan" not in stored(history)


ECHOES = [
    said(2, "Takes pills for lupus every day", "medication", "pills"),
    said(2, "Was diagnosed with lupus in 2019", "condition", "lupus"),
    recap(2, "Recommended sunscreen, given the lupus", kind="reply"),
]
UNRELATED = [
    said(2, "My sister has lupus"),
    said(2, "Tom has lupus"),
    said(2, "Has lupus", subject="Noor"),
    said(9, "Joined a lupus charity"),
    recap(2, "Talked about bees"),
]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("in_chat", [False, True])
def test_a_forget_reaches_the_fact_in_other_memories_and_recaps_whenever_they_arrive(late, in_chat):
    history = History(said(1, "Has lupus"), *(() if late else ECHOES))
    if in_chat:
        history.extract(said(5, "I have lupus", forgets=True))
    else:
        history.extract(*UNRELATED)
        history.command(5, "forget", history.memories()[0])
    history.extract(*ECHOES, *UNRELATED)
    assert sorted(history.texts()) == sorted(each.text for each in UNRELATED)


def test_a_request_that_overtakes_the_session_which_it_is_about_keeps_it_out():
    history = History(said(5, "I have lupus", forgets=True))
    history.extract(said(1, "I have lupus."), said(2, "Walks to work", quote="With my lupus I walk to work"))
    assert history.texts() == ["Walks to work"] and "lupus" not in stored(history)


def test_the_summary_of_the_chat_that_asked_to_forget_does_not_bring_it_back():
    request, summary = (
        said(5, "I have lupus", forgets=True, turn="t"),
        recap(5.01, "Asked to drop the lupus", "t"),
    )
    assert "lupus" not in stored(History(said(1, "Has lupus"), [request, summary]))


@pytest.mark.parametrize(
    ("forgotten", "staying"),
    [
        (home(1, "Berlin"), said(2, "Loves the techno of Berlin")),
        (said(1, "Has a car"), said(2, "Works at a car factory")),
        (said(1, "Is 34", "age", "34"), said(2, "Ran 34 km")),
        (said(1, "Has cats"), said(2, "Is allergic to cats", "allergy", "cats")),
        (recap(1, "Talked about a home in Leeds", "t"), home(1, "Leeds", turn="t")),
    ],
)
def test_a_forget_leaves_another_fact_that_shares_a_word(forgotten, staying):
    history = History([forgotten, staying])
    history.command(3, "forget", history.the(forgotten.text))
    assert history.texts() == [staying.text]


def test_a_hold_hides_a_memory_until_it_is_approved_or_forgets_it_when_rejected():
    history = History(home(1, "York"), home(2, "Leeds"), said(1, "Keeps bees"))
    facts = tuple(each.first.facts[0] for each in history.entries if "York" not in each.text)
    history.add([Hold("hold", 3 * DAY, 3 * DAY, facts, "forget_requested")])
    assert (history.texts(), {each.held_for for each in history.entries}) == ([], {None, "forget_requested"})
    history.command(4, "approve", history.the("Keeps bees"))
    history.command(4, "reject", history.the("Lives in Leeds"))
    assert history.texts() == ["Keeps bees"] and "leeds" not in stored(history)


def test_an_agent_may_rewrite_a_memory_by_adding_the_new_text_and_forgetting_the_old():
    history = History()
    history.command(1, "remember", content="Keeps bees", origin="agent")
    history.command(2, "remember", content="Keeps bees on the roof", origin="agent")
    history.command(2.0001, "forget", history.the("Keeps bees"))
    assert history.texts() == ["Keeps bees on the roof"]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("in_chat", [False, True])
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_memory_that_only_shares_the_forgotten_words_is_hidden_until_someone_decides(
    late, in_chat, decision
):
    bakery = said(2, "Runs a vegan bakery")
    history = History(said(1, "Is vegan"), *(() if late else [bakery]))
    if in_chat:
        history.extract(said(5, "I am vegan", forgets=True))
    else:
        history.command(5, "forget", history.the("Is vegan"))
    history.extract(bakery)
    assert [(each.text, each.status) for each in history.memories()] == [(bakery.text, "pending")]
    history.command(6, decision, history.the(bakery.text))
    assert history.texts() == [bakery.text] * (decision == "approve")
    assert ("vegan" in stored(history)) == (decision == "approve")
