import pytest
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword_core.entries import Entry
from afterword_core.ports import Case, Verdict
from afterword_extractors.prompts.arbiter import ModelArbiter
from tests.extractors.rig import POLICY, SCOPE, agree, serving
from tests.rules.history import History, said
from tests.support.model_server import verdicts_reply

NURSE = Entry("id-nurse", SCOPE, "current", text="Is a nurse at Elm Clinic")
AISLE = Entry("id-aisle", SCOPE, "current", text="Prefers aisle seats")
CASES = [
    Case(Claim("Runs Elm Clinic's book club", Evidence("a", "", 0, 0)), [NURSE]),
    Case(Claim("Prefers window seats", Evidence("b", "", 0, 0)), [AISLE, NURSE]),
]


async def judged(script, cases=CASES):
    async with serving(script) as rig:
        return await ModelArbiter(rig.client).judge(cases, POLICY, agree), rig.server.requests


async def test_one_small_call_lists_each_candidate_once_and_no_ids():
    _, (request,) = await judged(lambda _: verdicts_reply())
    assert (request.text.count(NURSE.text), "id-" in request.text) == (1, False)
    assert request.prompt_tokens - len(request.text) // 4 <= 240


async def test_a_verdict_points_into_its_own_cases_candidates_and_the_rest_is_left_alone():
    def script(request):
        (pair,) = (pair for pair in request.pairs if "seats" in pair.old_text)
        return verdicts_reply((pair.new, pair.old, "replaces"))

    ruling, _ = await judged(script)
    assert (ruling.verdicts, ruling.counts["model_calls"]) == ([Verdict(1, 0, "replaces")], 1)


async def test_answers_that_are_out_of_range_unknown_or_of_two_minds_are_ignored():
    wrong = [
        (9, 0, "same"),
        (-1, 0, "same"),
        (0, 1, "replaces"),
        (0, 0, "delete"),
        (1, 1, "same"),
        (1, 1, "conflicts"),
    ]
    ruling, _ = await judged(lambda _: verdicts_reply(*wrong))
    assert ruling.verdicts == []


@pytest.mark.parametrize(
    "item",
    [
        '["1","replaces","1"]',
        '[1,"replaces",1]',
        '["1","1","replaces"]',
        '["new 1","replaces","old 1",""]',
    ],
)
async def test_a_verdict_is_read_however_its_row_is_written(item):
    ruling, _ = await judged(lambda _: f'{{"verdicts":[[],["1"],["same"],{item}]}}')
    assert ruling.verdicts == [Verdict(1, 0, "replaces")]


def dated(day, text, **fields):
    return said(day, text, quote=f"Well: {text}", **fields)


async def test_a_date_that_the_text_lacks_is_shown_and_a_late_claim_is_marked_as_the_earlier():
    [july] = History(dated(190, "Went to Rome", happened_on="1970-07")).entries
    _, (request,) = await judged(lambda _: verdicts_reply(), [Case(dated(130, "Was in Rome"), [july], [0])])
    assert request.text.splitlines() == [
        'old 0: "Went to Rome" (about 1970-07)',
        'new 0: "Was in Rome" (said before old 0) vs old 0',
    ]


async def test_a_doubtful_claim_is_checked_beside_its_exchange_by_the_arbiters_own_model():
    cases = [Case(dated(1, text, exchange='user: "a"\nold 7: "b"'), []) for text in "xyz"] + CASES
    answers = [(0, None, "yes"), (1, None, "yes"), (1, None, "no"), (2, None, "topic"), (3, None, "no")]
    policy = replace(POLICY, arbiter_model="small", never_store=("health",))
    async with serving(lambda _: verdicts_reply(*answers)) as rig:
        ruling = await ModelArbiter(rig.client).judge(cases, policy, agree)
        [request] = rig.server.requests
    assert ruling.checks == {0: {"yes"}, 1: {"yes", "no"}, 2: {"topic"}}
    assert (request.doubts, len(request.text.splitlines())) == ({0: "x", 1: "y", 2: "z"}, 7)
    assert request.text.count("old 7") == 1
    assert (request.body["model"], '"health"' in request.instructions) == ("small", True)


async def test_an_unusable_reply_is_a_failure():
    with pytest.raises(Rejected):
        await judged(lambda _: "They look alike.")


async def test_no_candidates_cost_no_call():
    _, requests = await judged(lambda _: verdicts_reply(), [Case(CASES[0].claim, [])])
    assert requests == []


async def test_it_serves_only_tenants_with_a_model():
    async with serving() as rig:
        assert [ModelArbiter(rig.client).serves(policy) for policy in (POLICY, Policy())] == [True, False]
