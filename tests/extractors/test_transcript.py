"""What the model is shown of a chat."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword.text import estimate_tokens
from afterword_extractors.prompts.outline import MOST_TOKENS, outline
from afterword_extractors.prompts.pastes import folded
from afterword_extractors.prompts.transcript import shown_tokens, transcript
from tests.extractors.rig import window
from tests.support.model_server import Request

FILLER = "There is a good deal that could be said about this, and people differ on it. " * 12
FILLER_JA = "これについては色々な考え方があり、人によって意見が分かれるところです。" * 12
LONG_ANSWER = "I think I will have to take the second one because my knee is still bad after the operation."
CODE = "\n".join(f"def step_{n}(rows):\n    total = sum(rows) * {n}\n\n    return total" for n in range(12))
LOG = "\n".join(f"2026-03-02 09:00:{n:02} INFO worker is waiting for the queue to fill" for n in range(30))
TRACE = "\n".join(f"\tat com.example.shop.Cart.add{n}(Cart.java:{n})" for n in range(30))
JSON = "{\n" + "\n".join(f'  "field{n}": "value {n}",' for n in range(30)) + "\n}"


def shown(*lines):
    text = transcript(list(enumerate(window(*lines).turns)))
    return {turn.number: turn.content for turn in Request("", {}, {"messages": [{"content": text}]}).turns}


@pytest.mark.parametrize(
    ("turn", "answer", "needed"),
    [
        (f"{FILLER}Are you still in Porto?", "yes", ["Are you still in Porto?"]),
        (f"Are you still in Porto? {FILLER}", "yes", ["Are you still in Porto?"]),
        (f"{FILLER}Are you vegan?\n\n{FILLER}", f"Yes. {LONG_ANSWER}", ["Are you vegan?"]),
        (
            f"{FILLER}I can book Dr. Lee on Friday at 9. Does that suit?",
            "that works",
            ["Dr. Lee on Friday at 9"],
        ),
        (f"{FILLER}I can book Friday at 9. Does that suit?", f"That works. {LONG_ANSWER}", ["Friday at 9"]),
        (f"I suggest the night train. {FILLER}Let me know.", "that works", ["the night train"]),
        (
            f"{FILLER}The Belem flat has a lift and a garden. {FILLER}",
            "Belem then",
            ["Belem flat has a lift"],
        ),
        (f"{FILLER}Wohnst du noch in Graz?", "ja", ["Wohnst du noch in Graz?"]),
        (f"{FILLER}هل تسكن في عمان؟ {FILLER}", "نعم", ["هل تسكن في عمان؟"]),
        (f"{FILLER_JA}今も大阪にお住まいですか。", "はい", ["今も大阪にお住まいですか。"]),
        (f"{FILLER_JA}\n①新幹線。{FILLER_JA}\n②夜行バス。{FILLER_JA}", "二番目で", ["①新幹線", "②夜行バス"]),
        (f"Use pnpm.\n```\n{CODE}\n```\nShall I always use it?", "sí", ["Use pnpm.", "always use it?"]),
    ],
    ids=range(12),
)
def test_an_answer_keeps_its_meaning_though_most_of_the_turn_is_left_out(turn, answer, needed):
    kept = shown(f"A: {turn}", answer)[0]
    assert [each for each in needed if each not in kept] == []
    assert estimate_tokens(kept) <= MOST_TOKENS + 10 < estimate_tokens(turn)


@pytest.mark.parametrize("marks", [("1. ", "2. ", "3. "), ("- ",) * 3, ("### ",) * 3, ("a) ", "b) ", "c) ")])
def test_every_option_of_a_list_is_named_in_order(marks):
    names = ["Hiking hut", "Lake hotel", "City flat"]
    options = "\n".join(f"{mark}**{name}**: {FILLER}" for mark, name in zip(marks, names, strict=True))
    kept = shown(f"A: {FILLER}\n{options}\n{FILLER}", "the second one")[0]
    assert sorted(names, key=kept.index) == names


@pytest.mark.parametrize(
    ("reply", "needed"),
    [
        (f"{FILLER}Bake it for 35 minutes at 190 C. {FILLER}", ["35 minutes at 190 C"]),
        (f"{FILLER}Try the one by Ann Leckie first. {FILLER}", ["Ann Leckie"]),
        (f"{FILLER}The payment was denied. {FILLER}", ["payment was denied"]),
        (f"{FILLER_JA}予約はできませんでした。", ["予約はできませんでした"]),
        (
            f"{FILLER}\n```python\n# Retries the upload\n{CODE[:200]}\n```\n{FILLER}",
            ["step_0", "Retries the upload"],
        ),
        (f"{FILLER}\n```sh\npip install httpx==0.27\n```\n{FILLER}", ["pip install httpx==0.27"]),
    ],
    ids=range(6),
)
def test_an_outline_keeps_names_numbers_outcomes_and_what_code_does(reply, needed):
    assert [each for each in needed if each not in outline(reply)] == []


def test_a_table_loses_its_padding():
    table = "| Item     | Cost    | |\n|:---|---|--|\n| Rent     | $1,200     | |\n| Food | $400 | weekly |\n"
    assert "Rent: $1,200; Food: $400, weekly" in outline(f"{FILLER}\n{table}{FILLER}")


@pytest.mark.parametrize(("answer", "kept"), [("Yes please. " + LONG_ANSWER, True), (LONG_ANSWER, False)])
def test_the_question_after_a_list_is_shown_only_if_the_answer_leans_on_it(answer, kept):
    reply = f"1. Hut: {FILLER}\n2. Hotel: {FILLER}\n3. Flat: {FILLER}\nWould you like more?"
    assert ("Would you like more?" in shown(f"A: {reply}", answer)[0]) == kept


def test_a_short_reply_is_whole_even_if_nobody_answers_it():
    assert shown(FILLER, "A: Try Lyon.") == {0: FILLER, 1: "Try Lyon."}


@pytest.mark.parametrize("paste", [CODE, LOG, TRACE, JSON, f"```\n{CODE}\n```", "Zm9v" * 400], ids=range(6))
@pytest.mark.parametrize(
    "fact",
    [
        "btw im on python 3.12 and i work at Norvik",
        "my team owns billing_service (the one in k8s)",
        "    I am allergic to peanuts",
        "我用Node.js，住在北京",
        "uso node.js",
        "at 09:00:12 my laptop froze",
        "allergies: nuts/eggs/milk",
    ],
)
def test_a_paste_is_folded_and_what_is_typed_around_it_is_kept(paste, fact):
    said = "\n".join([fact, paste, fact, paste, fact])
    kept = shown(said)[0]
    assert kept.count(fact) == 3
    assert len(kept) < len(said) / 2


def test_a_line_between_two_fenced_pastes_is_kept_even_if_it_looks_like_code():
    assert "home = Graz" in folded(f"```\n{CODE}\n```\nhome = Graz\n```\n{CODE}\n```")


@pytest.mark.parametrize(
    "line",
    [
        "  - peanuts and eggs, no {n}",
        "2026-03-{n:02} ran 5k in 28:10",
        "08:{n:02} metformin 500mg, with food",
        "Child {n}: Mia, age 7 / allergic",
        "Я живу в Казани, дом {n}",
        "I said it {n} times (really), and it's still true.",
    ],
)
def test_a_users_own_long_list_is_shown_as_said(line):
    said = "```\n" + "\n".join(line.format(n=n) for n in range(1, 25)) + "\n```"
    assert folded(said) == said


@given(
    st.lists(st.sampled_from([FILLER, CODE, "\n", "1. ", "? ", "```", "x" * 900, "。", " ", "\n- a"])),
)
def test_any_turn_gives_an_outline_of_bounded_size(pieces):
    assert estimate_tokens(outline("".join(pieces))) <= 2 * MOST_TOKENS


def test_a_turns_size_is_what_is_shown_but_never_a_tiny_part_of_the_whole():
    said, pasted, reply, essay = window(FILLER, LOG, f"A: {FILLER * 2}", f"A: {FILLER * 200}").turns
    assert shown_tokens(said) == estimate_tokens(FILLER)
    assert shown_tokens(pasted) == estimate_tokens(shown(LOG)[0])
    assert shown_tokens(reply) == MOST_TOKENS
    assert shown_tokens(essay) == estimate_tokens(essay.content) // 16
