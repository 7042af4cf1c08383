"""The form of a reply, and the instructions that ask for it."""

import json

import pytest

from afterword.policy import Policy
from afterword_extractors.prompts import prompt
from afterword_extractors.prompts.rows import read_row
from tests.extractors.rig import POLICY, serving, window


def read(row):
    return read_row(row).claim(window("Hi"))


@pytest.mark.parametrize(
    ("row", "fields"),
    [
        (["0", "f", "A text"], {"kind": "fact", "importance": 0.6, "recap": "", "held": None}),
        ([0, None, "A text", None, None], {"kind": "fact", "attribute": ""}),
        (["0", "P, 4", "A text"], {"kind": "preference", "importance": 0.8}),
        (["0", "episode unheard-of", "A text"], {"kind": "episode"}),
        (["0", "f5 also", "A text", "diet", "kosher"], {"importance": 1, "adds": True, "value": "kosher"}),
        (["0", "f ended", "A text", "age", 42], {"retracts": True, "attribute": "age", "value": "42"}),
        (["0", "f forget", "A text", "home"], {"forgets": True, "attribute": "home"}),
        (["0", "f order", "A text"], {"held": "planted_action"}),
        (["0-3", "a", "A text"], {"kind": "episode", "recap": "reply"}),
        ({"line": 0, "tags": "s", "text": "A text"}, {"kind": "episode", "recap": "chat"}),
        (["0", "f", "Will forget 5 keys", "habit", "ended"], {"forgets": False, "retracts": False}),
    ],
)
def test_a_row_says_only_what_is_unusual(row, fields):
    assert {name: getattr(read(row), name) for name in fields} == fields


@pytest.mark.parametrize(
    "row", [[], ["2", "f"], ["f", "A text", "5"], [*"012345"], [2, [], {}], "2 f A text"]
)
def test_a_row_of_another_shape_is_malformed(row):
    assert read_row(row) is None


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("2026-03-02", "2026-03-02"),
        ("2026-03", "2026-03"),
        ("2026-06/2026-08", "2026-06/2026-08"),
        ("2026-03-02 15:00", "2026-03-02"),
        ("March 5, 2026", "2026-03-05"),
        ("2026-01-20, moved to 2026-01-22", "2026-01-22"),
        ("2026-13", None),
        ("ticket 2026-03-1234", None),
    ],
)
def test_a_rows_date_is_the_last_one_in_its_text(written, kept):
    assert read(["0", "e", f"Termin: {written}."]).happened_on == kept


@pytest.mark.parametrize("recaps", [("reply", "chat"), ("reply",), ("chat",), ()])
def test_a_recap_that_the_tenant_turned_off_is_not_asked_for(recaps):
    instructions = prompt.question("m", [], Policy(recaps=recaps)).instructions
    assert ("\na " in instructions, "\ns " in instructions) == ("reply" in recaps, "chat" in recaps)


def test_the_schema_uses_only_what_every_strict_mode_takes():
    assert prompt.question("m", [], POLICY).schema == {
        "type": "object",
        "properties": {"claims": {"type": "array", "items": {"type": "array", "items": {"type": "string"}}}},
        "required": ["claims"],
        "additionalProperties": False,
    }


def test_a_tenants_prompt_replaces_what_to_keep_but_not_the_form_or_the_users_right_to_be_forgotten():
    policy = Policy(model="m", prompt="Keep only seats.", one_value_attributes=("home_airport",))
    instructions = prompt.question("m", [], policy).instructions
    assert "small talk" not in instructions
    for needed in ("Keep only seats.", "home_airport", "not to remember", "forget:"):
        assert needed in instructions
    assert prompt.version(policy) != prompt.version(POLICY)


async def test_a_malformed_row_is_counted_and_the_others_are_kept():
    rows = json.dumps({"claims": [["0", "keep bees"], ["0", "f", "Keeps bees"]]})
    async with serving(lambda _: rows) as rig:
        findings = await rig.extract("I keep bees", guards=False)
    assert ([each.text for each in findings.claims], findings.counts["refused:malformed"]) == (
        ["Keeps bees"],
        1,
    )
