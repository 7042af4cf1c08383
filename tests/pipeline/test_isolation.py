"""One user's or one tenant's trouble is its own."""

import json
from pathlib import Path

import pytest

from afterword.errors import Misconfigured
from afterword.records import Scope
from afterword_core import metrics
from afterword_extractors.llm import client
from afterword_extractors.prompts.extractor import ModelExtractor
from afterword_service.app.waiting import within
from afterword_service.erasure.scrubbing import scrub
from afterword_streams.consolidate import stage as consolidator
from afterword_streams.extract import stage as extractor
from afterword_streams.log.barrier import settled
from afterword_streams.log.protocol import Outgoing
from tests.api.rig import serving
from tests.support.events import event, session
from tests.support.model_server import Reply, default_script, error_reply
from tests.support.stack import running, scripted

FILTERED = error_reply(400, code="content_filter")


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    backoff = client.Backoff(0.005, 0.05)
    monkeypatch.setattr(client, "Backoff", lambda *_: backoff)
    monkeypatch.setattr(extractor, "MAX_WAITING_BYTES", 4000)
    monkeypatch.setattr(consolidator, "MAX_WAITING", 8)


def failing(matches, reply):
    return lambda request: reply if matches(request) else default_script(request)


def globex(line, count, users=1):
    return [
        each
        for n in range(count)
        for each in session(line.format(n), id=f"s{n}", tenant_id="globex", user_id=f"u{n % users}")
    ]


def shown_waiting(stage, reason):
    labels = {"stage": stage, "tenant": "globex", "reason": reason}
    return metrics.REGISTRY.get_sample_value("afterword_tenant_waiting", labels)


async def goes_on(stack, user="u1", tenant="acme"):
    await stack.publish(session("I keep bees.", user_id=user, tenant_id=tenant))
    assert await stack.until(lambda: stack.texts(user, tenant)) == ["Keeps bees"]


async def test_a_tenant_whose_model_is_down_waits_alone_through_a_restart(tmp_path, model):
    model.script = failing(lambda each: each.body["model"] == "typo", error_reply(404))
    settings = scripted(model) | {"model_concurrency": 2, "tenants": {"globex": {"model": "typo"}}}
    for user in ("u1", "u2"):
        async with running(tmp_path, **settings) as stack:
            await stack.publish(globex("hello {}", 60, users=5))
            await goes_on(stack, user)
            await stack.until(lambda: shown_waiting("extract", "model"))
            status = await stack.until_status(lambda status: status.waiting == 60 and status.waiting_tenants)
            assert list(status.waiting_tenants) == ["globex"] and "404" in status.waiting_tenants["globex"]
            assert stack.pipeline.problem == ""
    async with running(tmp_path, **settings) as stack:
        await stack.until(lambda: shown_waiting("extract", "model"))
        model.script = default_script
        await stack.feed()
        status = await stack.status()
        assert (status.turns, status.extracted, status.dead_letters, status.waiting_on) == (62, 62, 0, {})
        assert len(await stack.records("extractions")) == 62 and not shown_waiting("extract", "model")


async def test_a_paused_tenant_makes_no_call_and_is_picked_up_in_order(tmp_path, model):
    settings = scripted(model) | {"model_concurrency": 1}
    async with running(tmp_path, **settings, tenants={"globex": {"paused": True}}) as stack:
        await stack.publish(globex("hello {}!", 40))
        await goes_on(stack)
        await stack.command(event("remember", content="I live in Porto.", tenant_id="globex"))
        status = await stack.until_status(lambda status: status.extracted == 1)
        assert (status.waiting, model.calls["extract"]) == (40, 1) and await stack.texts("u1", "globex")
        assert "paused" in status.waiting_tenants["globex"] and shown_waiting("extract", "paused") == 1
    async with running(tmp_path, **settings) as stack:
        await stack.feed()
        asked = [turn.content for each in model.requests if each.purpose == "extract" for turn in each.turns]
        assert asked[1:] == [f"hello {n}!" for n in range(40)]
        assert (await stack.status()).extracted == 41


async def test_what_is_erased_while_set_aside_never_reaches_the_model(tmp_path, model):
    async with running(tmp_path, **scripted(model), tenants={"globex": {"paused": True}}) as stack:
        await stack.publish(globex("I keep quillferns {}.", 20))
        await goes_on(stack)
        await stack.command(event("erase", tenant_id="globex", user_id="u0"))
        assert await scrub(stack.runtime, 10) == []
        assert b"quillfern" not in b"".join(map(Path.read_bytes, stack.runtime.data_dir.glob("*.sqlite*")))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        status = await stack.status()
        assert (status.skipped_by_reason, status.waiting, model.calls["extract"]) == ({"erased": 20}, 0, 1)


async def test_one_users_filtered_windows_stop_nobody_else(tmp_path, model):
    model.script = failing(lambda each: "gore" in each.text, FILTERED)
    async with running(tmp_path, **scripted(model), model_max_calls=1, model_concurrency=2) as stack:
        await stack.publish(session("gore and more. " * 30_400, tenant_id="globex", user_id="u0"))
        await stack.until(lambda: shown_waiting("extract", "user_dead_letters"))
        await goes_on(stack)
        await goes_on(stack, tenant="globex")
        assert 25 <= (await stack.status()).dead_letters <= 27 and stack.pipeline.problem == ""


@pytest.mark.parametrize("reply", [FILTERED, error_reply(500)], ids=["filtered", "error"])
async def test_a_tenant_whose_guidance_fails_stops_no_other_on_the_same_model(tmp_path, model, reply):
    model.script = failing(lambda each: "gore" in each.instructions, reply)
    settings = {"model_max_calls": 1, "model_concurrency": 2, "tenants": {"globex": {"guidance": "gore"}}}
    async with running(tmp_path, **scripted(model), **settings) as stack:
        await stack.publish(globex("hello {}", 60, users=60))
        await stack.until(lambda: shown_waiting("extract", "dead_letters"))
        await goes_on(stack)
        assert (await stack.status()).waiting >= 30


async def test_a_tenant_whose_arbiter_is_down_holds_up_no_other(tmp_path, model):
    model.script = failing(lambda each: each.purpose == "arbiter", error_reply(404))
    settings = scripted(model) | {"tenants": {"globex": {"model": "other"}}}
    async with running(tmp_path, ["intake", "window", "extract"], **settings) as stack:
        await stack.publish(globex("I keep bees in hive {}.", 40))
        await stack.until_status(lambda status: status.extracted == 40)
    async with running(tmp_path, **settings) as stack:
        await stack.until(lambda: shown_waiting("consolidate", "model"))
        await goes_on(stack)
        assert stack.pipeline.problem == "" and "globex" in (await stack.status()).waiting_tenants
        model.script = default_script
        await stack.feed()
        assert len(await stack.texts("u0", "globex")) == 40


@pytest.mark.parametrize(
    "usage", [*(f'{{"prompt_tokens":{n},"completion_tokens":7}}' for n in (10**25, -5, "1e999", '"x"')), "[]"]
)
async def test_absurd_usage_is_left_out_and_the_reply_is_kept(stack, model, usage):
    def script(request):
        choices = [{"message": {"content": default_script(request).content}, "finish_reason": "stop"}]
        return Reply(body=f'{{"choices":{json.dumps(choices)},"usage":{usage}}}')

    model.script = script
    await stack.feed(session("I keep bees."))
    assert await stack.texts() == ["Keeps bees"]
    assert (await stack.status()).model_tokens == ({} if usage == "[]" else {"completion": 7})


async def test_absurd_usage_that_is_already_in_the_log_stops_no_start(tmp_path, model):
    async with running(tmp_path, ["intake", "window"], **scripted(model)) as stack:
        await stack.publish(session("hello"))
        [window] = await stack.until(lambda: stack.records("windows"))
        old = {"type": "extraction.v1", "window_id": window["id"], "window_offset": 0, "claims": []}
        old |= {
            "scope": window["scope"],
            "last_sent_us": 0,
            "counts": {"extracted": 1, "tokens:prompt": 10**25},
        }
        record = Outgoing(0, Scope("acme", "u1").key, json.dumps(old).encode())
        await (await stack.runtime.log()).append((await stack.topics()).extractions, [record])
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        status = await stack.status()
        assert (status.extracted, status.model_tokens, model.calls["extract"]) == (1, {}, 0)


def plant_bug(monkeypatch, word):
    extract = ModelExtractor.extract

    async def buggy(self, window, policy, consent):
        if word in window.turns[0].content:
            raise IndexError(window.turns[0].content)
        return await extract(self, window, policy, consent)

    monkeypatch.setattr(ModelExtractor, "extract", buggy)


async def test_a_bug_that_one_window_meets_makes_a_dead_letter(stack, monkeypatch):
    plant_bug(monkeypatch, "goats")
    await stack.feed(session("I keep goats.", id="s0"), session("I keep bees."))
    [letter], status = await stack.records("dead_letters"), await stack.status()
    assert letter["reason"] == "internal_error" and "goats" not in letter["detail"]
    assert (await stack.texts(), status.dead_lettered, status.waiting) == (["Keeps bees"], 1, 0)


async def test_a_bug_that_every_window_meets_stops_the_stage_and_loses_nothing(tmp_path, model, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Misconfigured, match="fails on every record"):
        plant_bug(patch, "")
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(session("I keep bees."))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        assert (await stack.texts(), await stack.records("dead_letters")) == (["Keeps bees"], [])


async def test_a_damaged_window_makes_a_dead_letter(stack):
    log, topics = await stack.runtime.log(), await stack.topics()
    await log.append(topics.windows, [Outgoing(0, b"", b'{"type":"window.v1","id":')])
    await stack.feed(session("I keep bees."))
    assert (await stack.status()).dead_letters_by_reason == {"unreadable": 1} and await stack.texts()


async def test_a_request_waits_for_its_own_turns_and_not_for_a_paused_tenants(tmp_path, model):
    async with serving(tmp_path, model, tenants={"globex": {"paused": True}}) as api:
        await api.stack.publish(globex("hello {}", 3))
        await api.stack.until_status(lambda status: status.waiting_tenants)
        reply = await api.http.post("/v1/events?wait=true", json=session("I keep bees."))
        assert (reply.status_code, await api.stack.texts()) == (200, ["Keeps bees"])
        own = settled(await api.runtime.log(), await api.stack.topics(), scopes=[Scope("globex", "u0")])
        assert not await within(0.3, own)
