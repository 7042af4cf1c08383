"""Search as a user meets it: the built-in extractor, real embeddings and the embedded store."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
import pytest_asyncio
from pydantic import ValidationError

from afterword.errors import Misconfigured
from afterword.times import to_us
from afterword_service.settings import Settings
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_sinks.search.ranking import Weights
from tests.sinks.support import WordEmbedder, entry, search
from tests.support.stack import running

pytestmark = pytest.mark.asyncio(loop_scope="module")

FACTS = [
    "I moved to Berlin.",
    "I'm allergic to peanuts.",
    "I work as a nurse.",
    "My dog is called Rolo.",
    "I prefer aisle seats on flights.",
    "I drive a Subaru Outback.",
    "我每天早上喝咖啡",
]


def remember(content, day, user="u1"):
    scope = {"tenant_id": "acme", "user_id": user}
    return {"type": "remember", **scope, "content": content, "timestamp": f"{day}T09:00:00Z"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("retrieval")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ana(folder):
    async with running(folder) as stack:
        await stack.feed(
            remember("I live in Paris.", "2024-01-10"), [remember(fact, "2024-06-01") for fact in FACTS]
        )
        yield stack


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("Where do I live?", "Berlin"),
        ("peanuts", "peanuts"),
        ("Is there anything I can't eat?", "peanuts"),
        ("What is my job?", "nurse"),
        ("Do I have any pets?", "Rolo"),
        ("Who is Rolo?", "Rolo"),
        ("Book me a flight to Lisbon", "aisle"),
        ("What car do I have?", "Subaru"),
        ("咖啡", "咖啡"),
        ("我早上喝什么？", "咖啡"),
    ],
)
async def test_a_short_query_finds_its_memory(ana, query, word):
    assert word in (await ana.search(query))[0].text


@pytest.mark.parametrize("query", ["Explain quantum entanglement", "Who won the 1998 World Cup?"])
async def test_a_query_that_nothing_answers_gives_nothing_that_the_embedder_can_read(ana, query):
    assert [each.text for each in await ana.search(query)] == FACTS[-1:]


async def test_an_old_value_comes_only_as_of_its_time(ana):
    assert not any("Paris" in each.text for each in await ana.search("Do I live in Paris?"))
    [then] = await ana.search("Where do I live?", as_of_us=to_us(datetime(2024, 3, 1, tzinfo=UTC)))
    assert (then.text, then.status) == ("I live in Paris.", "superseded")


@pytest.mark.slow
async def test_the_commands_filter_by_kind_and_print_a_block(ana, folder, cli):
    def command(*arguments, **options):
        scope = "--tenant", "acme", "--user", "u1"
        return asyncio.to_thread(cli.run, *arguments, *scope, data_dir=folder / ".afterword", **options)

    found = await command("search", "flights or Berlin", "--kind", "preference", "--json")
    assert [each["text"] for each in json.loads(found.stdout)] == ["I prefer aisle seats on flights."]
    assert "must be one of fact" in (await command("list", "--kind", "rumour", code=2)).stderr
    block = (await command("context", "pets", "--max-tokens", 200)).stdout
    assert block.index("Berlin") < block.index("Recalled:") < block.index("Rolo") < block.index("</memories>")


async def test_weights_come_from_settings(monkeypatch):
    assert Settings().weights == Weights()
    monkeypatch.setenv("AFTERWORD_SEARCH_RECENCY", "2")
    assert Settings().weights == Weights(recency=2)
    with pytest.raises(ValidationError, match="search_half_life_days"):
        Settings(search_half_life_days=0)


async def test_a_reranker_sees_only_the_best_answers_and_reorders_them(tmp_path):
    seen = []

    class LongestFirst:
        async def score(self, query, entries):
            seen.extend(each.text for each in entries)
            return [len(each.text) for each in entries]

    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(
            1, WordEmbedder(), "log", Weights(reranker=LongestFirst(), rerank_depth=2)
        )
        await store.write([entry(text) for text in ("tea", "green tea", "iced lemon tea", "chess")])
        assert await search(store, "tea") == ["green tea", "tea", "iced lemon tea"]
    assert seen == ["tea", "green tea"]


async def test_an_unknown_reranker_is_named():
    with pytest.raises(Misconfigured, match="reranking model no/such-model is no folder"):
        await Settings(rerank_model="no/such-model").weights.reranker.score("tea", [entry("tea")])
