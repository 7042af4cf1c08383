"""The holder, its files and their scrubbing."""

import asyncio
import shutil
import signal
import stat
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword_sinks.qdrant.backend import Scan
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_sinks.qdrant.embedded import edge
from afterword_sinks.qdrant.filters import Where
from tests.sinks.support import ANA, WordEmbedder, entry, note_applied, search, texts, tombstone

ROOT = Path(__file__).parents[2]
HOLDER = """
import asyncio, os, pathlib, signal, sys
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_sinks.qdrant.embedded.edge import EdgeEngine

folder, method = sys.argv[1:]

async def main():
    async with embedded_catalog(pathlib.Path(folder), "test"):
        assert not {"qdrant_client", "openai", "fastembed"} & sys.modules.keys()
        setattr(EdgeEngine, method, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        print("holding", flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


@asynccontextmanager
async def holder_that_dies(folder, method):
    """Another process, which holds the store until it is killed on entering that method of the engine."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, folder, method, cwd=ROOT, stdin=pipe, stdout=pipe
    )
    try:
        assert await process.stdout.readline() == b"holding\n"
        yield
    finally:
        process.stdin.close()
        await process.wait()
    assert process.returncode == -signal.SIGKILL


@asynccontextmanager
async def opened(folder):
    async with embedded_catalog(folder, "test") as catalog:
        yield catalog, await catalog.create(1, WordEmbedder(), "log")


def files_with(folder, marker):
    return [path for path in folder.rglob("*") if path.is_file() and marker in path.read_bytes()]


async def test_a_caller_takes_over_from_a_holder_killed_mid_call(tmp_path):
    async with holder_that_dies(tmp_path, "flush"), opened(tmp_path) as (_, store):
        await store.write([entry("Has a dog")])
        await note_applied(store, 0, 5)
        assert await search(store, "dog") == ["Has a dog"]
        assert await store.marked(0) == 5


async def test_callers_carry_on_when_the_holder_exits_even_on_a_long_path(tmp_path):
    folder = tmp_path / ("ü" * 80)
    holder = await embedded_catalog(folder, "test").__aenter__()
    identity = await holder.identity()
    async with opened(folder) as (catalog, first), opened(folder) as (_, second):
        writes = [store.write([entry(str(number))]) for number, store in enumerate([first, second] * 20)]
        await asyncio.gather(*writes, holder.__aexit__())
        assert len(await first.entries(ANA)) == len(await second.entries(ANA)) == 40
        assert await catalog.identity() == identity
    with pytest.raises(Unavailable, match="not open"):
        await first.entries(ANA)


async def test_only_the_owner_can_reach_the_store(tmp_path):
    tmp_path.chmod(0o755)
    async with embedded_catalog(tmp_path, "test"):
        paths = tmp_path, tmp_path / "store", tmp_path / "store/holder.sock"
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]


async def test_each_folder_has_its_own_identity(tmp_path):
    async with (
        embedded_catalog(tmp_path / "a", "test") as one,
        embedded_catalog(tmp_path / "b", "test") as two,
    ):
        assert await one.identity() != await two.identity()


async def test_a_scrub_leaves_no_removed_text_even_if_its_holder_is_killed(tmp_path):
    secret = entry("My locker word is quillfern")
    async with holder_that_dies(tmp_path, "_sweep"), opened(tmp_path) as (catalog, store):
        await store.write([secret, entry("Has a dog", keys=("k",))])
        await store.write([tombstone(secret)])
        await note_applied(store, 3, 9)
        assert files_with(tmp_path, b"quillfern")
        await catalog.scrub()
        assert files_with(tmp_path, b"quillfern") == []
        assert len(list((tmp_path / "store/shards").iterdir())) == 1
        await store.write([secret])
        assert texts(await store.entries(ANA)) == ["", "Has a dog"]
        assert await search(store, "dog") == texts(await store.find(ANA, ["k"])) == ["Has a dog"]
        assert await store.marked(3) == 9


async def test_what_is_written_during_a_scrub_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(edge, "_POINTS_PER_STEP", 16)
    async with opened(tmp_path) as (catalog, store):
        await store.write([entry(f"Has dog {n}") for n in range(40)])
        scrubbing, written = asyncio.create_task(catalog.scrub()), 0
        while not scrubbing.done():
            await store.write([entry(f"Has cat {(written := written + 1)}")])
            await note_applied(store, 0, written)
        await scrubbing
        assert written > 1 and (len(await store.entries(ANA)), await store.marked(0)) == (
            40 + written,
            written,
        )


async def test_a_failed_flush_leaves_the_mark_where_it_was(tmp_path, monkeypatch):
    def fail(*_):
        raise Exception("could not write 'Has a dog': No space left on device (os error 28)")

    monkeypatch.setattr(edge.EdgeEngine, "flush", fail)
    async with opened(tmp_path), opened(tmp_path) as (_, store):
        with pytest.raises(Unavailable, match="failed: No space left on device"):
            await note_applied(store, 0, 5)
        assert await store.marked(0) == 0


async def test_a_write_is_mended_from_the_log_when_only_its_indexes_were_flushed(tmp_path):
    """A kill during a flush can leave this: new indexes, with old payloads and old point versions."""
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    async with opened(live) as (_, store):
        await store.write([entry("Has a cat", name="pet")])
        await note_applied(store, 0, 1)
        await store.write([entry("Has a dog", name="pet", version=2)])
        shutil.copytree(live, crashed, ignore=shutil.ignore_patterns("holder.*"))
    [indexes] = live.rglob("payload_index")
    shutil.copytree(indexes, crashed / indexes.relative_to(live), dirs_exist_ok=True)
    async with opened(crashed) as (_, store):
        assert texts(await store.entries(ANA)) == ["Has a dog"]


async def test_a_lost_shard_loses_its_marks_too(tmp_path):
    async with opened(tmp_path) as (_, store):
        await note_applied(store, 0, 5)
    shutil.rmtree(tmp_path / "store/shards")
    async with opened(tmp_path) as (_, store):
        assert await store.marked(0) == 0


async def test_a_payload_names_its_scope_and_a_tombstone_has_no_vector(tmp_path):
    dog, cat = entry("Has a dog"), entry("Has a cat")
    async with opened(tmp_path) as (catalog, store):
        await store.write([dog, cat])
        await store.write([tombstone(cat)])
        found, _ = await catalog._backend.scan("test-g1", Scan([Where(ANA)], 9, with_dense=True))
    fields = "tenant_id", "user_id", "text", "status"
    assert {(*map(point.payload.get, fields), bool(point.dense)) for point in found} == {
        ("acme", "ana", "Has a dog", "current", True),
        ("acme", "ana", "", "removed", False),
    }


async def test_reads_go_past_one_page(tmp_path):
    scopes = [Scope("acme", f"u{number:04}") for number in range(1100)]
    async with opened(tmp_path) as (_, store):
        await store.write([entry("a", scope) for scope in scopes])
        await store.write([entry(str(number), keys=("k",)) for number in range(1100)])
        assert await store.scopes() == [ANA, *scopes]
        assert len(await store.find(ANA, ["k"])) == 1100


async def test_a_bad_folder_or_prefix_is_misconfigured(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Misconfigured, match="as the data folder"):
        await embedded_catalog(tmp_path / "file", "test").__aenter__()
    with pytest.raises(Misconfigured, match="prefix"):
        embedded_catalog(tmp_path, "a/b")
