"""What the pipeline does when the model, the store or a stage fails."""

import asyncio

import pytest

from afterword.errors import Unavailable
from afterword.times import wall_clock
from afterword_extractors.llm import client
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams import dead_letters
from afterword_streams.extract import stage as extractor
from afterword_streams.intake.stage import Intake
from afterword_streams.runtime import watch
from tests.support.events import event, session, turn, write_events
from tests.support.model_server import Hold, Reply, default_script, error_reply, in_turn
from tests.support.stack import running, scripted


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    backoff = client.Backoff(0.005, 0.05)
    monkeypatch.setattr(client, "Backoff", lambda *_: backoff)


def failing_on(word, reply):
    return lambda request: reply if word in request.text else default_script(request)


def holding(word, hold):
    return lambda request: default_script(request, hold=hold if word in request.text else None)


async def open_letters(stack):
    return await dead_letters.open_letters(await stack.pipeline.context(await stack.topics()))


async def retry_all(stack):
    context = await stack.pipeline.context(await stack.topics())
    return await dead_letters.retry(context, await open_letters(stack), stack.runtime.settings.intake)


async def test_status_accounts_for_every_turn(stack, model):
    hold = Hold()
    model.script = lambda request: Reply("?") if "goats" in request.text else holding("oboe", hold)(request)
    await stack.feed(
        session("I keep bees.", "S: Be brief.", id="done"), session("I keep goats.", "ok", id="dead")
    )
    await stack.publish(session("I play oboe.", id="slow"), session("a", "b", "c", id="open", closed=False))
    status = await stack.until_status(lambda status: status.open_turns == 3)
    assert (status.turns, status.extracted, status.dead_lettered, status.waiting) == (7, 1, 2, 1)
    assert status.skipped_by_reason == {"role": 1}


async def test_a_window_that_keeps_failing_is_parked_holds_nobody_up_and_can_be_retried(stack, model):
    model.script = failing_on("row", Reply('{"claims": [{"text": "Ro'))
    await stack.feed(session("I play the row."), session("I keep bees.", user_id="u2"))
    assert sum("row" in each.text for each in model.requests if each.purpose == "extract") == 6
    assert await stack.texts("u2") == ["Keeps bees"]
    [letter] = await open_letters(stack)
    assert (letter.content.reason, letter.turns) == ("cut_off", 1)

    model.script = default_script
    assert await retry_all(stack) == []
    await stack.feed()
    status = await stack.status()
    assert await stack.texts() == ["Plays the row"]
    assert (status.turns, status.extracted, status.dead_lettered, await open_letters(stack)) == (2, 2, 0, [])


async def test_an_erased_users_dead_letter_is_neither_listed_nor_retried(stack, model):
    model.script = failing_on("goats", Reply("?"))
    await stack.feed(session("I keep goats."))
    assert await open_letters(stack)
    await stack.feed(event("erase"))
    assert await open_letters(stack) == []


@pytest.mark.slow
def test_dead_letters_on_the_command_line(cli, model):
    cli.settings, model.script = scripted(model) | {"model_max_calls": 1}, in_turn(Reply("?"))
    cli.run("ingest", write_events(cli.folder / "a.jsonl", session("I keep goats.")), code=1)
    shown = cli.run("dead-letters", "list").stdout
    assert "invalid_reply" in shown and "acme/u1" in shown and "goats" not in shown
    assert cli.json("dead-letters", "retry", shown.split()[0])["retried"] == 1
    assert cli.texts() == ["Keeps goats"]


async def test_an_empty_account_pauses_with_the_reason_while_commands_still_work(stack, model):
    model.script = lambda _: error_reply(429, type="insufficient_quota", code="credit_balance_exhausted")
    await stack.publish(*(session("I keep bees.", user_id=f"u{n}") for n in range(5)))
    status = await stack.until_status(lambda status: status.waiting_on and status.waiting == 5)
    assert "out of credit" in status.waiting_on["extract"] and stack.pipeline.problem == ""
    await stack.command(event("remember", content="I live in Porto.", user_id="u9"))
    assert await stack.texts("u9")

    model.script = default_script
    await stack.feed()
    status = await stack.until_status(lambda status: not status.waiting_on)
    assert (status.extracted, status.dead_letters, stack.pipeline.problem) == (5, 0, "")


async def test_a_flood_of_dead_letters_stops_the_stage(tmp_path, model):
    model.script = lambda _: Reply("?")
    async with running(tmp_path, **scripted(model), model_max_calls=1, model_concurrency=2) as stack:
        await stack.publish(*(session("I keep bees.", user_id=f"u{n}") for n in range(60)))
        status = await stack.until_status(lambda status: status.waiting_on)
        assert "dead letters in a row" in status.waiting_on["extract"]
        assert status.waiting >= 30


async def test_one_slow_call_holds_the_offset_and_nothing_else(stack, model):
    model.script = holding("oboe", hold := Hold())
    await stack.publish(session("I play oboe."), session("I keep bees.", id="s2"))
    assert await stack.until(stack.texts) == ["Keeps bees"]
    assert (await stack.status()).lag["extract"] == 2
    hold.release()
    await stack.feed()
    assert len(await stack.texts()) == 2


async def test_a_heavy_user_does_not_starve_the_rest(tmp_path, model):
    heavy = [session("hello", id=f"s{n}") for n in range(40)]
    async with running(tmp_path, **scripted(model), model_concurrency=1) as stack:
        await stack.feed(*heavy, session("hi there", user_id="u2"))
    assert ["hi there" in request.text for request in model.requests if request.purpose == "extract"].index(
        True
    ) < 3


async def test_a_tenant_whose_model_is_wrong_holds_up_no_other(tmp_path, model):
    model.script = lambda each: error_reply(404) if each.body["model"] == "typo" else default_script(each)
    settings = scripted(model) | {"model_concurrency": 2, "tenants": {"globex": {"model": "typo"}}}
    async with running(tmp_path, **settings) as stack:
        stuck = [session("hello", tenant_id="globex", user_id=f"u{n}") for n in range(6)]
        await stack.publish(*stuck, session("I keep bees."))
        assert await stack.until(stack.texts) == ["Keeps bees"]


async def test_reading_ahead_is_bounded_while_the_model_is_down(stack, model, monkeypatch):
    monkeypatch.setattr(extractor, "MAX_WAITING_BYTES", 1)
    model.script = holding("", hold := Hold())
    for count in range(1, 6):
        await stack.publish(session("hello", id=f"s{count}"))
        await stack.until_status(lambda status, count=count: status.lag["extract"] == count)
    assert model.calls["extract"] == 1
    hold.release()
    await stack.feed()
    assert (await stack.status()).extracted == 5


async def test_a_store_outage_shows_and_mends_with_no_second_call(stack, model, monkeypatch):
    async def down(*_):
        raise Unavailable("cannot reach Qdrant")

    with monkeypatch.context() as patch:
        patch.setattr(ScopedStore, "write", down)
        await stack.publish(session("I keep bees."))
        await stack.until_status(lambda status: status.waiting_on == {"consolidate": "cannot reach Qdrant"})
        assert await stack.until(lambda: stack.pipeline.problem) == "cannot reach Qdrant"
    await stack.feed()
    assert (await stack.texts(), model.calls["extract"]) == (["Keeps bees"], 1)


async def test_stopping_finishes_the_calls_in_flight(tmp_path, model):
    model.script = holding("", hold := Hold())
    async with running(tmp_path, **scripted(model), drain_seconds=60) as stack:
        await stack.publish(session("I keep bees."))
        await stack.until(hold.reached.is_set)
        stack.stop.set()
        await stack.until(lambda: stack.pipeline._live_host.stopping)
        hold.release()
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        assert (await stack.texts(), model.calls["extract"]) == (["Keeps bees"], 1)


async def test_the_watchdog_ends_a_stage_that_hangs_but_not_one_that_waits(tmp_path, model, monkeypatch):
    model.script = holding("", Hold())
    with pytest.raises(watch.Stuck, match="intake on partition 0 has not moved"):
        async with running(tmp_path, **scripted(model), stuck_seconds=2) as stack:
            watch.metrics.LAG_SECONDS.labels("extract").set(0)  # An earlier test may have left it high.
            started_us = wall_clock()
            await stack.publish(session("I keep bees."))
            await stack.until(lambda: watch.metrics.LAG_SECONDS.labels("extract")._value.get() > 3)
            assert wall_clock() - started_us > 3e6
            monkeypatch.setattr(Intake, "_handle", lambda *_: asyncio.Future())
            await stack.publish(turn("hello"))
            await stack.until(lambda: False)


async def test_a_deleted_turn_of_a_dead_window_is_counted_by_the_retry_and_has_no_text_in_the_letter(
    stack, model
):
    model.script = failing_on("goats", Reply("?"))
    await stack.feed(event("delete", session_id="s1", turn_id="t2"), session("I keep goats.", "I have gout."))
    status = await stack.status()
    assert (status.dead_lettered, status.skipped) == (2, 0)
    assert "gout" not in str(await stack.records("dead_letters"))
    model.script = default_script
    await retry_all(stack)
    await stack.feed()
    status = await stack.status()
    assert (status.dead_lettered, status.extracted, status.skipped_by_reason) == (0, 1, {"deleted": 1})
    assert await stack.texts() == ["Keeps goats"]
