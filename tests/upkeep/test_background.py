"""Upkeep beside the running pipeline, on a scripted model."""

import asyncio
import json
from contextlib import closing

import pytest

from afterword.times import DAY
from afterword_core import metrics
from afterword_service.erasure.scrubbing import scrub
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.consolidate import stage as consolidator
from afterword_streams.upkeep import stage
from afterword_streams.upkeep.journal import Journal
from afterword_streams.upkeep.run import UpkeepRun
from tests.pipeline.scripts import answering, fact, statuses
from tests.replay.test_replay import replay
from tests.support.events import event, session
from tests.support.model_server import Hold, Reply, error_reply, verdicts_reply
from tests.support.stack import running, scripted

RACES = {f"I ran a race in {city}.": f"Ran a race in {city}" for city in ("Oslo", "Riga", "Porto")}
SUMMARY = "Ran races in Oslo, Riga and Porto"
METRIC = ["No, metric units please.", "I said metric units.", "Again: metric units."]
PROPOSAL = "Always use metric units"
CLAIMS = {
    **{said: fact(text, kind="episode") for said, text in RACES.items()},
    **{said: fact("Prefers metric units", kind="preference") for said in METRIC},
    "I keep honey bees.": fact("Keeps honey bees"),
    "I keep bees.": fact("Keeps bees"),
    "I teach night classes.": fact("Teaches night classes"),
    "I teach morning classes.": fact("Teaches morning classes"),
}
BEES = "I keep honey bees.", "I keep bees."


def sessions(*lines, **scope):
    return [
        each
        for day, line in enumerate(lines, 1)
        for each in session(line, id=line, at=f"2020-03-{day:02}", **scope)
    ]


def upkeep(model, /, **policy):
    return scripted(model) | {"tenants": {"acme": {"upkeep": True, "upkeep_quiet_seconds": 0.01} | policy}}


def script(hold=None, relation="same", about="bees"):
    def reply(request):
        if '"summaries"' in request.instructions:
            return Reply(json.dumps({"summaries": [{"episodes": [0, 1, 2], "text": SUMMARY}]}), hold=hold)
        if '"instructions"' in request.instructions:
            return json.dumps({"instructions": [{"text": PROPOSAL}]})
        if request.purpose == "arbiter" and not request.marked("(forget)"):
            related = [(each.new, each.old, relation) for each in request.pairs if about in each.new_text]
            return verdicts_reply(*related, hold=hold if related else None)
        return answering(CLAIMS)(request)

    return reply


def chat_calls(model):
    return model.calls["extract"] + model.calls["arbiter"]


async def counted(stack, operation):
    return await stack.until_status(lambda status: status.operations.get(f"upkeep_{operation}"))


async def the(stack, text):
    return next(each for each in await stack.memories(all=True) if each.text == text)


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The scopes whose upkeep run has ended."""
    monkeypatch.setattr(consolidator, "FLUSH_INTERVAL_US", 0)
    ended, run = [], UpkeepRun.run

    async def noted(self):
        again_us = await run(self)
        ended.append(self._scope)
        return again_us

    monkeypatch.setattr(UpkeepRun, "run", noted)
    return ended


@pytest.fixture
def stored(tmp_path, model):
    """Stores sessions with upkeep off, and an arbiter that finds nothing unless it is given verdicts."""

    async def store(*events, verdicts=None, **settings):
        model.script = answering(CLAIMS, verdicts)
        async with running(tmp_path, **scripted(model), **settings) as stack:
            await stack.feed(*events)
        model.script = script()

    return store


@pytest.mark.parametrize("host", ["embedded", "kafka"])
async def test_it_merges_folds_and_proposes_for_tenants_that_turn_it_on(
    tmp_path, model, stored, host, request
):
    where = request.getfixturevalue("kafka") if host == "kafka" else {}
    await stored(sessions(*BEES, *RACES, *METRIC), sessions(*BEES, tenant_id="other"), **where)
    calls = metrics.MODEL_CALLS.labels("upkeep", "ok")
    before = calls._value.get()
    async with running(tmp_path, **upkeep(model, allow_style_instructions=True), **where) as stack:
        status = await counted(stack, "fold")
        assert await statuses(stack) == {
            "Keeps honey bees": "current",
            "Prefers metric units": "current",
            SUMMARY: "current",
            PROPOSAL: "pending",
            **dict.fromkeys(RACES.values(), "superseded"),
        }
        assert len((await the(stack, "Keeps honey bees")).sources) == 2
        assert len(await stack.texts("u1", "other")) == 2
        proposal = await the(stack, PROPOSAL)
        assert (proposal.origin, [each.quote for each in proposal.sources]) == ("agent", METRIC)
        assert (status.model_calls, calls._value.get() - before) == (chat_calls(model), 3)

        await stack.command(event("approve", memory_id=proposal.id))
        assert PROPOSAL in await stack.texts()
        await stack.command(event("forget", memory_id=(await the(stack, "Prefers metric units")).id))
        assert PROPOSAL not in await stack.texts(all=True)


async def test_a_replay_or_a_restart_pays_for_nothing_again(tmp_path, model, stored, runs):
    await stored(sessions(*BEES, *RACES, *METRIC))
    async with running(tmp_path, **upkeep(model)) as stack:
        await counted(stack, "fold")
        before = await stack.memories(all=True)
    paid, model.script = metrics.MODEL_CALLS.labels("upkeep", "ok")._value.get(), answering(CLAIMS)
    async with running(tmp_path, **upkeep(model)) as stack:
        for source in ("extractions", "turns"):
            await replay(stack, source, promote=True)
            runs.clear()
            await stack.command(event("remember", content="I live in Lyon.", user_id=source))
            await stack.until(lambda source=source: any(scope.user_id == source for scope in runs))
            assert await stack.memories(all=True) == before
    assert metrics.MODEL_CALLS.labels("upkeep", "ok")._value.get() == paid


async def test_a_dispute_is_put_to_the_arbiter_again(tmp_path, model, stored):
    lines = "I teach night classes.", "I teach morning classes."
    await stored(sessions(*lines), verdicts={"Teaches morning classes": "conflicts"})
    model.script = script(hold := Hold(), "replaces", "morning")
    async with running(tmp_path, **upkeep(model)) as stack:
        assert set((await statuses(stack)).values()) == {"disputed"}
        hold.release()
        await counted(stack, "settle")
        assert await stack.texts() == ["Teaches morning classes"]


async def test_a_slow_merge_holds_up_nothing_and_overwrites_nothing(tmp_path, model, stored):
    await stored(sessions(*BEES))
    model.script = script(hold := Hold())
    async with running(tmp_path, **upkeep(model), model_concurrency=1) as stack:
        await stack.until(hold.reached.is_set)
        await stack.feed(session("I have a son called Eli.", id="new"))
        await stack.command(event("forget", memory_id=(await the(stack, "Keeps honey bees")).id))
        hold.release()
        await counted(stack, "stale")
        assert sorted(await stack.texts(all=True)) == ["Has a son called Eli", "Keeps bees"]


@pytest.mark.parametrize("in_flight", [True, False])
async def test_an_erasure_leaves_nothing_of_a_summary(tmp_path, model, stored, in_flight):
    await stored(sessions(*RACES))
    hold, plain = Hold(), script()
    model.script = lambda request: (script(hold) if "summaries" in request.instructions else plain)(request)
    async with running(tmp_path, **upkeep(model)) as stack:
        await stack.until(hold.reached.is_set)
        if not in_flight:
            hold.release()
            await counted(stack, "fold")
        await stack.command(event("erase"))
        await scrub(stack.runtime, 10)
        if in_flight:
            hold.release()
            await stack.until_status(lambda status: status.model_calls == chat_calls(model))
        assert await stack.texts(all=True) == []
        assert "Oslo" not in str(await stack.records("commands") + await stack.records("memories"))


async def test_the_budget_holds_across_restarts(tmp_path, model, stored, runs):
    await stored(*(sessions(*BEES, user_id=user) for user in "abc"))
    before, due = chat_calls(model), set("abc")
    for _ in range(2):
        runs.clear()
        async with running(tmp_path, **upkeep(model, upkeep_calls_per_day=2)) as stack:
            await stack.until(lambda due=due: {scope.user_id for scope in runs} >= due)
            due = {user for user in "abc" if len(await stack.texts(user)) == 2}
            assert len(due) == 1
    assert chat_calls(model) - before == 2


async def test_workers_share_one_budget_which_starts_anew_each_day(tmp_path):
    class Slow(SqliteLog):
        async def append(self, topic, records):
            await asyncio.sleep(0)  # Lets the other workers bid for the same call.
            await super().append(topic, records)

    with closing(Slow(tmp_path / "log.sqlite")) as log:
        workers = [Journal(log, "t") for _ in range(3)]
        await workers[0].resume("memories", 0)
        for day in (1, 2):
            taken = await asyncio.gather(*(each.take_call("acme", 5, day * DAY) for each in workers * 4))
            assert sum(taken) == 5
            await log.trim()
            assert not await Journal(log, "t").take_call("acme", 5, day * DAY)


@pytest.mark.parametrize(("reply", "calls"), [("nonsense", 2), (error_reply(503), 4)])
async def test_a_failing_model_costs_a_few_calls_and_changes_nothing(
    tmp_path, model, stored, runs, reply, calls
):
    """Nonsense costs two calls for the stored pair, in the first run alone. An outage pauses the model."""
    await stored(sessions(*BEES))
    before, model.script = chat_calls(model), lambda request: reply
    async with running(tmp_path, **upkeep(model)) as stack:
        await stack.until(lambda: runs)
        runs.clear()
        await stack.command(event("remember", content="I live in Lyon.", name="Noor"))
        await stack.until(lambda: runs)
        assert len(await stack.texts()) == 3
        assert (await stack.status()).model_calls == chat_calls(model) == before + calls


async def test_only_a_quiet_scope_gets_upkeep_and_decay_needs_no_model(
    tmp_path, model, stored, runs, monkeypatch
):
    monkeypatch.setattr(stage, "PROGRESS_INTERVAL_US", 0)
    await stored(sessions(*RACES), sessions(*RACES, tenant_id="busy"))
    before, settings = chat_calls(model), upkeep(model, model="", decay_after_days=1e-9)
    settings["tenants"]["busy"] = {"upkeep": True}
    async with running(tmp_path, **settings) as stack:
        await counted(stack, "decay")
        assert set((await statuses(stack)).values()) == {"expired"}
        await stack.until(lambda: runs)
    assert ({scope.tenant_id for scope in runs}, chat_calls(model)) == ({"acme"}, before)

    settings["tenants"]["busy"] |= {"upkeep_quiet_seconds": 0.01}
    async with running(tmp_path, **settings) as stack:
        await stack.until(lambda: any(scope.tenant_id == "busy" for scope in runs))
