"""An operator sees which tenants are large, whose bill rose, and whether more workers would help."""

from collections import Counter

import pytest
from msgspec.structs import replace

from afterword.client import Forbidden
from afterword.times import DAY, wall_clock
from afterword_core import metrics
from afterword_core.tenant_series import HALF_LIFE_SECONDS, MAX_TENANTS, OTHER_TENANTS, TenantSeries
from afterword_service.api import following
from afterword_service.app import pipeline
from afterword_service.cli.reports import show_usage
from afterword_streams.runtime import watch
from tests.api.rig import ANA, serving
from tests.support.events import event, session
from tests.support.model_server import Hold, default_script, error_reply
from tests.support.stack import running, scripted
from tests.tenants.rig import calls, chats


class Scraper:
    """Adds up increases as Prometheus does, for which a fall is a restart."""

    def __init__(self):
        self.now, self.last, self.increases = 0, {}, Counter()
        self.series = TenantSeries({"tokens": ""}, ("waiting", ""), lambda: self.now)

    def scrape(self, counts):
        for tenant, amount in counts.items():
            self.series.count(tenant, "tokens", amount)
        shown = {each.labels["tenant"]: each.value for each in next(self.series.collect()).samples}
        for tenant, value in shown.items():
            assert value >= self.last.get(tenant, 0)
            self.increases[tenant] += value - self.last.get(tenant, 0)
        self.last |= shown
        return shown


def test_the_largest_tenants_get_series_and_nothing_is_counted_twice_as_they_change():
    scraper, small = Scraper(), {f"small-{n}": 10 for n in range(MAX_TENANTS + 20)}
    first = scraper.scrape(small)
    assert len(first) == MAX_TENANTS + 1 and first[OTHER_TENANTS] == 200
    assert scraper.scrape(small).keys() == first.keys()
    assert scraper.scrape(small | {"late": 5000})["late"] == 5000
    scraper.now += 20 * HALF_LIFE_SECONDS
    assert "late" not in scraper.scrape(small)
    again = scraper.scrape({"late": 700})
    assert again["late"] == 5700 and len(again) == MAX_TENANTS + 1
    assert scraper.increases.total() == 4 * sum(small.values()) + 5700


def lag(name="workable_lag_records"):
    return metrics.REGISTRY.get_sample_value(f"afterword_{name}", {"stage": "extract"})


async def test_workable_lag_leaves_out_tenants_that_are_down_or_over_budget_and_no_other(
    tmp_path, model, monkeypatch
):
    monkeypatch.setattr(watch, "LOOK_SECONDS", 0.05)
    busy = Hold()

    def script(request):
        if request.body["model"] == "down":
            return error_reply(401)
        return (
            default_script(request, hold=busy) if request.body["model"] == "slow" else default_script(request)
        )

    model.script = script
    tenants = {"initech": {"model": "down"}, "globex": {"daily_tokens": 1}, "acme": {"model": "slow"}}
    async with running(tmp_path, **scripted(model), tenants=tenants, model_concurrency=1) as stack:
        await stack.publish(chats(30, "initech"), chats(30, "globex"))
        await stack.until_status(lambda status: len(status.waiting_tenants) == 2)
        await stack.until(lambda: (lag("lag_records"), lag()) == (60, 0))
        await stack.publish(chats(7, "acme"), chats(30, "globex", first=30))
        await stack.until(lambda: (lag("lag_records"), lag()) == (97, 7))
        busy.release()
        await stack.until(lambda: lag() == 0)


async def test_usage_says_whose_figures_rose_on_which_day_and_by_which_trigger(
    tmp_path, model, monkeypatch, capsys
):
    settings = {"prices": {"scripted": {"prompt": 2, "completion": 8}}}
    today = wall_clock() // DAY * DAY
    flushed = [
        each
        for n, pet in enumerate(["goats", "hens", "pigs", "ducks"])
        for each in (
            *session(f"I keep {pet}.", id=f"f{n}", user_id=f"f{n}", closed=False),
            event("flush", session_id=f"f{n}", user_id=f"f{n}"),
        )
    ]
    for day, extra in (-2, []), (-1, flushed):
        for module in (pipeline, following):
            monkeypatch.setattr(module, "wall_clock", lambda day=day: today + day * DAY)
        async with serving(tmp_path, model, **settings) as api:
            for tenant in ("acme", "globex"):
                await api.stack.feed(
                    session("I keep bees.", "A: Good.", "A: Very good.", tenant_id=tenant, user_id=f"u{day}")
                )
            await api.stack.feed(extra)
            if not extra:
                continue
            await api.client.remember(ANA, "I live in Porto.")
            await api.stack.feed()
            days, status = await api.client.usage(), await api.stack.status()
            assert await api.client.usage(days=1) == [replace(each, rose=[]) for each in days[2:]]
            asked = len(calls(model))
            await api.replay_from_the_start()
            await (await api.runtime.tenants()).replayed.write()
            replayed = await api.client.usage()
            own = api.client_for(await api.key("globex"))
            assert await own.usage() == [each for each in replayed if each.tenant_id == "globex"]
            with pytest.raises(Forbidden):
                await own.usage("acme")
    assert [each for each in replayed if "replay" not in each.by_trigger] == days
    bills = [each.by_trigger["replay"] for each in replayed if "replay" in each.by_trigger]
    assert sum(each.model_calls for each in bills) == len(calls(model)) - asked
    assert len(bills) == 2 and all(each.dollars for each in bills)
    [risen] = [each for each in days if each.rose]
    assert (risen.tenant_id, risen.day) == ("acme", max(each.day for each in days))
    assert {(each.figure, each.trigger) for each in risen.rose} == {
        (figure, "flush") for figure in ("tokens", "dollars", "write_amplification")
    }
    parts = {name: (each.turns, each.store_writes) for name, each in risen.by_trigger.items()}
    assert parts.pop("command")[1] > 0 and parts == {"close": (3, 1), "flush": (4, 4)}
    assert sum(each.tokens for each in days) == sum(status.model_tokens.values())
    assert sum(each.store_writes for each in days) == status.store_writes
    show_usage(days, by_trigger=False)
    assert "acme: write amplification from 0.3333" in capsys.readouterr().out
