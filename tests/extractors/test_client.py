import asyncio
import traceback

import pytest
from structlog.testing import capture_logs

from afterword.errors import Misconfigured, Rejected, Withdrawn
from afterword.policy import Policy
from afterword_core.metrics import REGISTRY
from afterword_extractors.llm.client import ModelClient, ModelSettings
from afterword_extractors.llm.faults import classify
from tests.extractors.rig import Rig, serving
from tests.support.model_server import Hold, Reply, default_script, error_reply, in_turn
from tests.support.waiting import until

BEES = ["Keeps bees"]


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"afterword_{name}", labels) or 0


def many(rig, count):
    return asyncio.gather(*(rig.texts("I keep bees") for _ in range(count)))


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error_reply(429, type="insufficient_quota", code="credit_balance_exhausted"), "quota"),
        (error_reply(429, code="rate_limit_exceeded"), "rate_limited"),
        (error_reply(401), "unauthorized"),
        (error_reply(403), "unauthorized"),
        (error_reply(404), "not_found"),
        (error_reply(400, "no such option"), "bad_request"),
        (error_reply(500), "outage"),
        (error_reply(503), "outage"),
        (error_reply(200), "outage"),
        (Reply(body="<html>Sign in</html>"), "outage"),
        (Reply(disconnect=True), "outage"),
    ],
)
async def test_a_server_that_cannot_answer_pauses_calls_rejects_nothing_and_resumes(reply, reason):
    async with serving(lambda _: reply, max_calls=1) as rig:
        work = many(rig, 5)
        await until(lambda: rig.client.paused and len(rig.server.requests) > 14)
        assert (rig.client.paused, metric("model_paused", reason=reason)) == (reason, 1)
        assert f"127.0.0.1:{rig.server.port}" in rig.client.pause_detail
        rig.server.script = default_script
        assert await work == [BEES] * 5
        assert (rig.client.paused, metric("model_paused", reason=reason)) == (None, 0)


async def test_a_stopped_server_is_waited_for():
    async with serving() as rig:
        rig.server.stop()
        work = many(rig, 3)
        await until(lambda: rig.client.paused == "outage")
        rig.server.start()
        assert await work == [BEES] * 3


async def test_a_pause_sends_one_probe_at_a_time_and_survives_the_probes_cancellation():
    async with serving(lambda _: error_reply(401)) as rig:
        first = asyncio.ensure_future(rig.texts("I row"))
        await until(lambda: rig.client.paused)
        hold = Hold()
        rig.server.script = lambda request: default_script(request, hold=hold)
        await until(hold.reached.is_set)
        work = many(rig, 10)
        first.cancel()
        await until(lambda: rig.calls_with("bees"))
        assert rig.calls_with("bees") == 1
        hold.release()
        assert await work == [BEES] * 10


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(error_reply(500), "server_error"), (error_reply(400), "bad_request"), (Reply(hold=Hold()), "timeout")],
)
async def test_a_window_that_alone_fails_is_rejected_and_holds_nobody_up(reply, reason):
    def script(request):
        return reply if "cursed" in request.text else default_script(request)

    async with serving(script, timeout_seconds=0.4 if reason == "timeout" else 20, max_calls=3) as rig:
        await many(rig, 1)
        cursed = asyncio.ensure_future(rig.extract("cursed"))
        assert await many(rig, 3) == [BEES] * 3
        with pytest.raises(Rejected) as caught:
            await cursed
        assert (caught.value.reason, rig.client.paused) == (reason, None)
        assert rig.calls_with("cursed") == 3


async def test_a_window_that_fails_alone_cannot_keep_a_pause_going():
    async with serving(lambda _: error_reply(500)) as rig:
        cursed = asyncio.ensure_future(rig.extract("cursed"))
        await until(lambda: rig.client.paused)
        rig.server.script = lambda request: (
            error_reply(500) if "cursed" in request.text else default_script(request)
        )
        with pytest.raises(Rejected):
            await cursed
        assert rig.client.paused is None


async def test_one_tenants_wrong_model_name_pauses_no_other():
    def script(request):
        return error_reply(404) if request.body["model"] == "typo" else default_script(request)

    async with serving(script, concurrency=1) as rig:
        stuck = asyncio.ensure_future(rig.extract("I row", policy=Policy(model="typo")))
        await until(lambda: "typo" in rig.client.pause_detail)
        assert await many(rig, 3) == [BEES] * 3
        stuck.cancel()


async def test_retry_after_is_honoured_and_costs_no_budget():
    async with serving(in_turn(error_reply(429, headers={"Retry-After": "0.2"})), max_calls=1) as rig:
        started = asyncio.get_running_loop().time()
        assert await many(rig, 1) == [BEES]
        assert asyncio.get_running_loop().time() - started >= 0.2


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "300"}, 300),
        ({"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Mon, 02 Mar 2026 09:00:30 GMT", "date": "Mon, 02 Mar 2026 09:00:00 GMT"}, 30),
        ({"retry-after": "1e12"}, 3600),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert classify(429, None, headers).retry_after_seconds == seconds


async def test_concurrency_halves_once_for_a_burst_of_rate_limits_and_grows_back():
    burst, later = Hold(), Hold()
    limited = Reply(status=429, body="slow down", hold=burst)
    script = in_turn(*[limited] * 8, then=lambda request: default_script(request, hold=later))
    async with serving(script, concurrency=8) as rig:
        work = many(rig, 50)
        await until(lambda: rig.server.in_flight == 8)
        burst.release()
        await until(lambda: len(rig.server.requests) >= 12)
        assert metric("model_concurrency_limit") == 4
        later.release()
        assert await work == [BEES] * 50
        assert (metric("model_concurrency_limit"), rig.server.peak_in_flight) == (8, 8)


async def test_two_hundred_calls_run_at_once():
    hold = Hold()
    async with serving(lambda request: default_script(request, hold=hold), concurrency=200) as rig:
        work = many(rig, 210)
        await until(lambda: rig.server.in_flight == 200)
        hold.release()
        assert (await work, rig.server.peak_in_flight) == ([BEES] * 210, 200)


@pytest.mark.parametrize(
    ("parameter", "error", "replacement"),
    [
        ("temperature", {"param": "temperature"}, "model"),
        ("max_tokens", {"param": "max_tokens", "code": "unsupported_parameter"}, "max_completion_tokens"),
        ("store", {"message": "Unrecognized request argument supplied: store"}, "model"),
        ("service_tier", {"message": "Invalid service_tier argument"}, "model"),
        ("response_format", {"message": "response_format is not supported"}, "model"),
    ],
)
async def test_a_refused_parameter_is_adapted_once_for_everyone(parameter, error, replacement):
    def script(request):
        return error_reply(400, **error) if parameter in request.body else default_script(request)

    async with serving(script, flex=True, max_calls=1) as rig:
        assert await many(rig, 4) == [BEES] * 4
        assert (await rig.extract("I row")).counts["model_calls"] == 1
    assert replacement in rig.server.requests[-1].body


async def test_consent_is_asked_before_every_call_and_its_refusal_stops_them():
    asked = []

    async def consent():
        asked.append(len(rig.server.requests))
        if len(asked) == 3:
            raise Withdrawn

    async with serving(in_turn(Reply("oops"), error_reply(401)), concurrency=1) as rig:
        with pytest.raises(Withdrawn):
            await rig.extract("I row", consent=consent)
        assert (asked, len(rig.server.requests)) == ([0, 1, 2], 2)
        assert await many(rig, 1) == [BEES]


async def test_a_servers_echo_of_a_user_reaches_no_log_or_error():
    def script(request):
        return error_reply(400, request.text) if "quillfern" in request.text else default_script(request)

    word = "quill" + "fern"
    with capture_logs() as logs:
        async with serving(in_turn(error_reply(401, word), then=script)) as rig:
            with pytest.raises(Rejected) as caught:
                await rig.extract(word)
    assert logs
    assert word not in f"{logs} {traceback.format_exception(caught.value)}"


async def test_calls_and_tokens_are_counted_as_they_happen():
    def readings():
        calls = [
            metric("model_calls_total", purpose="extract", outcome=each) for each in ("ok", "empty_reply")
        ]
        return [*calls, metric("model_tokens_total", purpose="extract", direction="prompt")]

    before = readings()
    async with serving(in_turn(Reply(""))) as rig:
        counts = (await rig.extract("I row")).counts
    assert [new - old for new, old in zip(readings(), before, strict=True)] == [1, 1, counts["tokens:prompt"]]


@pytest.mark.parametrize("bad", [{"concurrency": 0}, {"base_url": "localhost:8080"}])
def test_bad_settings_stop_the_start(bad):
    with pytest.raises(Misconfigured):
        ModelSettings(**bad)


async def test_an_error_that_echoes_a_user_changes_no_parameter():
    def script(request):
        return (
            error_reply(400, f"Invalid: {request.text}")
            if "'store'" in request.text
            else default_script(request)
        )

    async with serving(script) as rig:
        with pytest.raises(Rejected):
            await rig.extract("What is a 'store'?")
    assert all(request.body["store"] is False for request in rig.server.requests)


async def test_a_user_and_password_in_the_url_become_basic_authentication(model):
    client = ModelClient(ModelSettings(model.url.replace("//", "//ana:open%20sesame@")))
    work = asyncio.create_task(Rig(model, client).texts("I keep bees"))
    try:
        await until(lambda: work.done() or client.paused)
        assert not client.paused
        assert work.result() == BEES
    finally:
        work.cancel()
        await client.close()
    assert model.requests[0].headers["authorization"] == "Basic YW5hOm9wZW4gc2VzYW1l"


@pytest.mark.parametrize("login", ["ana:s3cret/x", "ana:s3[cret]x", "ana:1234/cret", "ana:1234#cret"])
def test_a_password_that_breaks_the_url_is_refused_and_not_shown(login):
    with pytest.raises(Misconfigured, match="percent-encode") as caught:
        ModelSettings(f"http://{login}@127.0.0.1/v1")
    assert "cret" not in str(caught.value)
    assert caught.value.__context__ is None
