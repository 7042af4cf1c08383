"""With only a model's name and URL, requests come to suit each server, at no cost to a window."""

import asyncio

import pytest
from structlog.testing import capture_logs

from afterword.errors import Rejected
from tests.extractors.rig import serving
from tests.support import providers
from tests.support.model_server import Reply, default_script, error_reply, in_turn
from tests.support.providers import cap_of
from tests.support.waiting import until

BEES = ["Keeps bees"]
FILLER = "So it goes on and on, day by day. "


def many(rig, count, line="I keep bees"):
    return asyncio.wait_for(asyncio.gather(*(rig.texts(line) for _ in range(count))), 60)


def caps(rig):
    return [cap_of(request) for request in rig.server.requests]


def refusing(parameter, message):
    return lambda request: error_reply(400, message) if parameter in request.body else default_script(request)


@pytest.mark.parametrize(
    ("script", "effort", "lessons"),
    [
        pytest.param(providers.openai(), "none", 1, id="openai"),
        pytest.param(providers.openai(("low", "medium", "high")), "low", 3, id="openai, always reasoning"),
        pytest.param(providers.openai(("medium", "high"), caches=False), "medium", 4, id="openai, older"),
        pytest.param(providers.openai((), caches=False), None, 4, id="openai, no reasoning"),
        pytest.param(providers.anthropic, "none", 1, id="anthropic"),
        pytest.param(providers.gemini, "low", 4, id="gemini"),
        pytest.param(providers.openrouter, "minimal", 2, id="openrouter"),
        *(pytest.param(providers.vllm(4096, each), "none", 1, id="vllm") for each in providers.VLLM_ERRORS),
    ],
)
async def test_each_server_gets_the_least_effort_and_each_lesson_is_learned_once(script, effort, lessons):
    async with serving(script, max_calls=1) as rig:
        assert await many(rig, 8) == [BEES] * 8
        # Only the first request can be on its way from all eight before any is refused.
        assert len(rig.server.requests) <= 8 + (lessons - 1) + 8
        assert (await rig.extract("I row")).counts["model_calls"] == 1
    last = rig.server.requests[-1]
    assert (last.body.get("reasoning_effort"), last.body["response_format"]["type"]) == (
        effort,
        "json_schema",
    )
    assert cap_of(last) > 2000


@pytest.mark.parametrize("parameter", ["temperature", "store", "reasoning_effort", "prompt_cache_options"])
@pytest.mark.parametrize("message", ["{} ist hier fehl am Platz", "Request contains an invalid argument."])
async def test_a_refused_parameter_is_found_in_any_wording_and_nothing_else_is_given_up(parameter, message):
    async with serving(refusing(parameter, message.format(parameter)), max_calls=1) as rig:
        assert await many(rig, 3) == [BEES] * 3
    first, last = rig.server.requests[0], rig.server.requests[-1]
    assert first.body.keys() - last.body.keys() == {parameter}


async def test_a_server_that_recovers_by_itself_costs_no_parameter():
    async with serving(in_turn(*[error_reply(400)] * 3)) as rig:
        assert await many(rig, 1) == [BEES]
    assert rig.server.requests[0].body.keys() == rig.server.requests[-1].body.keys()


async def test_a_user_who_names_the_refused_parameter_loses_no_window():
    async with serving(providers.anthropic, max_calls=1) as rig:
        assert await many(rig, 1, "I keep bees. What temperature suits them?") == [BEES]


async def test_an_effort_that_is_set_is_never_changed_and_its_refusal_names_the_setting():
    async with serving(providers.openai(("low", "high")), reasoning_effort="high") as rig:
        assert await many(rig, 1) == [BEES]
        rig.server.script = providers.openai(("low",))
        stuck = asyncio.ensure_future(rig.texts("I row"))
        await until(lambda: rig.client.paused)
        assert "AFTERWORD_MODEL_REASONING_EFFORT" in rig.client.pause_detail
        stuck.cancel()
    assert {request.body["reasoning_effort"] for request in rig.server.requests} == {"high"}


@pytest.mark.parametrize("as_error", [False, True])
async def test_the_cap_rises_for_a_model_that_reasons_and_each_rise_is_paid_for_once(as_error):
    async with serving(providers.reasoning(20_000, as_error=as_error), max_calls=1) as rig:
        assert await many(rig, 6) == [BEES] * 6
        assert (await rig.extract("I row")).counts["model_calls"] == 1
    assert (caps(rig).count(16_384), caps(rig).count(32_768)) == (1, 7)


async def test_a_cap_that_is_set_is_never_exceeded():
    async with serving(providers.reasoning(5000), max_output_tokens=1000, max_calls=2) as rig:
        with pytest.raises(Rejected, match="cut_off"):
            await rig.extract("I row")
    assert caps(rig) == [1000, 1000]


async def test_a_window_that_no_cap_suffices_for_leaves_the_cap_as_it_was():
    async with serving(providers.reasoning(10**6), max_calls=3) as rig:
        with pytest.raises(Rejected, match="cut_off"):
            await rig.extract("I row")
    assert caps(rig) == [4096, 16_384, 32_768, 4096, 4096]


async def test_a_model_that_repeats_itself_gets_no_higher_cap():
    looping = providers.completion('{"claims": [' + '["0"],' * 2000, {"completion_tokens": 4096}, "length")
    async with serving(in_turn(looping)) as rig:
        assert await many(rig, 1) == [BEES]
    assert caps(rig) == [4096, 4096]


@pytest.mark.parametrize(
    ("message", "cap"),
    [
        ("max_tokens is too large: {}. This model supports at most 2000 completion tokens.", 2000),
        ("max_tokens: {} > 2000, which is the maximum allowed number of output tokens for m-20251001", 2000),
        ("Error code: 400 - `max_tokens` must be less than or equal to `2000`", 2000),
        ("{} is not a valid maxOutputTokens", 1024),
    ],
)
async def test_the_cap_falls_to_what_the_model_allows(message, cap):
    def script(request):
        sent = cap_of(request)
        return error_reply(400, message.format(sent)) if sent > 2000 else default_script(request)

    async with serving(script, max_calls=1) as rig:
        assert await many(rig, 3) == [BEES] * 3
    assert rig.server.requests[-1].body["max_tokens"] == cap


async def test_a_prompt_with_more_tokens_than_estimated_still_fits_beside_its_reply():
    async with serving(providers.vllm(4096, characters_per_token=2), max_calls=1) as rig:
        assert await many(rig, 1) == [BEES]


def long_window(turns):
    return [f"I like tea{n}. " + FILLER * 40 for n in range(turns)], [f"Likes tea{n}" for n in range(turns)]


async def test_a_small_context_splits_a_window_without_spending_its_calls():
    lines, facts = long_window(16)
    async with serving(providers.vllm(2048), max_calls=1) as rig:
        assert await rig.texts(*lines, guards=False) == facts


@pytest.mark.parametrize("kept", [2050, 4096])
async def test_a_prompt_that_ollama_cut_is_asked_again_in_parts(kept):
    lines, facts = long_window(12)
    async with serving(providers.ollama(4096, kept), max_calls=1) as rig:
        assert await rig.texts(*lines, guards=False) == facts


async def test_a_cut_prompt_is_logged_and_none_as_long_is_sent_again():
    lines, _ = long_window(12)
    with capture_logs() as logs:
        async with serving(providers.ollama(4096, 2050)) as rig:
            calls = [(await rig.extract(*lines)).counts["model_calls"] for _ in range(2)]
    assert calls == [3, 2]
    assert [each["tokens_read"] for each in logs if "cut a prompt" in each["event"]] == [2050]


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ({"code": 502, "message": "Provider disconnected unexpectedly"}, "outage"),
        ({"code": "server_error", "message": "Provider disconnected unexpectedly"}, "outage"),
        (None, "outage"),
        ({"code": 429, "message": "Provider returned error"}, "rate_limited"),
        ({"code": 402, "message": "Insufficient credits"}, "quota"),
    ],
)
async def test_a_providers_failure_inside_a_200_is_waited_out(error, reason):
    choice = {"message": {"content": providers.NO_CLAIMS}, "finish_reason": "error", "error": error}
    async with serving(lambda _: Reply(body={"choices": [choice]}), max_calls=1) as rig:
        work = many(rig, 2)
        await until(lambda: rig.client.paused == reason)
        rig.server.script = default_script
        assert await work == [BEES] * 2
