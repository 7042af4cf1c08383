"""A reader's cache is bounded, and no replica's serves what was taken back or misses a write that was waited for."""

import asyncio
import gc
import itertools
import tracemalloc
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from afterword import Scope
from afterword.times import wall_clock
from afterword_core.records import Amendment
from afterword_service.access.audit import Audit
from afterword_service.api.app import create_app
from afterword_service.app.waiting import Lately
from afterword_service.memories.context import build_context
from afterword_service.memories.control import Control
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.shelves import KEPT_SECONDS, Shelves
from afterword_streams.consolidate.agreement import StoreBehind
from afterword_streams.consolidate.writer import _versioned
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import encode, partition_of
from afterword_streams.log.topics import Topics
from tests.api.rig import Api, serving
from tests.pipeline.test_agreement import U1, erased, idle, snapshot
from tests.simulation.services import Cluster, Link, SimLog
from tests.sinks.support import entry
from tests.support.events import delete, event, session
from tests.support.stack import running, scripted


@pytest.fixture
def whole_reads(monkeypatch):
    """The scopes that were not found in a cache. Nothing is swept, so each read must hide what has gone."""
    monkeypatch.setattr("afterword_service.erasure.sweeping.SWEEP_SECONDS", 3600)
    scopes, rows = [], Collection.rows
    monkeypatch.setattr(Collection, "rows", lambda self, scope: scopes.append(scope) or rows(self, scope))
    return scopes


async def served(runtime, scope=U1):
    block = await build_context(await runtime.reader(), scope, "What do I keep?", wall_clock(), 800)
    return sorted(each.text for each in block.memories)


@asynccontextmanager
async def with_replica(folder, settings):
    """The replica has the user in its cache."""
    async with running(folder, **settings) as stack, idle(folder, settings) as replica:
        await stack.feed(session("I keep bees."))
        await stack.until(lambda: is_cached(replica))
        yield stack, replica


async def is_cached(runtime):
    return await served(runtime) and runtime.shelves.bytes


@pytest.mark.parametrize("log", ["embedded", "kafka"])
async def test_a_replica_shows_each_change_as_soon_as_it_was_waited_for(
    tmp_path, model, request, log, whole_reads
):
    settings = scripted(model) | (request.getfixturevalue("kafka") if log == "kafka" else {})
    async with with_replica(tmp_path, settings) as (stack, replica):
        control = Control(stack.runtime, Audit(stack.runtime))
        whole_reads.clear()
        await stack.feed(session("I keep goats.", id="s2"))
        assert await served(replica) == ["Keeps bees", "Keeps goats"]
        [hens] = (await control.remember("test", U1, "Keeps hens")).memories
        assert await served(replica) == ["Keeps bees", "Keeps goats", "Keeps hens"]
        await control.decide("test", U1, "correct", hens.id, "Keeps ducks")
        assert await served(replica) == ["Keeps bees", "Keeps ducks", "Keeps goats"]
        await control.decide("test", U1, "forget", hens.id)
        assert await served(replica) == ["Keeps bees", "Keeps goats"]
        await stack.feed(delete("t1"))
        assert await served(replica) == ["Keeps goats"]
        assert (await erased(stack.runtime)).complete
        assert await served(replica) == []
        assert whole_reads == []


@pytest.mark.parametrize("act", [event("erase"), delete("t1"), delete()], ids=["erase", "turn", "session"])
async def test_a_replica_on_kafka_hides_what_was_taken_back_though_nobody_waited_and_no_worker_runs(
    tmp_path, model, kafka, monkeypatch, act
):
    monkeypatch.setattr("afterword_service.app.runtime.KAFKA_CACHE_SECONDS", 1)
    settings = scripted(model) | kafka
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees."))
    async with idle(tmp_path, settings) as called, idle(tmp_path, settings) as replica:
        api = Api(SimpleNamespace(runtime=called), await create_app(called))
        assert await served(replica) == ["Keeps bees"]
        assert (await api.http.post("/v1/events", json=act)).status_code == 202
        assert await served(replica) == []


async def test_a_replica_that_knows_of_a_delete_does_not_answer_before_it_has_read_it(
    tmp_path, model, kafka, monkeypatch
):
    settings = scripted(model) | kafka
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees."))
    async with idle(tmp_path, settings) as called, idle(tmp_path, settings) as replica:
        assert await served(replica) == ["Keeps bees"]
        table = (await replica.ledger()).rows.amendments
        read = table._read

        async def slowly(*arguments):
            await asyncio.sleep(0.6)
            await read(*arguments)

        monkeypatch.setattr(table, "_read", slowly)
        monkeypatch.setattr("afterword_service.app.waiting._PATIENCE_SECONDS", 0.3)
        api = Api(SimpleNamespace(runtime=called), await create_app(called))
        await api.http.post("/v1/events", json=delete("t1"))
        assert await served(replica) == []


async def test_a_question_that_was_under_way_does_not_pass_for_a_new_one():
    lately, answers, held = Lately(), itertools.count(), asyncio.Event()

    async def ask():
        if answer := next(answers):
            await held.wait()
        return answer

    assert await lately.get(ask, 0) == 0
    earlier = asyncio.create_task(lately.get(ask, 0))
    await asyncio.sleep(0)
    later = asyncio.create_task(lately.get(ask, 0))
    await asyncio.sleep(0)
    held.set()
    assert await earlier >= 1 and await later == 2


async def test_an_erasure_clears_the_vectors_of_a_reader_that_keeps_no_memories(tmp_path, model, monkeypatch):
    monkeypatch.setattr("afterword_service.erasure.sweeping.SWEEP_SECONDS", 0.01)
    settings = scripted(model) | {"read_cache_mb": 0}
    async with running(tmp_path, **settings) as stack, idle(tmp_path, settings) as replica:
        await stack.feed(session("I keep bees."))
        await (await replica.reader()).search(U1, "Where are my hives?", now_us=wall_clock(), limit=1)
        assert replica.embedder.has_cached
        await stack.publish(event("erase"))
        await stack.until(lambda: not replica.embedder.has_cached)


async def test_a_cache_takes_no_more_room_than_it_counts(tmp_path, model):
    said = [f"I keep {count} hives of bees on the roof of house {count}." for count in range(60)]
    async with running(tmp_path, **scripted(model)) as stack:
        for user_id in "ab":
            await stack.feed(*(session(each, id=each, user_id=user_id) for each in said))
    async with idle(tmp_path, scripted(model)) as reader:
        store = await reader.reader()

        async def show_all(user_id):
            block = await build_context(store, Scope("acme", user_id), "Bees?", wall_clock(), 100_000)
            assert len(block.memories) == len(said)

        await show_all("a")
        counted = reader.shelves.bytes
        tracemalloc.start()
        await show_all("b")
        gc.collect()
        taken, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert counted / 2 < taken <= reader.shelves.bytes - counted


async def test_an_erasure_leaves_a_cache_though_no_worker_runs_and_nobody_reads(tmp_path, model, monkeypatch):
    monkeypatch.setattr("afterword_service.erasure.sweeping.SWEEP_SECONDS", 0.01)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
    async with running(tmp_path, ["intake"], **scripted(model)) as stack:
        assert await is_cached(stack.runtime)
        await stack.publish(event("erase"))
        await stack.until(lambda: not stack.runtime.shelves.bytes)
        assert await served(stack.runtime) == []


async def test_a_cache_does_not_pass_for_a_store_that_went_back(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        restore = await snapshot(stack.runtime)
        await stack.feed(session("I keep goats.", id="s2"))
    async with idle(tmp_path, scripted(model)) as reader:
        assert await is_cached(reader)
        await restore(reader)
        with pytest.raises(StoreBehind):
            await served(reader)


async def test_a_cache_follows_a_promotion(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(session("I keep bees."))
        assert await is_cached(api.runtime)
        await api.replay_from_the_start()
        await api.stack.feed(session("I keep goats.", id="s2"))
        assert await served(api.runtime) == ["Keeps bees", "Keeps goats"]


async def test_a_cache_is_bounded_in_size_and_in_age(tmp_path, model, whole_reads):
    a, b, c = users = [Scope("acme", each) for each in "abc"]
    async with running(tmp_path, **scripted(model)) as stack, idle(tmp_path, scripted(model)) as reader:
        await stack.feed(*(session("I keep bees.", user_id=each.user_id) for each in users))
        await served(stack.runtime, a)
        room, now = stack.runtime.shelves.bytes * 5 // 2, [0]
        reader.shelves = Shelves(room, lambda: now[0])
        whole_reads.clear()
        for scope in (a, b, a, c, a, b):
            assert await served(reader, scope) == ["Keeps bees"] and reader.shelves.bytes <= room
        now[0] = KEPT_SECONDS
        await served(reader, b)
        assert whole_reads == [a, b, c, b, b]


def test_the_rest_of_a_round_that_was_half_applied_is_newer_than_the_position():
    record = SimpleNamespace(offset=107, value=encode(entry("Keeps bees", version=101)))
    assert [_versioned(record, written).version for written in (0, 100, 105)] == [101, 101, 106]


async def test_a_ledger_that_is_not_behind_on_a_partition_goes_by_it_while_it_still_reads_others():
    log, scope = SimLog(Link(Cluster())), next(s for n in "abcd" if not partition_of(s := Scope("t", n), 2))
    other = next(each for n in "abcd" if partition_of(each := Scope("t", n), 2))
    reader, writer = (LogLedger(log, Generations(log, Topics("sim"))) for _ in range(2))
    await reader.refresh()
    assert not reader.concerns(scope)
    await writer.send([Amendment(each, "s1", 1, 1, ("root",)) for each in (scope, other)])
    refreshing = asyncio.create_task(reader.refresh())
    while not reader.rows.amendments.reached:  # noqa: ASYNC110
        await asyncio.sleep(0)
    assert (reader.is_behind([0]), reader.is_behind([1]), reader.concerns(scope)) == (False, True, True)
    await refreshing
