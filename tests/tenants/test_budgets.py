"""A tenant's daily budget, over all processes and all kinds of call."""

from contextlib import closing

import pytest

from afterword.times import DAY
from afterword_core import metrics
from afterword_service.operations.replay import Replayer
from afterword_streams.backends.embedded.log import open_log
from afterword_streams.log.generations import Selection
from afterword_streams.log.protocol import TopicSpec
from afterword_streams.tenants.spend import DailySpend
from afterword_streams.upkeep import stage as upkeep
from tests.api.rig import files_with, serving
from tests.replay.test_replay import promote
from tests.support.events import delete, event, session
from tests.support.model_server import Reply
from tests.support.stack import running, scripted
from tests.tenants.rig import calls, change, chats, spend

PRICED = {"prices": {"scripted": {"prompt": 2, "completion": 8}}, "model_concurrency": 1}


def shown(name, unit):
    return metrics.REGISTRY.get_sample_value(f"afterword_tenant_{name}", {"tenant": "globex", "unit": unit})


async def stopped_at(stack, extracted):
    def is_stopped(status):
        return status.extracted == extracted and "budget" in status.waiting_tenants.get("globex", "")

    return await stack.until_status(is_stopped)


@pytest.mark.parametrize(("unit", "little"), [("tokens", 10), ("dollars", 1e-6)])
async def test_past_its_budget_a_tenant_waits_alone_until_it_is_raised(tmp_path, model, unit, little):
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await change(stack, **{f"daily_{unit}": little})
        await stack.publish(chats(5), chats(2, "acme"))
        status = await stopped_at(stack, 3)
        assert (status.waiting, len(calls(model))) == (4, 3)
        assert await stack.until(lambda: stack.texts("u0", "globex")) == ["Lives in Porto"]
        await stack.until(lambda: shown("spend", unit))
        assert shown("spend", unit) > shown("budget", unit) == little
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await stack.publish(chats(1, "acme", first=2))
        await stopped_at(stack, 4)
        assert (await spend(stack)).exhausted and len(calls(model)) == 4
        await change(stack, **{f"daily_{unit}": 1_000_000})
        await stack.feed()
        status = await stack.status()
        assert (status.extracted, status.dead_letters, len(calls(model))) == (8, 0, 8)
        tenants = await stack.runtime.tenants()
        paid = [await tenants.spend(each) for each in ("acme", "globex")]
        assert sum(each.tokens for each in paid) == sum(status.model_tokens.values())
        assert sum(each.dollars for each in paid) == pytest.approx(status.model_cost_dollars)


@pytest.mark.parametrize("host", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_a_delete_is_done_while_its_users_windows_wait(request, tmp_path, model, host):
    settings = request.getfixturevalue("kafka") if host == "kafka" else {}
    async with serving(tmp_path, model, **settings) as api:
        await api.stack.feed(session("I like figs.", id="s0"))
        await change(api.stack, "acme", daily_tokens=1)
        await api.stack.publish(session("I keep bees.", "I play oboe."))
        await api.stack.until_status(lambda status: status.waiting_tenants)
        assert (await api.client.publish([delete("t1"), delete("t1", session_id="s0")], wait=True)).applied
        assert await api.stack.texts() == []
        assert host == "kafka" or await files_with("keep bees", tmp_path) == []
        await change(api.stack, "acme", unset=["daily_tokens"])
        await api.stack.feed()
        assert await api.stack.texts() == ["Plays oboe"]


async def test_a_tenant_that_chose_so_goes_on_with_the_built_in_extractor(tmp_path, model):
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await change(stack, daily_tokens=10, over_budget="builtin")
        await stack.feed(chats(3))
        assert len(calls(model)) == 1
        assert all(["Porto" in "".join(await stack.texts(f"u{n}", "globex")) for n in range(3)])
        await change(stack, unset=["daily_tokens"])
        replayer = Replayer(stack.runtime)
        await stack.wait(replayer.build(await replayer.plan("windows", Selection(), False)))
        assert model.calls["extract"] == 3  # The window that the model had read is not paid for again.


async def test_the_arbiter_waits_for_the_budget_too(tmp_path, model):
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await stack.feed(session("I live in Porto.", tenant_id="globex", at="2026-03-02"))
        await change(stack, daily_tokens=(await (await stack.runtime.tenants()).spend("globex")).tokens + 1)
        await stack.publish(session("I moved to Oslo.", id="s2", tenant_id="globex"))
        await stopped_at(stack, 2)
        assert model.calls["arbiter"] == 0
        await change(stack, unset=["daily_tokens"])
        await stack.feed()
        assert model.calls["arbiter"] == 1 and "Lives in Oslo" in await stack.texts("u1", "globex")


async def test_a_replay_stops_paying_at_the_budget_and_keeps_the_rest_as_it_was(tmp_path, model):
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await stack.feed(chats(3))
        before = [await stack.texts(f"u{n}", "globex") for n in range(3)]
        spent = (await (await stack.runtime.tenants()).spend("globex")).tokens
        await change(stack, daily_tokens=spent + 1, over_budget="builtin")
        replayer = Replayer(stack.runtime)
        await stack.wait(replayer.build(await replayer.plan("windows", Selection(), True)))
        await promote(stack, 2)
        assert model.calls["extract"] == 4
        assert all(before) and [await stack.texts(f"u{n}", "globex") for n in range(3)] == before


async def test_upkeep_is_charged_and_stops_at_the_budget(tmp_path, model, monkeypatch):
    monkeypatch.setattr(upkeep, "MAX_POLL_SECONDS", 0.05)
    said = ["I keep bees.", "I keep bees and hens.", "I keep many bees."]
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await change(stack, model="")
        for user in ("u1", "u2", "u3"):
            await stack.command(
                *[event("remember", content=each, tenant_id="globex", user_id=user) for each in said]
            )
        tenants = await stack.runtime.tenants()
        await change(stack, unset=["model"])
        await change(stack, upkeep=True, upkeep_quiet_seconds=0.01, daily_tokens=1, over_budget="builtin")
        await stack.until_status(lambda status: status.model_calls)
        await change(stack, daily_tokens=2)  # Time enough for upkeep to have gone on.
        assert len(calls(model)) == 1 and (await tenants.spend("globex")).exhausted
        await change(stack, unset=["daily_tokens"])
        await stack.until(lambda: len(calls(model)) >= 3)


async def test_a_server_that_reports_no_usage_is_charged_by_estimate(tmp_path, model):
    model.script = lambda _: Reply(body={"choices": [{"message": {"content": '{"claims":[]}'}}]})
    async with running(tmp_path, **scripted(model), **PRICED) as stack:
        await change(stack, daily_tokens=50)
        await stack.publish(chats(3))
        await stopped_at(stack, 1)


async def test_two_workers_on_kafka_share_one_budget(tmp_path, model, kafka):
    settings = scripted(model) | PRICED | kafka
    async with running(tmp_path, ["intake", "window", "extract"], **settings) as first:
        await change(first, daily_tokens=10)
        await first.publish(chats(1))

        async def seen_elsewhere():
            return (await spend(first)).exhausted

        await first.until(seen_elsewhere)
        async with running(tmp_path, ["extract"], **settings) as second:
            log, group = await first.runtime.log(), (await first.topics()).group("extract")

            async def both_joined():
                return len(await log.members(group)) == 2

            await second.until(both_joined)
            await first.publish(chats(8, first=1), chats(8, "acme"))
            assert (await stopped_at(first, 9)).waiting == 8
            await change(second, daily_tokens=1_000_000)
            await first.until_status(lambda status: status.extracted == 17)


async def test_processes_add_up_and_each_utc_day_starts_at_nothing(tmp_path):
    now = [20_000 * DAY + DAY - 1000]
    with closing(open_log(tmp_path)) as log:
        log._clock = clock = lambda: now[0]
        await log.ensure([TopicSpec("spend", 1, 2 * DAY)])
        one, other, reader = (DailySpend(log, "spend", clock) for _ in range(3))
        for ledger in (one, other, one):
            ledger.charge("globex", 100, 7)
            await ledger.write()
        await log.append("spend", one.summary())  # A write that is repeated adds nothing.
        for ledger in (one, reader):
            await ledger.refresh()
            assert (ledger.of("globex"), ledger.of("acme")) == ((300, 21), (0, 0))
        now[0] += 1000
        assert one.of("globex") == (0, 0)
        one.charge("globex", 5, 1)
        await one.write()
        await reader.refresh()
        assert reader.of("globex") == (5, 1)
