"""`afterword worker` on a real broker."""

import json
import re

import pytest
from aiokafka import AIOKafkaProducer

from tests.support.events import event, session, turn, write_events
from tests.support.model_server import Hold, default_script
from tests.support.stack import running, scripted
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

STORY = [
    *session("I live in Paris.", "I keep bees.", id="january", at="2026-01-05"),
    *session("I moved to Berlin.", "A: Noted.", "I keep bees.", id="march", at="2026-03-02"),
    *session("I play oboe.", user_id="u2", at="2026-03-02"),
]


def test_a_worker_gives_the_memories_of_an_embedded_run_and_a_second_publish_costs_nothing(cli, kafka, model):
    path = write_events(cli.folder / "story.jsonl", STORY)
    cli.run("ingest", path, data_dir="laptop", **scripted(model))
    embedded = cli.memories("--all", data_dir="laptop", **scripted(model))
    assert len(embedded) == 3

    cli.settings = kafka | scripted(model)
    worker = cli.start("worker").ready()
    cli.run("publish", path)
    wait_for(lambda: worker.metrics()["afterword_freshness_seconds_count"] == 3)
    assert cli.memories("--all") == embedded
    before = worker.metrics()
    assert before["afterword_turns_total"] == 6
    assert before['afterword_windows_total{trigger="close"}'] == 3
    assert before['afterword_model_calls_total{outcome="ok",purpose="extract"}'] == 3
    assert before['afterword_model_tokens_total{direction="prompt",purpose="extract"}'] > 0
    assert before['afterword_memory_operations_total{operation="supersede"}'] == 1
    assert before["afterword_store_writes_total"] >= 4

    calls = model.calls.copy()
    cli.run("publish", path)
    wait_for(lambda: worker.metrics().get('afterword_turns_skipped_total{reason="repeat"}') == 6)
    assert not any(cli.json("status")["lag"].values())
    assert model.calls == calls
    assert worker.metrics()["afterword_store_writes_total"] == before["afterword_store_writes_total"]
    worker.terminate()
    assert worker.wait() == 0
    assert "Paris" not in worker.log.read_text()


def test_stages_split_over_workers_and_a_second_embedded_store_is_refused(cli, kafka, model):
    cli.settings = kafka | scripted(model)
    front = [cli.start("worker", "--stages", "intake,window") for _ in range(2)]
    cli.start("worker", "--stages", "extract,consolidate").ready()
    stray = cli.start("worker", "--stages", "consolidate", data_dir="elsewhere")
    wait_for(
        lambda: all(len(re.findall(r'"partitions": \[\d\]', each.log.read_text())) >= 2 for each in front)
    )
    users = [session("I keep bees.", user_id=f"u{n}") for n in range(12)]
    cli.run("publish", write_events(cli.folder / "users.jsonl", *users))
    wait_for(lambda: cli.json("status")["store_writes"] == 12)
    assert all(worker.metrics()["afterword_turns_total"] for worker in front)
    assert stray.wait() == 2
    assert "AFTERWORD_QDRANT_URL" in stray.log.read_text()


async def test_a_session_that_is_never_closed_is_extracted_on_a_quiet_topic(tmp_path, kafka, model):
    async with running(tmp_path, **kafka, **scripted(model), idle_seconds=1) as stack:
        await stack.publish(turn("I keep bees."))
        assert await stack.until(stack.texts) == ["Keeps bees"]
        assert [window["trigger"] for window in await stack.records("windows")] == ["idle"]


async def test_a_joining_worker_lets_the_calls_in_flight_finish(tmp_path, kafka, model):
    hold, settings = Hold(), kafka | scripted(model) | {"kafka_session_seconds": 45}
    model.script = lambda request: default_script(request, hold=hold)
    async with running(tmp_path, **settings) as first:
        await first.publish(*(session("I keep bees.", user_id=f"u{n}") for n in range(6)))
        await first.until(lambda: model.calls["extract"] == 6)
        host = first.pipeline._live_host
        async with running(tmp_path, ["extract"], **settings):
            await first.until(lambda: not host.joined)
            hold.release()
            await first.feed()
        assert (model.calls["extract"], (await first.status()).store_writes) == (6, 6)


async def test_bad_records_go_to_the_dead_letters_with_their_position(tmp_path, kafka, model):
    bad = [b"\xff{", json.dumps(turn("I keep goats.", tenant_id="")).encode(), b" " * (8 * 2**20 + 1), None]
    good = [json.dumps(each).encode() for each in (turn("I keep bees."), event("flush", session_id="s1"))]
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        options = {"bootstrap_servers": kafka["kafka_bootstrap"], "max_request_size": 2**24}
        async with AIOKafkaProducer(**options) as producer:
            for value in bad + good:
                await producer.send_and_wait(stack.runtime.topics.turns, value, key=b"any", partition=1)
        await stack.feed()
        letters = await stack.records("dead_letters")
        assert [(each["reason"], each["partition"], each["offset"]) for each in letters] == [
            ("not_json", 1, 0),
            ("missing_tenant", 1, 1),
            ("too_large", 1, 2),
            ("empty", 1, 3),
        ]
        assert await stack.texts() == ["Keeps bees"]


async def test_model_calls_run_side_by_side_up_to_the_setting(tmp_path, kafka, model):
    hold = Hold()
    model.script = lambda request: default_script(request, hold=hold)
    async with running(tmp_path, **kafka, **scripted(model), model_concurrency=5) as stack:
        await stack.publish(*(session("I keep bees.", user_id=f"u{n}") for n in range(20)))
        await stack.until(lambda: model.in_flight == 5)
        await stack.until_status(lambda status: status.lag["extract"] == 20)
        assert model.calls["extract"] == 5
        hold.release()
        await stack.feed()
        assert (await stack.status()).store_writes == 20


async def test_an_open_window_survives_a_restart(tmp_path, kafka, model):
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", closed=False), session("I play oboe.", id="s2"))
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(event("close", session_id="s1"))
        assert await stack.texts() == ["Keeps bees", "Plays oboe"]
        assert len(await stack.records("windows")) == model.calls["extract"] == 2
