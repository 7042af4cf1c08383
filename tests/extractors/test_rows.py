"""The short form of a reply, and the instructions that ask for it."""

import json

import pytest

from afterword.policy import Policy
from afterword_core.style import STYLES
from afterword_extractors.prompts import prompt
from afterword_extractors.prompts.prompt import Proposal, read_proposal
from tests.extractors.rig import POLICY, serving, window
from tests.support.model_server import Reply, claim, claims_reply

START = ["2", "a quote", "A text"]


@pytest.mark.parametrize(
    ("rest", "fields"),
    [
        ([], {}),
        (["", "", ""], {}),
        ([None, None, None], {}),
        (["preference 4"], {"kind": "preference", "importance": 4}),
        (["2026-03-02, Episode"], {"kind": "episode", "date": "2026-03-02"}),
        (["2026-06/2026-08 2"], {"date": "2026-06/2026-08", "importance": 2}),
        (
            ["5 adds", "diet", "kosher"],
            {"importance": 5, "adds": True, "attribute": "diet", "value": "kosher"},
        ),
        (["retracts", "home", "Graz"], {"retracts": True, "attribute": "home", "value": "Graz"}),
        (["forgets", "home"], {"forgets": True, "attribute": "home"}),
        (["unheard-of 4"], {"importance": 4}),
        (["home", "Graz"], {"attribute": "home", "value": "Graz"}),
        ([5, "age", 42], {"importance": 5, "attribute": "age", "value": "42"}),
    ],
)
def test_a_row_says_only_what_is_unusual(rest, fields):
    assert read_proposal(START + rest) == Proposal("A text", "a quote", 2, **fields)


@pytest.mark.parametrize(
    "row", [[], ["2", "a quote"], ["a quote", "A text", "5"], [*START, *"abcd"], [2, [], {}]]
)
def test_a_row_of_another_shape_is_malformed(row):
    assert read_proposal(row) is None


def test_no_word_of_a_text_or_value_is_taken_for_a_tag():
    found = read_proposal(["0", "forgets", "Often forgets 5 keys", "", "habit", "retracts"])
    assert (found.forgets, found.retracts, found.importance) == (False, False, 3)


@pytest.mark.parametrize(
    ("date", "kept"),
    [("2026-03-02",) * 2, ("2026-03",) * 2, ("2026-06/2026-08",) * 2, ("2026-13", None), ("2027/2026", None)],
)
def test_a_date_is_a_day_a_month_or_a_range(date, kept):
    assert read_proposal([*START, date]).claim(window("Hi")).happened_on == kept


async def test_a_row_and_the_long_form_give_the_same_claim_and_the_row_costs_under_half():
    def script(request):
        fields = {"quote": "also allergic to", "attribute": "allergy", "value": "eggs", "importance": 5}
        return claims_reply(claim(request.turns[0], "Is allergic to eggs", adds=True, **fields))

    async with serving(script) as rig:
        short = await rig.extract("I'm also allergic to eggs", guards=False)
        rig.server.script = lambda request: Reply(script(request).content)
        long = await rig.extract("I'm also allergic to eggs", guards=False)
    assert short.claims == long.claims
    assert (short.claims[0].adds, short.claims[0].importance) == (True, 1)
    assert 2 * short.counts["tokens:completion"] < long.counts["tokens:completion"]


def test_the_schema_uses_only_what_every_strict_mode_takes():
    assert prompt.question("m", [], POLICY, finished=True).schema == {
        "type": "object",
        "properties": {"claims": {"type": "array", "items": {"type": "array", "items": {"type": "string"}}}},
        "required": ["claims"],
        "additionalProperties": False,
    }


def test_a_tenants_prompt_replaces_what_to_keep_but_not_the_form_or_the_users_right_to_be_forgotten():
    policy = Policy(model="m", prompt="Keep only seats.", one_value_attributes=("home_airport",))
    instructions = prompt.question("m", [], policy, finished=True).instructions
    assert "small talk" not in instructions
    for needed in ("Keep only seats.", "home_airport", "not to remember", "forgets:", *STYLES):
        assert needed in instructions
    assert prompt.version(policy) != prompt.version(POLICY)


async def test_a_malformed_row_is_counted_and_the_others_are_kept():
    rows = json.dumps({"claims": [["0", "keep bees"], ["0", "I keep bees", "Keeps bees"]]})
    async with serving(lambda _: rows) as rig:
        findings = await rig.extract("I keep bees", guards=False)
    assert ([each.text for each in findings.claims], findings.counts["refused:malformed"]) == (
        ["Keeps bees"],
        1,
    )
