"""No text stops the redactor, the guards, the rules or the built-in extractor."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzzing import checks
from tests.fuzzing.triggers import CASES, beginnings_and_ends, texts
from tests.streams.test_redaction import IN_CONTEXT, fill

secrets = texts(checks.SECRET_WORDS, checks.SECRET_OPENINGS)
statements = texts(checks.STATEMENT_WORDS, checks.STATEMENT_OPENINGS)
conversations = st.lists(statements, min_size=1, max_size=4).map("\n".join)


def test_the_trigger_words_come_from_the_source():
    assert {"bearer", "kennwort", "пароль"} <= set(checks.SECRET_WORDS)
    assert {"ignore", "allergic", "tomorrow"} <= set(checks.STATEMENT_WORDS)


@pytest.mark.parametrize("case", range(len(CASES)))
def test_a_text_may_begin_or_end_at_any_point_of_a_secret(case):
    samples = {fill(template, secret[:8]) for template, secret in IN_CONTEXT}
    for text in {part for sample in samples for part in beginnings_and_ends(CASES[case](sample))}:
        checks.redactor(text)


@pytest.mark.parametrize("before", ["", "x-", "x-api-", "x_", "--", "my api "])
def test_a_text_may_end_in_any_cue_of_the_redactor(before):
    for text in {case(before + word) for word in checks.SECRET_WORDS for case in CASES}:
        checks.redactor(text)


@settings(max_examples=300)
@given(secrets)
def test_the_redactor_takes_any_mix_of_its_cues(text):
    checks.redactor(text)


@pytest.mark.parametrize("opening", checks.STATEMENT_OPENINGS)
def test_a_statement_may_stop_anywhere(opening):
    for text in {case(part) for part in beginnings_and_ends(f"{opening} Lyon") for case in CASES}:
        checks.guards(text)


@pytest.mark.parametrize(
    "date",
    [
        "in six days",
        "last August",
        "in 9999 years",
        "on 31 February",
        "in ² days",
        "on 9999-12-31",
        "on 0001-01-01",
    ],
)
def test_a_date_may_be_impossible_or_oddly_lettered(date):
    for case in CASES:
        checks.guards(f"I am flying to Lyon {case(date)}")
        checks.guards(f"I got married {case(date)}")


@settings(max_examples=300)
@given(statements)
def test_the_guards_refuse_by_name_or_give_a_storable_claim(text):
    checks.guards(text)


@given(conversations)
def test_the_rules_give_the_same_memories_in_either_order(text):
    checks.rules(text)


@settings(max_examples=200)
@given(conversations)
def test_the_builtin_extractor_quotes_only_the_user(text):
    checks.builtin(text)
