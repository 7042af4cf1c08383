"""Old chats go behind live traffic, and come out as if they had come in time."""

import pytest

from afterword_extractors.llm import client
from afterword_service.app.live_waits import applied
from afterword_service.operations import backfill
from afterword_service.operations.backfill import Pace, estimate_files
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.extract import stage as extractor
from afterword_streams.intake.formats.event import Event
from tests.support.events import delete, edit, event, session, write_events
from tests.support.model_server import Hold, default_script, error_reply
from tests.support.stack import running, scripted
from tests.support.waiting import free_port
from tests.tenants.rig import calls

PRICES = {"prices": {"scripted": {"prompt": 1, "completion": 4}}}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    backoff = client.Backoff(0.005, 0.05)
    monkeypatch.setattr(client, "Backoff", lambda *_: backoff)
    monkeypatch.setattr(extractor, "MAX_WAITING_BYTES", 40_000)


def is_flex(request):
    return request.body.get("service_tier") == "flex"


def held(model, matches=is_flex):
    hold = Hold()
    model.script = lambda request: default_script(request, hold=hold if matches(request) else None)
    return hold


def old(*lines, id="s1", **fields):
    return session(*lines, id=id, at="2024-03-02", memory_backfill=True, **fields)


def small_talk(count, users=1):
    return [
        each for n in range(count) for each in old(f"Joke {n}?", id=f"old{n}", user_id=f"u{1 + n % users}")
    ]


async def live(stack, *events):
    """Publish, and wait as `wait=true` does."""
    await stack.publish(*events)
    assert await stack.wait(applied(stack.runtime, [Event("acme", "u1", "close")]))


@pytest.mark.parametrize("host", ["embedded", "kafka"])
async def test_a_live_turn_passes_its_own_users_400_old_sessions(tmp_path, model, host, request):
    hold = held(model)
    settings = scripted(model) | (request.getfixturevalue("kafka") if host == "kafka" else {})
    async with running(tmp_path, model_concurrency=4, **settings) as stack:
        await live(stack, small_talk(399), old("I live in Porto."), session("I live in Leeds.", id="now"))
        assert await stack.texts() == ["Lives in Leeds"]
        status = await stack.status()
        assert (status.backfill_waiting, status.waiting) == (400, 400)
        assert status.backfill_lag == {"extract": status.lag["extract"]}
        assert sum(map(is_flex, calls(model))) <= 2
        hold.release()
        await stack.feed()
        assert {each.text: each.status for each in await stack.memories(all=True)} == {
            "Lives in Leeds": "current",
            "Lives in Porto": "superseded",
        }
        after = await stack.status()
        assert (after.extracted, after.backfill_waiting, after.backfill_lag) == (401, 0, {})
        assert after.mean_freshness_seconds == status.mean_freshness_seconds
    assert all(is_flex(each) != ("Leeds" in each.text) for each in calls(model))


@pytest.mark.parametrize("workers", [True, False])
async def test_a_file_is_sent_piece_by_piece_as_workers_take_it_or_at_once_with_none(
    tmp_path, model, monkeypatch, workers
):
    path = write_events(tmp_path / "old.jsonl", *(old("ha " * 3000, id=f"old{n}") for n in range(60)))
    if not workers:
        monkeypatch.setattr(backfill, "PATIENCE_SECONDS", 0.05)
    async with running(
        tmp_path, ["intake", "window"] if workers else ["extract"], **scripted(model)
    ) as stack:
        publisher, pace, ahead = await stack.runtime.publisher(), Pace(stack.runtime), []

        async def note_what_is_ahead():
            await pace()
            ahead.append(publisher.turns - (await stack.status()).turns)

        publisher.pace = note_what_is_ahead
        await stack.wait(publish_files(publisher, Files([path], pytest.fail, backfill=True)))
    assert len(ahead) >= 3 and publisher.turns == 60
    assert max(ahead) <= 1 if workers else ahead[-1] > 40


async def test_backfill_outlasts_a_restart_and_live_turns_still_go_first(tmp_path, model):
    hold = held(model)
    for hobby in ("bees", "goats"):
        async with running(tmp_path, drain_seconds=0, model_concurrency=1, **scripted(model)) as stack:
            await live(stack, small_talk(30, users=3), session(f"I keep {hobby}.", id=hobby))
            assert f"Keeps {hobby}" in await stack.texts()
            assert (await stack.status()).backfill_waiting == 30
    hold.release()
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        status = await stack.status()
        assert (status.turns, status.extracted, status.backfill_waiting) == (32, 32, 0)


@pytest.mark.parametrize(
    ("act", "left"),
    [
        (delete("t1"), ["Plays chess"]),
        (delete(), []),
        (edit("t1", "I keep goats."), ["Keeps goats", "Plays chess"]),
        (event("erase"), []),
    ],
)
async def test_what_is_taken_back_stays_out_of_queued_backfill(tmp_path, model, act, left):
    hold = held(model)
    async with running(tmp_path, model_concurrency=2, **scripted(model)) as stack:
        await live(stack, old("Joke?", user_id="u2"), old("I keep bees.", "I play chess."))
        await stack.until(hold.reached.is_set)
        await live(stack, act, event("flush", session_id="s1"))
        hold.release()
        await stack.feed()
        assert sorted(await stack.texts(all=True)) == left
        assert not any("bees" in each.text for each in calls(model))
        assert (await stack.status()).backfill_waiting == 0


async def test_a_flex_tier_with_no_room_holds_up_backfill_alone_and_is_named(tmp_path, model):
    full = error_reply(429, "Resource Unavailable")
    model.script = lambda request: full if is_flex(request) else default_script(request)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.publish(small_talk(30, users=30))
        status = await stack.until_status(lambda status: status.waiting_tenants)
        assert status.waiting_tenants["acme"].startswith("Its backfill waits.")
        await live(stack, session("I keep bees."))
        assert await stack.texts() == ["Keeps bees"]
        model.script = default_script
        await stack.feed()
        assert (await stack.status()).extracted == 31


async def test_a_live_window_does_not_wait_for_the_arbiter_calls_of_backfill(tmp_path, model):
    hold = held(model, lambda request: request.purpose == "arbiter" and "kazoo" in request.text)
    async with running(tmp_path, model_concurrency=4, **scripted(model)) as stack:
        users = [f"u{n}" for n in (*range(2, 8), 1)]
        await stack.feed(*(session("I play the flute.", id="first", user_id=each) for each in users))
        await stack.publish(*(old("I play the kazoo.", user_id=each) for each in users[:-1]))
        await stack.until(
            lambda: sum("kazoo" in e.text and e.purpose == "arbiter" for e in calls(model)) == 2
        )
        await stack.publish(old("I play the tuba."))
        await stack.until_status(lambda status: status.extracted == 14)
        await live(stack, session("I keep bees.", id="now"))
        assert "Keeps bees" in await stack.texts()
        hold.release()


async def test_backfill_leaves_half_of_the_daily_budget_to_live_turns(tmp_path, model):
    settings = scripted(model) | {"model_concurrency": 2, "policy": {"daily_tokens": 6000}}
    async with running(tmp_path, **settings) as stack:
        await stack.publish(small_talk(30, users=30))
        status = await stack.until_status(lambda status: status.waiting_tenants)
        assert "half of the daily budget" in status.waiting_tenants["acme"]
        await live(stack, session("I keep bees."))
        assert await stack.texts() == ["Keeps bees"]


@pytest.mark.parametrize(("server", "share"), [("serves", 0.5), ("refuses", 1), ("is not asked for", 1)])
async def test_the_estimate_is_what_a_run_costs_by_whether_the_server_has_flex(
    tmp_path, model, server, share
):
    refusal = error_reply(400, "Unknown parameter: service_tier")

    def script(request):
        return refusal if is_flex(request) and server == "refuses" else default_script(request)

    model.script = script
    chats = [
        session(f"Joke {n}?", "A: No.", id=f"s{n}", user_id=f"u{n % 3}", closed=False) for n in range(48)
    ]
    files = Files([write_events(tmp_path / "old.jsonl", *chats)], print, backfill=True)
    settings = scripted(model) | PRICES | {"model_backfill_flex": server != "is not asked for"}
    async with running(tmp_path, ["intake", "window"], **settings) as stack:
        estimate = await estimate_files(stack.runtime, files)
        assert not await stack.records("turns")
        await publish_files(await stack.runtime.publisher(), files)
        await stack.until_status(lambda status: status.waiting == 96 and not status.lag["window"])
    async with running(tmp_path, **settings) as stack:
        await stack.feed()
        status = await stack.status()
    prompt, completion = status.model_tokens["prompt"], status.model_tokens["completion"]
    assert (estimate.windows, estimate.model_calls) == (status.windows, 6)
    assert estimate.prompt_tokens == pytest.approx(prompt, rel=0.2)
    extraction = (estimate.prompt_tokens + 4 * estimate.completion_tokens) / 1e6
    assert estimate.cost_dollars == pytest.approx(extraction + estimate.arbiter_dollars)
    saved = estimate.cost_dollars - estimate.flex_cost_dollars
    assert saved == pytest.approx(0 if server == "is not asked for" else extraction / 2)
    assert status.model_cost_dollars == pytest.approx(share * (prompt + 4 * completion) / 1e6)


@pytest.mark.parametrize("host", ["embedded", "kafka"])
async def test_the_estimate_goes_by_policies_set_at_run_time_and_by_the_length_of_chats(
    tmp_path, model, host, request
):
    async def estimate(turns):
        path = write_events(tmp_path / "old.jsonl", session(*["I keep bees on the roof of my shed."] * turns))
        return await estimate_files(stack.runtime, Files([path], print, backfill=True))

    prices = {"prices": PRICES["prices"] | {"large": {"prompt": 10, "completion": 40}}}
    settings = scripted(model) | prices | (request.getfixturevalue("kafka") if host == "kafka" else {})
    async with running(tmp_path, ["intake"], **settings) as stack:
        short, long = await estimate(1), await estimate(100)
        assert long.completion_tokens > 3 * short.completion_tokens
        await (await stack.runtime.tenants()).registry.write("acme", {"model": "large"}, (), "test", 0)
        assert (await estimate(1)).cost_dollars == pytest.approx(10 * short.cost_dollars)


def test_a_dry_run_needs_no_broker_and_leaves_nothing(cli, tmp_path):
    path = write_events(tmp_path / "old.jsonl", session("I keep bees."), session("Hello.", id="s2"))
    settings = {
        "kafka_bootstrap": f"127.0.0.1:{free_port()}",
        "model": "m",
        "openai_api_key": "unused",
        "prices": '{"m": {"prompt": 1, "completion": 1}}',
    }
    estimate = cli.json("publish", path, "--backfill", "--dry-run", **settings)
    assert (estimate["windows"], estimate["model_calls"]) == (2, 1) and estimate["cost_dollars"] > 0
    assert list(tmp_path.iterdir()) == [path]
