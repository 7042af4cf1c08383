"""Nothing is decided on, or served from, a store that disagrees with the log."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest

from afterword import Scope
from afterword.errors import Misconfigured, Unavailable
from afterword_core.entries import Entry
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.erase import erase
from afterword_service.memories.control import Control
from afterword_service.memories.reading import SERVED, list_all
from afterword_service.operations.doctor import examine
from afterword_service.operations.repair import reconcile
from afterword_service.settings import Settings
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.position import Position
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.agreement import Reached, StoreBehind
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.log.protocol import Outgoing
from afterword_streams.log.topics import Topics
from tests.api.rig import serving
from tests.support.events import session
from tests.support.memory_store import MemoryStore
from tests.support.stack import running, scripted

U1 = Scope("acme", "u1")


@pytest.fixture(params=["embedded", "kafka"])
def settings(request, model):
    return scripted(model) | (request.getfixturevalue("kafka") if request.param == "kafka" else {})


def idle(folder, settings):
    """A process that runs no stage."""
    return Runtime(Settings(data_dir=folder / ".afterword", **settings))


async def texts(runtime):
    return sorted(each.text for each in await list_all(await runtime.reader(), U1, SERVED, 0))


async def erased(runtime, user="u1"):
    return await erase(runtime, Control(runtime, Audit(runtime)), "test", "acme", user)


async def snapshot(runtime):
    """Returns a function that puts every collection back as it is now, under whoever is using it."""
    backend, copy = (await runtime.catalog())._backend, runtime.data_dir.parent / "snapshot"

    def take():
        for shard in backend._engine._loaded.values():
            shard.flush()
        replace_folder(runtime.data_dir / "store" / "shards", copy)
        return backend._engine._manifest

    manifest = await backend._on_thread(take)

    async def restore(runtime=runtime):
        backend = (await runtime.catalog())._backend

        def put_back():
            backend._engine.close()
            replace_folder(copy, runtime.data_dir / "store" / "shards")
            backend._engine._save(manifest)

        await backend._on_thread(put_back)

    return restore


def replace_folder(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


async def until_ready(stack):
    """Returns what the first read gave that was not refused."""

    async def read():
        try:
            return [await texts(stack.runtime)]
        except StoreBehind:
            return None

    return (await stack.until(read))[0]


async def logged_turns(stack):
    latest = {each["id"]: msgspec.convert(each, Entry) for each in await stack.records("memories")}
    return {m.claim.evidence.session_id for each in latest.values() for m in each.mentions if m.claim}


async def test_a_store_restored_under_an_idle_worker_serves_nothing_erased(tmp_path, settings):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees."))
        restore = await snapshot(stack.runtime)
        assert (await erased(stack.runtime)).complete
        await restore()
        assert await until_ready(stack) == []
        await stack.until(lambda: not stack.pipeline.problem)


@pytest.mark.parametrize(
    ("owner", "step", "nth"),
    [
        pytest.param(ScopedStore, "find_first", 1, id="before the round reads"),
        pytest.param(MemoryWriter, "write", 1, id="between its reads and its commit"),
        pytest.param(ScopedStore, "advance", 1, id="between its commit and the store's write"),
        pytest.param(ScopedStore, "advance", 2, id="between that write and its position"),
        pytest.param(ScopedStore, "flush", 1, id="before the position is made durable"),
    ],
)
@pytest.mark.parametrize("taken", ["before the erasure", "just before the round"])
async def test_a_restore_at_any_step_of_a_round_changes_no_outcome(
    stack, monkeypatch, owner, step, nth, taken
):
    monkeypatch.setattr("afterword_streams.consolidate.stage.FLUSH_INTERVAL_US", 0)
    await stack.feed(session("I keep bees.", id="erased"))
    if taken == "before the erasure":
        restore = await snapshot(stack.runtime)
    assert (await erased(stack.runtime)).complete
    if taken == "just before the round":
        restore = await snapshot(stack.runtime)
    original, calls = getattr(owner, step), []

    async def restoring_first(*arguments):
        calls.append(step)
        if len(calls) == nth:
            await restore()
        return await original(*arguments)

    monkeypatch.setattr(owner, step, restoring_first)
    await stack.feed(session("I keep bees.", id="again"))
    assert len(calls) >= nth
    assert await until_ready(stack) == ["Keeps bees"]
    [memory] = await stack.memories()
    assert {each.session_id for each in memory.sources} == await logged_turns(stack) == {"again"}


@pytest.mark.parametrize("fault", ["restored", "deleted"])
async def test_with_no_worker_readers_are_not_ready_until_one_has_filled_the_store(tmp_path, settings, fault):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees."))
        restore = await snapshot(stack.runtime)
        await erased(stack.runtime)
        await stack.feed(session("I play oboe.", id="s2"))
    async with idle(tmp_path, settings) as runtime:
        assert await texts(runtime) == ["Plays oboe"]
        await (restore(runtime) if fault == "restored" else (await runtime.catalog()).drop(1))
        store = await runtime.reader()
        for read in (texts(runtime), store.search(U1, "bees", now_us=0, limit=1), store.scopes("acme")):
            with pytest.raises(StoreBehind, match=r"not ready.*afterword worker"):
                await read
        assert any(each.verdict == "broken" and "not ready" in each.detail for each in await examine(runtime))
    async with running(tmp_path, **settings) as stack:
        assert await until_ready(stack) == ["Plays oboe"]


async def test_a_read_that_a_restore_overtakes_is_refused(tmp_path, model, monkeypatch):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        restore = await snapshot(stack.runtime)
        await erased(stack.runtime)
    async with idle(tmp_path, scripted(model)) as runtime:
        page = Collection.page

        async def restoring_first(*arguments):
            await restore(runtime)
            return await page(*arguments)

        monkeypatch.setattr(Collection, "page", restoring_first)
        with pytest.raises(StoreBehind):
            await texts(runtime)


async def test_a_deleted_collection_is_not_ready_and_then_filled_again(tmp_path, model, monkeypatch):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(session("I keep bees."))
        await erased(api.runtime, "u2")
        write, go_on = ScopedStore.write, asyncio.Event()

        async def held(*arguments):
            await go_on.wait()
            await write(*arguments)

        monkeypatch.setattr(ScopedStore, "write", held)
        calls = model.calls["extract"]
        await (await api.runtime.catalog()).drop(1)
        await api.stack.until(lambda: "being filled again" in api.stack.pipeline.problem)
        for path in ("/readyz", "/v1/memories?tenant_id=acme&user_id=u1"):
            answer = await api.http.get(path)
            assert (answer.status_code, "not ready" in answer.text) == (503, True)
        go_on.set()
        assert (await until_ready(api.stack), model.calls["extract"]) == (["Keeps bees"], calls)
        assert (await api.http.get("/readyz")).status_code == 200


async def test_reads_are_never_refused_for_ordinary_lag(tmp_path, settings):
    async with running(tmp_path, **settings) as stack, idle(tmp_path, settings) as reader:

        async def talk():
            for number in range(8):
                await stack.feed(session(f"I keep hive{number}.", id=f"s{number}"))
                await erased(stack.runtime, "u2") if number == 4 else None

        talking, seen = asyncio.create_task(talk()), set()
        while not talking.done():
            seen.add(len(await texts(reader)))
            await asyncio.sleep(0.005)
        await talking
        assert len(seen) > 4


async def test_reads_outlast_an_outage_of_kafka(tmp_path, model, kafka, monkeypatch):
    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await stack.feed(session("I keep bees."))
    async with idle(tmp_path, scripted(model) | kafka) as runtime:
        await texts(runtime)
        asked = []
        monkeypatch.setattr(await runtime.connection(), "end", lambda *_: asked.append(1) or asyncio.Future())
        while not asked:
            assert await texts(runtime) == ["Keeps bees"]


async def lose_memories(runtime, filler=0):
    """Deletes the topic and makes it anew, with so many records that are nothing to do with the store."""
    log, topic = await runtime.connection(), (await runtime.generations()).topics().memories
    await log.delete([topic], [])
    async with Runtime(runtime.settings) as fresh:
        log = await fresh.log()
        for partition in range(await fresh.partitions()):
            ids = [f"00000000-0000-4000-8000-{partition:06}{number:06}" for number in range(filler)]
            tombstones = [Entry(id, Scope("acme", "other"), "removed", 1) for id in ids]
            await log.append(
                topic, [Outgoing(partition, e.id.encode(), msgspec.json.encode(e)) for e in tombstones]
            )


async def refused_start(folder, settings):
    with pytest.raises(Misconfigured, match="afterword reconcile --keep store"):
        async with running(folder, **settings) as stack:
            await stack.until(lambda: False)


@pytest.mark.parametrize("filler", [0, 30], ids=["empty", "grown past the store"])
async def test_a_topic_made_anew_stops_the_start_and_the_store_can_be_kept(tmp_path, settings, filler):
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees.", "I play oboe."))
    async with idle(tmp_path, settings) as runtime:
        await lose_memories(runtime, filler)
    await refused_start(tmp_path, settings)
    async with idle(tmp_path, settings) as runtime:
        assert await reconcile(runtime, "store") == [1]
        assert await texts(runtime) == ["Keeps bees", "Plays oboe"]
        assert await reconcile(runtime, "log") == []
    async with running(tmp_path, **settings) as stack:
        receipt = await erased(stack.runtime)
        assert (receipt.complete, receipt.memories, await stack.texts(all=True)) == (True, 2, [])


def copy_log(source, target):
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing)


@pytest.mark.parametrize(("keep", "kept"), [("store", ["Plays oboe"]), ("log", ["Keeps bees"])])
async def test_an_older_log_stops_the_start_until_one_side_is_chosen(tmp_path, model, cli, keep, kept):
    log, backup, cli.settings = tmp_path / ".afterword" / "log.sqlite", tmp_path / "backup", scripted(model)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        copy_log(log, backup)
        await erased(stack.runtime)
        await stack.feed(session("I play oboe.", id="s2"))
    copy_log(backup, log)
    await refused_start(tmp_path, scripted(model))
    assert await asyncio.to_thread(cli.json, "reconcile", "--keep", keep) == {
        "kept": keep,
        "generations": [1],
    }
    async with running(tmp_path, **scripted(model)) as stack:
        assert await texts(stack.runtime) == kept


async def test_a_snapshot_from_before_a_lost_topic_is_not_served_though_its_offsets_are_higher(
    tmp_path, model
):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", "I play oboe.", "I like tea."))
        await erased(stack.runtime, "u2")
        restore = await snapshot(stack.runtime)
    async with idle(tmp_path, scripted(model)) as runtime:
        await lose_memories(runtime, 1)
        await reconcile(runtime, "log")
        await restore(runtime)
        with pytest.raises(StoreBehind):
            await texts(runtime)


async def test_a_topic_made_anew_under_a_running_worker_stops_it(tmp_path, model):
    with pytest.raises(Misconfigured, match="afterword reconcile"):
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(session("I keep bees.", "I play oboe."))
            with closing(sqlite3.connect(stack.runtime.data_dir / "log.sqlite")) as db, db:
                [(place,)] = db.execute("SELECT id FROM partitions WHERE topic LIKE '%.memories'")
                db.execute("DELETE FROM records WHERE place = ?", (place,))
                db.execute("UPDATE partitions SET end = 0 WHERE id = ?", (place,))
            await stack.publish(session("I like tea.", id="s2"))
            await stack.until(lambda: False)
    async with idle(tmp_path, scripted(model)) as runtime:
        await reconcile(runtime, "store")
    # The worker may have stopped before or after it wrote the last turn's memory.
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I live in Oslo.", id="s3"))
        assert sorted(await stack.texts()) == ["Keeps bees", "Likes tea", "Lives in Oslo", "Plays oboe"]


async def test_a_store_that_another_log_filled_can_be_kept(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
    async with idle(tmp_path, scripted(model)) as runtime:
        topics = (await runtime.generations()).topics()
        await (await runtime.log()).delete([topics.control, topics.memories], [])
    await refused_start(tmp_path, scripted(model))
    async with idle(tmp_path, scripted(model)) as runtime:
        assert await reconcile(runtime, "store") == [1]
        assert await texts(runtime) == ["Keeps bees"]


@pytest.mark.parametrize("user", ["u1", None], ids=["user", "tenant"])
@pytest.mark.parametrize("generation", [1, 2], ids=["kept", "live"])
async def test_a_receipt_is_incomplete_if_any_store_still_holds_what_it_covers(
    tmp_path, model, monkeypatch, user, generation
):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(session("I keep bees."))
        await api.replay_from_the_start()
        write, holds = Collection.write, Collection.holds

        async def dropping(collection, entries):
            if collection.generation != generation:
                await write(collection, entries)

        async def deceiving_the_writer(collection, entries):
            return collection.generation == generation or await holds(collection, entries)

        monkeypatch.setattr(Collection, "write", dropping)
        monkeypatch.setattr(Collection, "holds", deceiving_the_writer)
        receipt = await erased(api.runtime, user)
        [left] = [each for each in receipt.remains if each.place.startswith("generation")]
        assert (receipt.complete, left.place) == (False, f"generation {generation}")
        assert "still in the store: 1" in left.note


async def test_a_receipt_is_incomplete_if_the_store_cannot_be_read_back(tmp_path, model, monkeypatch):
    async def down(*_):
        raise Unavailable("cannot reach Qdrant")

    async with running(tmp_path, **scripted(model), wait_seconds=2) as stack:
        await stack.feed(session("I keep bees."))
        monkeypatch.setattr(await stack.runtime.catalog(), "reopen", down)
        receipt = await erased(stack.runtime)
    assert not receipt.complete and "Not read back: cannot reach Qdrant" in receipt.remains[0].note


async def test_a_claim_that_another_owner_overtook_fails_though_a_restore_brings_its_stamp_back():
    class Overtaken(MemoryStore):
        async def claim(self, partition, stamp):
            await super().claim(partition, stamp)
            self.claimed, self.positions = self.snapshot(), {partition: Position(stamp="other", lineage=1)}

        async def position(self, partition):
            found = await super().position(partition)
            if found.stamp == "other":
                self.restore(self.claimed)
            return found

    context = SimpleNamespace(log=None, topics=Topics("test"))
    with pytest.raises(StoreBehind):
        await MemoryWriter(context, Overtaken(), None, 0).claim(Reached())
