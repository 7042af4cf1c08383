"""What a memory says after a repeat, a change or a denial, and how often an event is counted."""

import pytest
from msgspec.structs import replace

from afterword_core.rules import unjudged
from tests.rules.history import History, home, said
from tests.rules.judging import Judged

CLARA, MARAIS = "Lives in Paris with his wife Clara", "Lives in Paris, in a flat near the Bastille"


@pytest.mark.parametrize(
    ("texts", "kept"),
    [
        (["Lives in Paris", CLARA], CLARA),
        ([CLARA, "Lives in Paris", "Is currently based in Paris"], CLARA),
        (["Lives in Paris", "Still lives in Paris now"], "Lives in Paris"),
        ([CLARA, MARAIS], f"{CLARA}. {MARAIS}"),
        (["Lives in Paris with 2 cats", "Lives in Paris with 3 cats"], "Lives in Paris with 3 cats"),
        (["Lives in Paris"] * 8 + [CLARA] + ["Lives in Paris"] * 8, CLARA),
    ],
)
def test_a_repeat_keeps_the_fuller_wording_and_the_first_id(texts, kept):
    first, *rest = (said(day, text, "home", "Paris") for day, text in enumerate(texts))
    [before], [after] = History(first).memories(), History(first, *rest).memories()
    assert (after.id, after.text) == (before.id, kept)


@pytest.mark.parametrize(
    ("old", "new", "relation", "kept"),
    [
        ("Is allergic to wasps", "Has a wasp allergy with swelling", "same", None),
        (
            "Has a wasp allergy with swelling",
            "Is allergic to wasps",
            "same",
            "Has a wasp allergy with swelling",
        ),
        (
            "Takes 50 mg of zinc at night",
            "Now takes 100mg of zinc",
            "replaces",
            "Takes 100 mg of zinc at night",
        ),
        (
            "Son Theo takes Clenil, 50 mcg",
            "His Clenil dose is 100 mcg",
            "replaces",
            "Son Theo takes Clenil, 100 mcg",
        ),
        ("Takes 50 mg of zinc at night", "Takes 100 mg of zinc at noon", "replaces", None),
        ("Weighs 80 kg after Christmas", "Weighs 75 kg", "replaces", None),
    ],
)
def test_a_verdict_keeps_what_still_holds(old, new, relation, kept):
    history = Judged(said(1, old), said(2, new), verdicts={(new, old): relation})
    assert history.texts() == [kept or new]


def test_what_was_kept_of_a_replaced_memory_is_forgotten_with_it():
    old, new = "Takes 50 mg of zinc at night", "Takes 100 mg of zinc"
    history = Judged(said(1, old), said(2, new), verdicts={(new, old): "replaces"})
    history.command(3, "forget", history.the(old))
    assert history.texts() == [new]


def event(day, text, session=None):
    return said(day, text, kind="episode", quote=text, turn=f"{session} {day}")


@pytest.mark.parametrize(
    ("text", "days", "times"),
    [
        ("I just did another 20 push-ups.", [1, 1.01, 1.2], 3),
        ("I just finished a 5 km run.", [1, 8, 15, 22], 4),
        ("I just finished a 5 km run.", range(20), 20),
        ("I just finished a 5 km run.", [1, 1.01], 1),
        ("I ran the Berlin marathon.", [1, 8], 1),
    ],
)
def test_an_event_counts_when_it_happens_and_not_when_it_is_told_or_sent_again(text, days, times):
    history = History(
        *(event(day, text, session) for session in ("first", "first", "resent") for day in days)
    )
    assert [each.times for each in history.memories()] == [times]


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("I am not allergic to penicillin.", "allergy", "penicillin"),
        ("Does not live in Rome", "home", "Rome"),
    ],
)
def test_a_denial_is_a_current_fact(text, attribute, value):
    assert History(said(1, text, attribute, value, retracts=True, importance=0.4)).texts() == [text]


def test_what_was_wrong_is_told_from_what_has_changed():
    text = "I'm not allergic to nuts after all."
    history = History(home(1, "York"), home(2, "Leeds"), said(1, "Is allergic to nuts", "allergy", "nuts"))
    history.extract(said(3, text, "allergy", "nuts after all", retracts=True, quote=text))
    history.command(3, "correct", history.the("Lives in Leeds"), "I live in Hull")
    ended = {each.text: each.corrected for each in history.entries if each.status == "superseded"}
    assert ended == {"Lives in York": False, "Lives in Leeds": True, "Is allergic to nuts": True}


@pytest.mark.parametrize("then", [None, "forget", "correct"])
def test_what_was_corrected_away_may_be_said_again_beside_its_correction(then):
    history = History()
    history.command(1, "remember", content="I am allergic to peanuts.")
    history.command(2, "correct", history.memories()[0], "I am allergic to cashews.")
    history.command(3, "remember", content="I am allergic to peanuts.")
    if then:
        history.command(4, then, history.the("I am allergic to cashews."), "I am allergic to figs.")
    beside = {None: {"cashews"}, "forget": set(), "correct": {"figs"}}[then]
    assert {each.value for each in history.memories("current")} == {"peanuts", *beside}


def test_recaps_neither_end_nor_join_anything_and_nothing_ends_them():
    recaps = [home(day, "Rome", kind="episode", recap="chat", turn=f"t{day}") for day in (2, 3)]
    denial = said(4, "Left Rome", "", "Rome", retracts=True, kind="episode")
    verdicts = {("Lives in Rome", "Lives in York"): "replaces", ("Left Rome", "Lives in Rome"): "replaces"}
    history = Judged(home(1, "York"), *recaps, denial, verdicts=verdicts)
    assert history.texts() == ["Lives in York", "Lives in Rome", "Lives in Rome"]
    history.command(5, "correct", history.the("Lives in Rome"), "I live in Oslo")
    assert [each.recap for each in history.memories("current")] == ["", "chat", "chat"]


def test_a_past_plan_stays_unless_the_tenant_sets_a_limit():
    history = History(said(1, "Flies to Oslo", kind="episode", until=2), said(1, "Likes tea", until=8))
    assert history.sweep(999) == {}
    history.sweep(999, lifetime_days={"fact": 7})
    assert history.texts("expired", day=999) == ["Flies to Oslo"]


def plain(text):
    return said(1, text, quote=text)


def value(attribute, lead):
    return lambda name: said(1, f"{lead} {name}", attribute, name.removeprefix("a "), quote=f"{lead} {name}")


LIVES, MOVED, EATS = value("home", "I live in"), value("home", "I moved to"), value("diet", "I'm")
DOUBTED = [
    (plain("I take 50 mg of sertraline at night."), plain("I now take 100mg of sertraline.")),
    (plain("I have two cats."), plain("I have 3 cats.")),
    (plain("My son is 5."), plain("My son is 7.")),
    (plain("I drink alcohol."), plain("I don't drink alcohol.")),
    (plain("I'm pregnant."), plain("I had a miscarriage.")),
    (EATS("vegan"), EATS("keto")),
    (LIVES("Berlin"), LIVES("Germany")),
    (LIVES("Texas"), LIVES("Austin")),
    (LIVES("Scotland"), LIVES("the UK")),
    (LIVES("Leeds"), LIVES("a small flat")),
]
LEFT_TO_THE_RULES = [
    (plain("I take 50 mg of sertraline."), plain("I take 100 mg of zinc.")),
    (plain("I take 50 mg of zinc."), plain("My sister takes 100 mg of zinc.")),
    (plain("I have two cats."), plain("I have three dogs.")),
    (plain("I drink coffee."), plain("I don't drink coffee after noon.")),
    (plain("I'm pregnant."), plain("My sister had a miscarriage.")),
    (EATS("vegan"), EATS("vegetarian")),
    (LIVES("Berlin"), LIVES("Paris")),
    (LIVES("Berlin"), LIVES("Portugal")),
    (LIVES("Boston"), LIVES("New York")),
    (LIVES("Spain"), LIVES("Germany")),
    (LIVES("Bruges"), MOVED("Germany")),
]


@pytest.mark.parametrize(("old", "new"), DOUBTED + LEFT_TO_THE_RULES, ids=lambda each: each.text)
def test_with_no_model_code_doubts_only_what_may_conflict_or_may_both_hold(old, new):
    [entry] = History(old).entries
    later = replace(new, evidence=said(2, "", quote=new.text).evidence)
    assert unjudged.relation(later, entry) == ("conflicts" if (old, new) in DOUBTED else None)
