"""A damaged embedded store is dropped when it is opened, so that it is filled again. A sound one is kept."""

import asyncio
import shutil
import subprocess

import pytest

from tests.sinks.support import ANA, entry, note_applied
from tests.sinks.test_embedded import opened
from tests.support.damage import DAMAGE, damage

SHARD, SEGMENT = "store/shards/*/", "store/shards/*/segments/*/"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    async def fill(folder):
        async with opened(folder) as (_, store):
            for mark in (1, 2):
                await store.write([entry(f"Fact {mark} {number}") for number in range(10)])
                await note_applied(store, 0, mark)
        return folder

    return asyncio.run(fill(tmp_path_factory.mktemp("filled")))


@pytest.fixture
def folder(filled, tmp_path):
    subprocess.run(["cp", "-a", filled, tmp_path / "data"], check=True)
    return tmp_path / "data"


async def held(folder):
    async with opened(folder) as (_, store):
        return len(await store.entries(ANA)), await store.marked(0)


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(
    "pattern",
    [
        "store/manifest.json",
        SHARD + "wal/open-*",
        SEGMENT + "*.mappings",
        SEGMENT + "vector_storage-dense/*vectors/chunk_*",
        SEGMENT + "payload_index/*-scope-map/page_*",
    ],
)
async def test_any_damage_to_a_closed_store_drops_it_with_its_marks(folder, pattern, how):
    damage(folder, pattern, how)
    assert await held(folder) == (0, 0)


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        (SHARD + "wal/open-*", "missing"),
        (SEGMENT + "*.mappings", "truncated"),
        (SEGMENT + "*.versions", "garbage"),
        (SEGMENT + "version.info", "missing"),
        (SEGMENT + "payload_storage/page_*", "empty"),
        (SEGMENT + "payload_storage/page_*", "garbage"),
    ],
)
async def test_damage_is_also_found_in_a_store_that_has_no_checksum(folder, pattern, how):
    damage(folder, SHARD + "checksum.json", "missing")
    damage(folder, pattern, how)
    assert await held(folder) == (0, 0)


@pytest.mark.parametrize("name", ["mappings", "versions"])
async def test_lost_points_are_found_in_a_store_that_never_recorded_its_count(folder, name):
    damage(folder, SHARD + "c*.json", "missing")
    damage(folder, f"{SEGMENT}*.{name}", "truncated")
    assert await held(folder) == (0, 0)


@pytest.mark.parametrize("how", ["garbage", "missing"])
async def test_a_sound_store_is_kept_without_its_checksum_and_count(folder, how):
    damage(folder, SHARD + "c*.json", how)
    assert await held(folder) == await held(folder) == (20, 2)


async def test_a_copy_that_fills_the_holes_of_sparse_files_is_sound(filled, tmp_path):
    shutil.copytree(filled, tmp_path / "copy")
    assert await held(tmp_path / "copy") == (20, 2)
    shutil.rmtree(tmp_path / "copy")
