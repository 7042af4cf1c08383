"""Replays beside a running pipeline, embedded and on Kafka."""

import asyncio
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword.times import to_us, wall_clock
from afterword_extractors.llm.usage import Price
from afterword_service.app.runtime import Runtime
from afterword_service.operations.replay import Replayer
from afterword_streams.log.barrier import passed
from afterword_streams.log.generations import Selection
from afterword_streams.replay.diff import compare
from tests.support.events import event, session, write_events
from tests.support.model_server import Hold, Reply, claims_reply, default_script, simple_claims
from tests.support.stack import running, scripted

SOURCES = ["turns", "windows", "extractions", "memories"]
JANUARY = session("I live in Paris.", "I keep bees.", "I play oboe.", id="january", at="2026-01-05")
MARCH = session("I moved to Berlin.", "I keep bees.", id="march", at="2026-03-02")
OTHER = session("I speak Basque.", user_id="u2", at="2026-03-02")


def reworded(request, **options):
    """The model `better` words its claims anew."""
    if request.purpose == "arbiter" or request.body["model"] != "better":
        return default_script(request, **options)
    claims = [each | {"text": each["text"] + "."} for each in simple_claims(request.turns)]
    return claims_reply(*claims, **options)


@pytest.fixture
def settings(model):
    model.script = reworded
    return scripted(model)


@pytest.fixture
async def live(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(JANUARY, MARCH, OTHER)
        yield stack


@asynccontextmanager
async def operator(stack, rate=None, **changes):
    """As another process would be, with its own settings."""
    async with Runtime(stack.runtime.settings.model_copy(update=changes)) as runtime:
        yield Replayer(runtime, rate)


async def replay(stack, source, selection=Selection(), promote=False, fresh=False, **changes):  # noqa: B008
    async with operator(stack, **changes) as replayer:
        build = await replayer.plan(source, selection, fresh)
        await stack.wait(replayer.build(build))
        if promote:
            await stack.wait(replayer.promote(build.generation.number))
    return build.generation.number


async def promote(stack, number, **changes):
    async with operator(stack, **changes) as replayer:
        await stack.wait(replayer.promote(number))


async def diff(stack, before, after):
    topics = (await stack.runtime.generations()).topics
    found = await compare(
        await stack.runtime.log(),
        await stack.runtime.ledger(None),
        topics(before),
        topics(after),
        5,
        wall_clock(),
    )
    return found.gained, found.lost, found.changed, found.same


async def memory(stack, word, **options):
    return next(each for each in await stack.memories(**options) if word in each.text)


async def delete_heads(stack):
    """As retention would, of every timed topic."""
    log, topics = await stack.runtime.log(), await stack.topics()
    for topic in (topics.turns, topics.log, topics.windows, topics.extractions, topics.commands):
        for partition in range(await log.partitions(topic)):
            end = await log.end(topic, partition)
            if not stack.runtime.embedded:
                await log._admin.delete_records({TopicPartition(topic, partition): RecordsToDelete(end)})
                continue
            with closing(sqlite3.connect(stack.runtime.data_dir / "log.sqlite")) as db, db:
                db.execute(
                    "DELETE FROM records WHERE place IN (SELECT id FROM partitions WHERE topic = ?)", [topic]
                )
                db.execute("UPDATE partitions SET start = end WHERE topic = ?", [topic])


@pytest.mark.parametrize("source", SOURCES)
async def test_unchanged_settings_give_an_empty_diff_with_no_extraction(live, model, source):
    before, calls, status = await live.memories(all=True), model.calls.copy(), await live.status()
    await replay(live, source, promote=True)
    assert await diff(live, 1, 2) == (0, 0, 0, 5)
    assert await live.memories(all=True) == before
    assert model.calls["extract"] == calls["extract"]
    assert source == "extractions" or model.calls["arbiter"] == calls["arbiter"]
    after = await live.status()
    assert (after.generation, after.turns, after.extracted, after.waiting) == (2, 6, 6, 0)
    assert (after.store_writes, after.write_amplification) == (
        status.store_writes,
        status.write_amplification,
    )


async def test_a_new_model_keeps_ids_and_is_served_only_after_promotion(live):
    before = await live.memories()
    await replay(live, "windows", model="better")
    assert await diff(live, 1, 2) == (0, 0, 5, 0)
    assert await live.memories() == before
    await promote(live, 2)
    after = await live.memories()
    assert [(each.id, each.text + ".") for each in before] == [(each.id, each.text) for each in after]
    assert {(each.model, bool(each.prompt_version)) for each in after} == {("better", True)}


@pytest.mark.parametrize("source", ["turns", "windows"])
async def test_a_limited_replay_redoes_only_what_was_selected(live, model, source):
    calls = model.calls["extract"]
    february = to_us(datetime.fromisoformat("2026-02-01"))
    await replay(live, source, Selection("acme", "u1", since_us=february), promote=True, model="better")
    assert model.calls["extract"] == calls + 1
    assert await live.texts() == ["Keeps bees", "Plays oboe", "Lives in Berlin."]
    assert await live.texts("u2") == ["Speaks Basque"]


async def test_new_window_rules_reach_sessions_that_were_never_closed(tmp_path, settings):
    async with running(tmp_path, **settings, idle_seconds=0.2) as stack:
        await stack.publish(
            session("I keep bees." + " Yes." * 2, "I play oboe." + " Yes." * 2, *"abcdefghijkl", closed=False)
        )
        await stack.until(stack.texts)
        await replay(stack, "turns", promote=True, model="better", window_tokens=16)
        assert await stack.texts() == ["Keeps bees.", "Plays oboe."]
        assert "size" in {window["trigger"] for window in await stack.records("windows")}


async def decisions_survive(stack, source, cut):
    await stack.feed(JANUARY, OTHER)
    await stack.feed(
        event("forget", memory_id=(await memory(stack, "oboe")).id),
        event("correct", memory_id=(await memory(stack, "bees")).id, content="Keeps wasps"),
        event("remember", content="I am allergic to sesame."),
        event("erase", user_id="u2"),
    )
    if cut:
        await delete_heads(stack)
    await stack.feed(session("I moved to Berlin.", id="march", at="2026-03-02"))
    before = await stack.memories()
    await replay(stack, source, promote=True, model="better")
    after = await stack.memories()
    assert [(each.id, each.text.rstrip(".")) for each in after] == [
        (each.id, each.text.rstrip(".")) for each in before
    ]
    assert len(after) == 3
    assert (await memory(stack, "Paris", all=True)).status == "superseded"
    assert await stack.memories("u2", all=True) == []
    status = await stack.status()
    assert (status.waiting, status.turns) == (0, status.extracted)


@pytest.mark.parametrize(
    ("source", "cut"), [("turns", False), ("extractions", False), *((s, True) for s in SOURCES)]
)
async def test_old_memories_corrections_forgets_and_erasures_carry_over(tmp_path, settings, source, cut):
    async with running(tmp_path, **settings) as stack:
        await decisions_survive(stack, source, cut)


async def test_they_carry_over_on_kafka_when_the_heads_are_deleted(tmp_path, settings, kafka):
    async with running(tmp_path, **settings, **kafka) as stack:
        await decisions_survive(stack, "windows", cut=True)


@pytest.mark.parametrize("host", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_promotion_and_rollback_under_traffic_have_no_gap_and_lose_no_write(
    tmp_path, settings, host, request
):
    on_kafka = request.getfixturevalue("kafka") if host == "kafka" else {}
    async with running(tmp_path, **settings, **on_kafka) as stack:
        await stack.feed(JANUARY)
        sent, enough = [], asyncio.Event()

        async def traffic():
            while not enough.is_set():
                sent.append(f"w{len(sent)}")
                await stack.publish(session("I keep goats.", user_id=sent[-1]))
                assert len(await stack.texts()) == 3
                await asyncio.wait([asyncio.ensure_future(enough.wait())], timeout=0.2)

        flowing = asyncio.create_task(traffic())
        await replay(stack, "turns", promote=True, model="better")
        await stack.feed(session("I keep hens.", "I play harp.", user_id="late"))
        await stack.feed(
            event("forget", user_id="late", memory_id=(await memory(stack, "hens", user="late")).id)
        )
        await promote(stack, 1)
        enough.set()
        await flowing
        await stack.feed()
        assert await stack.texts("late") == ["Plays harp"]
        assert [await stack.texts(user) for user in sent] == [["Keeps goats"]] * len(sent)

        async with operator(stack) as replayer:
            await replayer.drop(2)
            topics = (await replayer.runtime.generations()).topics(2)
            assert not await (await replayer.runtime.log()).partitions(topics.memories)
        await stack.feed(session("I keep ducks.", user_id="last"))
        assert await stack.texts("last") == ["Keeps ducks"]


async def test_an_erasure_reaches_a_generation_that_is_not_live(live):
    await replay(live, "memories")
    await live.feed(event("erase", user_id="u2"))
    topics = (await live.runtime.generations()).topics(2)
    await live.wait(passed(await live.runtime.log(), topics, "consolidate", topics.commands))
    entries = await (await live.pipeline.store(2)).entries(Scope("acme", "u2"))
    assert [(each.status, each.text) for each in entries] == [("removed", "")]


async def test_a_replay_that_was_cut_short_resumes_and_keeps_a_forget_made_meanwhile(live, model):
    hold = Hold()
    model.script = lambda request: reworded(
        request, hold=hold if request.turns and "oboe" in request.text else None
    )
    calls = model.calls["extract"]
    cut_short = asyncio.create_task(replay(live, "windows", model="better"))

    async def two_done():
        topics = (await live.runtime.generations()).topics(2) if hold.reached.is_set() else None
        return topics and await (await live.runtime.log()).end(topics.extractions, 0) == 2

    await live.until(two_done)
    cut_short.cancel()
    await asyncio.wait([cut_short])
    await live.feed(event("forget", memory_id=(await memory(live, "oboe")).id))
    with pytest.raises(Misconfigured, match="unfinished"):
        await promote(live, 2)
    hold.release()
    assert await replay(live, "windows", promote=True, model="better") == 2
    assert await live.texts() == ["Keeps bees.", "Lives in Berlin."]
    assert model.calls["extract"] == calls + 4


async def test_a_window_that_the_new_model_fails_on_keeps_its_old_memories(live, model):
    model.script = lambda request: Reply("?") if "Basque" in request.text else reworded(request)
    await replay(live, "windows", model="better")
    assert await diff(live, 1, 2) == (0, 0, 4, 1)


async def test_a_model_that_stays_down_ends_the_replay(live, model):
    model.script = lambda _: Reply(status=401)
    with pytest.raises(Unavailable, match="OPENAI_API_KEY"):
        await replay(live, "windows", model="better", give_up_seconds=0.3)


async def test_a_new_embedder_keeps_every_id_and_running_processes_follow(live, model):
    before, calls = await live.memories(all=True), model.calls["extract"]
    await replay(live, "memories", promote=True, embedding_model="other")
    assert (await live.memories(all=True), model.calls["extract"]) == (before, calls)
    await live.feed(session("I keep goats.", id="april"))
    assert (await live.search("goats"))[0].text == "Keeps goats"
    assert model.requests[-1].body["model"] == "other"


@pytest.mark.parametrize("source", ["turns", "windows"])
async def test_a_dry_run_foretells_the_calls_and_writes_nothing(live, model, source):
    async with operator(live, model="better", prices={"better": Price(2, 8)}) as replayer:
        told = await replayer.estimate(await replayer.plan(source, Selection(), False))
    assert (await live.runtime.generations()).kept == [1]
    await replay(live, source, model="better")
    made = [each for each in model.requests if each.body["model"] == "better" and each.purpose == "extract"]
    assert (told.windows, told.model_calls) == (3, len(made))
    assert told.prompt_tokens == pytest.approx(sum(each.prompt_tokens for each in made), rel=0.1)
    assert told.cost_dollars == pytest.approx((2 * told.prompt_tokens + 8 * told.completion_tokens) / 1e6)


async def test_the_live_generation_cannot_be_dropped_and_shared_topics_outlive_their_maker(live):
    await replay(live, "extractions", promote=True)
    async with operator(live) as replayer:
        with pytest.raises(Misconfigured, match="is live"):
            await replayer.drop(2)
        await replayer.drop(1)
    await live.feed(session("I keep goats.", id="april"))
    assert "Keeps goats" in await live.texts()


@pytest.mark.slow
def test_the_commands_with_no_worker_and_a_lost_store(cli, settings):
    cli.settings = settings
    cli.run("ingest", write_events(cli.folder / "a.jsonl", JANUARY))
    shutil.rmtree(cli.folder / ".afterword" / "store")
    assert cli.json("replay", "--from", "memories", "--promote")["model_calls"] == 0
    assert len(cli.texts()) == 3
    assert (
        "Generation 3 is built"
        in cli.run("replay", "--rate", "50", "--write-rate", "50", model="better").stdout
    )
    shown = cli.run("replay", "diff").stdout
    assert "0 gained, 0 lost, 3 changed" in shown and "\n+ Keeps bees. (current fact" in shown
    assert [cli.json("replay", step)["live"] for step in ("promote", "rollback")] == [3, 2]
    assert [each["state"] for each in cli.json("replay", "list")] == ["built", "live", "built"]


async def test_a_generation_that_a_replay_is_running_cannot_be_dropped(live, model):
    hold = Hold()
    model.script = lambda request: reworded(request, hold=hold)
    replaying = asyncio.create_task(replay(live, "windows", promote=True, model="better"))
    await live.until(hold.reached.is_set)
    async with operator(live) as replayer:
        with pytest.raises(Misconfigured, match="a replay is running"):
            await replayer.drop(2)
    hold.release()
    await replaying
    assert len(await live.texts()) == 3


async def test_a_generation_that_is_not_live_decides_nothing(live, model):
    await replay(live, "windows", model="better")
    await live.feed(event("forget", memory_id=(await memory(live, "bees")).id))
    topics = (await live.runtime.generations()).topics(2)
    await live.wait(passed(await live.runtime.log(), topics, "consolidate", topics.commands))
    decided = [each for each in await live.records("commands") if each["type"] == "decided.v2"]
    # The forget itself, and then the arbiter's search for the same fact in other words.
    assert [(each["generation"], "facts" in each["mention"]) for each in decided] == [(1, True), (1, False)]
    calls = model.calls["extract"]
    assert await replay(live, "windows", promote=True, model="better") == 2
    assert (await live.texts(), model.calls["extract"]) == (["Plays oboe.", "Lives in Berlin."], calls)


async def test_a_forget_that_waits_while_no_worker_runs_outlives_the_old_generation(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(JANUARY)
        bees = await memory(stack, "bees")
    async with running(tmp_path, ["intake"], **settings) as stack:
        await stack.publish(event("forget", memory_id=bees.id))
        await stack.until_status(lambda status: status.lag["consolidate"])
        await replay(stack, "memories", promote=True)
        async with operator(stack) as replayer:
            await replayer.drop(1)
        assert await stack.texts() == ["Lives in Paris", "Plays oboe"]


async def test_a_limited_replay_from_turns_leaves_the_rest_ready_for_the_next(live):
    await replay(live, "turns", Selection("acme", "u2"), promote=True, model="better")
    await replay(live, "windows", promote=True, model="better")
    assert await live.texts() == ["Keeps bees.", "Plays oboe.", "Lives in Berlin."]


async def test_a_rebuild_from_memories_needs_no_model(live, model):
    model.script = lambda _: Reply(status=401)
    await live.publish(session("I keep goats.", id="april"))
    await live.until_status(lambda status: status.waiting_on)
    await replay(live, "memories", promote=True, give_up_seconds=0.01)
    assert len(await live.texts()) == 3
