import pytest

from afterword_sinks.embedders.embedders import prefixes_for
from afterword_sinks.qdrant import catalog as catalogs
from tests.sinks.support import WordEmbedder, entry, search


@pytest.mark.parametrize(
    ("name", "passage_prefix"),
    [
        ("intfloat/e5-small-v2", "passage: "),
        ("folder:multilingual-e5-large:2235", "passage: "),
        ("remote:nomic-embed-text:latest", "search_document: "),
        ("remote:intfloat/multilingual-e5-large-instruct", ""),
        ("plugin:mine:e5-small", ""),
        ("Xenova/all-MiniLM-L6-v2", ""),
    ],
)
def test_a_family_is_known_by_its_name_wherever_it_runs(name, passage_prefix):
    assert prefixes_for(name)[1] == passage_prefix


@pytest.mark.parametrize(
    ("made_with_prefixes", "passage", "query"), [(True, "passage: ", "query: "), (False, "", "")]
)
async def test_a_collection_keeps_the_prefixes_that_it_was_made_with(
    tmp_path, monkeypatch, made_with_prefixes, passage, query
):
    embedder = WordEmbedder("intfloat/e5-small-v2")
    async with catalogs.embedded_catalog(tmp_path, "test") as catalog:
        with monkeypatch.context() as patch:
            if not made_with_prefixes:
                patch.setattr(catalogs, "prefixes_for", lambda _: ("", ""))
            await catalog.create(1, embedder, "log")
    async with catalogs.embedded_catalog(tmp_path, "test") as catalog:
        await (await catalog.create(1, embedder, "log")).write([entry("Keeps bees")])
        await catalog.promote(1)
        assert await search(await catalog.live(embedder), "bees") == ["Keeps bees"]
    assert [text for text in embedder.seen if "bees" in text] == [f"{passage}Keeps bees", f"{query}bees"]
