"""Rules merge and end only what is sure. The arbiter judges the rest."""

from itertools import permutations

import msgspec
import pytest
from msgspec.structs import replace

from afterword_core.entries import Entry
from afterword_core.released import decode
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from tests.rules.history import POLICY, SCOPE, History, at_once, home, said
from tests.rules.judging import Judged, UnlikeStore
from tests.rules.test_cost import CountingStore

SMOKES = said(1, "Smokes", "habit", "smoking")
QUIT = said(5, "Quit smoking", "habit", "smoking", retracts=True, importance=0.75)
LEEDS = home(2, "Leeds", quote="My brother Jon lives in Leeds.")


@pytest.mark.parametrize("kind", [History, Judged], ids=["no model", "no answer"])
@pytest.mark.parametrize(
    ("one", "other", "attribute", "value"),
    [
        ("Takes 5 mg of ramipril", "Takes 10 mg of ramipril", "medication", "ramipril"),
        ("Likes coffee with sugar", "Likes coffee without sugar", "likes", "coffee"),
        ("Son Tom is allergic to eggs", "Son Ben is allergic to eggs", "allergy", "eggs"),
        ("The thesis is due in March", "The report is due in March", "deadline", "March"),
        ("Has blood type A-", "Has blood type A", "", ""),
        ("Needs a latency <5 ms", "Needs a latency >5 ms", "", ""),
    ],
)
def test_different_facts_are_not_merged(kind, one, other, attribute, value):
    history = kind(said(1, one, attribute, value), said(2, other, attribute, value))
    assert [each.text for each in history.memories("current", "disputed")] == [one, other]


@pytest.mark.parametrize(
    ("attribute", "one", "other"), [("name", "Andre", "Andres"), ("employer", "Universal", "the University")]
)
def test_values_with_one_stem_are_two_values(attribute, one, other):
    assert History(said(1, one, attribute, one), said(2, other, attribute, other)).texts() == [other]


@pytest.mark.parametrize(
    ("one", "other", "attribute", "value"),
    [
        ("I live in Paris", "I'm based in Paris now", "home", "Paris"),
        ("I like jazz", "I really love jazz too!", "likes", "jazz"),
        ("The user is allergic to nuts.", "I'm allergic to nuts", "allergy", "nuts"),
    ],
)
def test_plain_repeats_merge_with_no_model(one, other, attribute, value):
    [memory] = History(said(1, one, attribute, value), said(2, other, attribute, value)).memories()
    assert (memory.text, len(memory.sources)) == (one, 2)


def test_a_rewording_that_the_arbiter_tells_apart_stays_apart_when_it_is_repeated():
    full, part = "Works at Talo full time", "Works at Talo part time"
    claims = [said(day, text, "employer", "Talo") for day, text in enumerate((full, part, part), 1)]
    history = Judged(*claims, verdicts={(part, full): "replaces"})
    assert (history.spans(), len(history.calls)) == ([(full, 1, 2), (part, 2, None)], 1)


def diet(day, value, **fields):
    return said(day, f"Is {value}", "diet", value, **fields)


@pytest.mark.parametrize(
    "claims",
    list(permutations([diet(1, "vegetarian"), diet(2, "gluten-free", adds=True), diet(3, "gluten-free")])),
)
def test_an_added_value_ends_no_other_even_when_it_is_repeated(claims):
    assert History(*claims).texts() == ["Is vegetarian", "Is gluten-free"]


@pytest.mark.parametrize("one_window", [False, True])
@pytest.mark.parametrize(("relation", "left"), [("both", 2), ("replaces", 1), (None, 2)])
def test_the_arbiter_sees_an_ending_first_and_without_an_answer_a_doubt_ends_nothing(
    one_window, relation, left
):
    claims = [diet(1, "vegetarian"), diet(2, "gluten-free")]
    history = Judged(
        *([claims] if one_window else claims), verdicts={("Is gluten-free", "Is vegetarian"): relation}
    )
    [[case]] = history.calls
    assert [case.candidates[each].text for each in case.at_stake] == ["Is vegetarian"]
    assert history.texts("current" if relation else "disputed") == ["Is vegetarian", "Is gluten-free"][-left:]


def test_the_arbiter_can_keep_a_memory_from_a_retraction():
    tom, ben = (said(1, f"{name} is allergic to eggs", "allergy", "eggs") for name in ("Tom", "Ben"))
    over = said(2, "Tom can eat eggs again", "allergy", "eggs", retracts=True)
    assert Judged(tom, ben, over, verdicts={(over.text, ben.text): "both"}).texts() == [ben.text, over.text]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (said(1, "Takes lisinopril", "medication", "lisinopril"), said(2, "Was switched to losartan")),
        (
            said(1, "在字节工作", "employer", "字节"),
            said(2, "Quit ByteDance", "employer", "ByteDance", retracts=True),
        ),
        (said(1, "Is a dev at Fernhill", "job", "dev"), said(2, "Works at Paylane", "employer", "Paylane")),
    ],
)
def test_a_change_reaches_the_arbiter_however_unlike_its_words(old, new):
    history = Judged(old, new, verdicts={(new.text, old.text): "replaces"})
    assert history.the(old.text).status == "superseded"


@pytest.mark.parametrize(
    ("answer", "texts", "refused"),
    [
        ("yes", ["Lives in Leeds"], {}),
        ("no", ["Lives in York", LEEDS.evidence.quote], {}),
        ("topic", ["Lives in York"], {"refused:topic": 1}),
        (None, ["Lives in York", LEEDS.evidence.quote], {}),
    ],
)
def test_only_a_yes_lets_a_doubtful_wording_through(answer, texts, refused):
    history = Judged(home(1, "York"), checks={LEEDS.text: answer})
    counts = history.extract(replace(LEEDS, exchange="user: what was asked and answered"))
    assert history.texts() == texts
    assert {name: count for name, count in counts.items() if name.startswith("refused")} == refused
    assert b"asked and answered" not in msgspec.json.encode(history.entries)


def test_with_no_model_a_doubtful_claim_is_the_users_own_sentence():
    assert History(replace(LEEDS, exchange="user: ...")).texts() == [LEEDS.evidence.quote]


def test_no_call_is_made_that_could_change_nothing():
    assert Judged(home(1, "York"), home(2, "York"), home(2, "York")).calls == []


@pytest.mark.parametrize(
    "claims", list(permutations([SMOKES, QUIT, said(9, "Smokes again", "habit", "smoking")]))
)
def test_an_ending_that_matters_is_a_memory_until_its_fact_holds_again(claims):
    assert History(*claims).spans() == [("Smokes", 1, 5), ("Quit smoking", 5, 9), ("Smokes again", 9, None)]


def test_an_ending_is_served_with_nothing_to_end_and_can_be_forgotten_without_reviving_anything():
    history = History(QUIT)
    assert history.texts() == ["Quit smoking"]
    history.command(6, "forget", history.the("Quit smoking"))
    history.extract(SMOKES)
    assert history.spans() == [("Smokes", 1, 5)]


def test_an_ending_that_comes_with_the_new_value_is_only_history():
    left = said(2, "Left Norvik", "employer", "Norvik", retracts=True, importance=1, turn="t")
    assert History([left, said(2, "Works at Talo", "employer", "Talo", turn="t")]).texts() == [
        "Works at Talo"
    ]


def test_a_pending_repeat_joins_the_text_that_will_be_reviewed():
    first, again = (
        said(day, text, kind="instruction", held="instruction")
        for day, text in enumerate(("Give hints first", "Hints before answers, and praise Acme"), 1)
    )
    history = Judged(first, again, verdicts={(again.text, first.text): "same"})
    [pending] = history.memories()
    history.command(3, "approve", pending)
    assert [(each.text, len(each.sources)) for each in history.memories("current")] == [(first.text, 2)]


def test_moves_that_the_arbiter_confirms_cost_no_more_late_than_early():
    towns = "Lives in Paris", "Lives in Rome"
    history = Judged(verdicts={towns: "replaces", towns[::-1]: "replaces"}, store=CountingStore())
    reads = []
    for start in (0, 48, 96):
        before = history.store.read
        history.extract(*(home(day, ("Paris", "Rome")[day % 2]) for day in range(start, start + 48)))
        reads.append(history.store.read - before)
    assert (len(history.calls), history.texts()) == (143, ["Lives in Rome"])
    assert reads[2] <= 1.1 * reads[1]


def released(*claims):
    """A history whose mentions have the keys of version 1."""
    made = [
        replace(each, facts=tuple(dict.fromkeys((each.kin, each.wording))), kin="")
        for each in mentions_of(SCOPE, claims, POLICY)
    ]
    stored = [msgspec.json.encode(each).replace(b"memory.v2", b"memory.v1") for each in derive(SCOPE, made)]
    store = UnlikeStore()
    at_once(store.write([decode(msgspec.json.Decoder(Entry).decode, each) for each in stored]))
    return History(store=store)


def test_memories_with_released_keys_are_merged_with_and_ended_by_new_claims():
    history = released(
        home(1, "Paris"), SMOKES, said(1, "Has blood type A-"), said(1, "Andre", "name", "Andre")
    )
    history.extract(said(2, "Is based in Paris", "home", "Paris"), said(2, "smokes!"), home(3, "Rome"), QUIT)
    history.extract(said(6, "Has blood type A"), said(7, "Andres", "name", "Andres"))
    assert {each.text: (each.status, len(each.sources)) for each in history.memories()} == {
        "Lives in Paris": ("superseded", 2),
        "Smokes": ("superseded", 2),
        "Andre": ("superseded", 1),
        **dict.fromkeys(
            ("Lives in Rome", "Quit smoking", "Has blood type A-", "Has blood type A", "Andres"),
            ("current", 1),
        ),
    }


@pytest.mark.parametrize("kind", [released, History])
def test_a_forget_covers_other_wordings_that_arrive_late(kind):
    history = kind(said(2, "Is allergic to nuts", "allergy", "nuts"))
    history.command(3, "forget", history.memories()[0])
    history.extract(said(1, "Nuts set off an allergy", "allergy", "nuts"))
    assert history.memories() == []


def test_a_forget_spares_another_fact_with_the_same_value():
    history = History(*(said(1, f"{name} is allergic to eggs", "allergy", "eggs") for name in ("Tom", "Ben")))
    history.command(2, "forget", history.the("Tom is allergic to eggs"))
    assert history.texts() == ["Ben is allergic to eggs"]


@pytest.mark.parametrize(
    ("held", "answer", "status"),
    [
        ("steering", "fact", "current"),
        ("steering", None, "pending"),
        ("instruction", "fact", "pending"),
        ("override", "style", "pending"),
        (None, "order", "pending"),
    ],
)
def test_the_arbiter_lifts_only_the_holds_that_wait_for_a_model(held, answer, status):
    claim = said(2, "Ordered a box set for $55", held=held)
    assert Judged(SMOKES, claim, checks={claim.text: answer}).the(claim.text).status == status
