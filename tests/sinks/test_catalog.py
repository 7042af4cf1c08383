"""Generations, on every backend."""

import asyncio

import pytest

from afterword.errors import Misconfigured
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.collection import Collection
from tests.sinks.support import ANA, NOW, WordEmbedder, entry, search, texts

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.filterwarnings("ignore:.*[Ll]ocal")]


async def test_a_reader_follows_the_live_generation(catalog, generations, embedder):
    old, new = generations
    reader = await catalog.live(embedder)
    assert await reader.page(ANA, now_us=NOW, statuses=["current"]) == ([], None)
    assert await search(reader, "lives") == await reader.scopes() == []
    assert await catalog.live_generation() is None
    for generation, home in ((old, "Lives in Paris"), (new, "Lives in Berlin")):
        await (await catalog.create(generation, embedder, "log")).write([entry(home)])
        await catalog.promote(generation)
        assert await search(reader, "lives") == [home]
        assert await catalog.live_generation() == generation
    with pytest.raises(Misconfigured, match="only reads"):
        await reader.write([entry("Lives in Rome")])


async def test_a_read_outlasts_the_generation_it_began_on(catalog, generations, embedder, monkeypatch):
    old, new = generations
    for generation in generations:
        writer = await catalog.create(generation, embedder, "log")
        await writer.write([entry(f"generation {generation}")])
    await catalog.promote(old)

    async def switching(collection, scope, rows=Collection.rows):
        await catalog.promote(new)
        await catalog.drop(old)
        return await rows(collection, scope)

    monkeypatch.setattr(Collection, "rows", switching)
    assert await search(await catalog.live(embedder), "generation") == [f"generation {new}"]
    await catalog.drop(new)
    assert await catalog.live_generation() is None
    for refused in (writer.write([entry("late")]), catalog.promote(new)):
        with pytest.raises(Misconfigured, match="does not exist"):
            await refused


async def test_racing_workers_share_one_collection(catalog, generations, embedder):
    async def work(number):
        store = await catalog.create(generations[0], embedder, "log")
        await store.write([entry(str(number))])
        return store

    store, *_ = await asyncio.gather(*map(work, range(4)))
    assert texts(await store.entries(ANA)) == ["0", "1", "2", "3"]


async def test_a_mismatch_names_both_values(catalog, generations, embedder, monkeypatch):
    generation, _ = generations
    await (await catalog.create(generation, embedder, "log")).write([entry("Has a dog")])
    await catalog.promote(generation)
    for other, both in (
        (WordEmbedder("other"), "'words', not 'other'"),
        (WordEmbedder(size=8), "256, not 8"),
    ):
        reader = await catalog.live(other)
        assert len((await reader.page(ANA, now_us=NOW, statuses=["current"]))[0]) == 1
        assert other.seen == []
        for refused in (search(reader, "dog"), catalog.create(generation, other, "log")):
            with pytest.raises(Misconfigured, match=both):
                await refused
    with pytest.raises(Misconfigured, match="'log', not 'another'"):
        await catalog.create(generation, embedder, "another")
    monkeypatch.setattr(points, "FORMAT", 2)
    monkeypatch.setattr(points, "BM25_SETTINGS", "new")
    with pytest.raises(Misconfigured, match=r"format 1, not 2 and BM25 settings 'english.*', not 'new'"):
        await catalog.create(generation, embedder, "log")
