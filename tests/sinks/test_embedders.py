import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest
from platformdirs import user_cache_path

from afterword.errors import Misconfigured, Unavailable
from afterword_sinks.embedders.embedders import DEFAULT_MODEL, BatchingEmbedder, LocalEmbedder, RemoteEmbedder
from afterword_sinks.qdrant.catalog import embedded_catalog
from tests.sinks.support import ANA, entry, http_server, search


class Recording(BatchingEmbedder):
    def __init__(self, **options):
        super().__init__("recording", **options)
        self.batches, self.started, self.gate = [], asyncio.Event(), asyncio.Event()
        self.gate.set()

    async def _compute(self, texts):
        self.batches.append(texts)
        self.started.set()
        await self.gate.wait()
        return [[float("nan") if text == "nan" else len(text), 4] for text in texts]


@asynccontextmanager
async def remote(answer):
    with http_server(lambda _, body: answer(body["input"])) as url:
        embedder = RemoteEmbedder("small", url, "sesame")
        try:
            yield embedder
        finally:
            await embedder.aclose()


def lengths(texts):
    rows = [{"index": index, "embedding": [len(text), 4]} for index, text in enumerate(texts)]
    return 200, {"data": rows[::-1]}


@pytest.fixture(scope="module")
def model():
    return LocalEmbedder()


async def test_concurrent_calls_share_a_batch_and_no_text_is_embedded_twice():
    embedder = Recording()
    first, second = await asyncio.gather(embedder.embed(["abc", "d", "abc"]), embedder.embed(["d", "ef"]))
    assert first[0] == first[2] == pytest.approx([0.6, 0.8])
    assert await embedder.embed(["d", "ef"]) == second
    assert embedder.batches == [["abc", "d", "ef"]]


async def test_calls_that_follow_a_batch_closely_share_the_next():
    embedder = Recording(parallel_batches=4, gather_seconds=0.5)
    await embedder.embed(["a"])
    calls = []
    for text in "bcd":
        calls.append(asyncio.create_task(embedder.embed([text])))
        for _ in range(5):
            await asyncio.sleep(0)
    await asyncio.gather(*calls)
    assert embedder.batches == [["a"], ["b", "c", "d"]]


async def test_the_cache_drops_the_least_recently_used_and_can_be_cleared():
    embedder = Recording(capacity=2)
    for text in "abacab":
        await embedder.embed([text])
    embedder.clear()
    assert len(await embedder.embed(["b", "x", "y", "z"])) == 4
    assert embedder.batches == [["a"], ["b"], ["c"], ["b"], ["b", "x", "y", "z"]]


async def test_a_cancelled_caller_does_not_cancel_another():
    embedder = Recording()
    embedder.gate.clear()
    leaving, staying = (asyncio.create_task(embedder.embed(["abc"])) for _ in range(2))
    await embedder.started.wait()
    leaving.cancel()
    embedder.gate.set()
    assert await staying == [pytest.approx([0.6, 0.8])]


async def test_a_bad_vector_fails_its_batch_and_the_next_call_works():
    embedder = Recording()
    with pytest.raises(Unavailable, match="finite"):
        await embedder.embed(["nan", "abc"])
    assert await embedder.embed(["abc"]) == [pytest.approx([0.6, 0.8])]


async def test_remote_vectors_come_in_order_at_unit_length():
    async with remote(lengths) as embedder:
        vectors = await embedder.embed(["x" * size for size in range(1, 200)])
    assert [4 * x / y for x, y in vectors] == pytest.approx(list(range(1, 200)))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)


async def test_text_beyond_the_servers_limit_is_cut():
    async with remote(lambda texts: (400, {}) if max(map(len, texts)) > 500 else lengths(texts)) as embedder:
        short, long = [round(4 * x / y) for x, y in await embedder.embed(["x" * 400, "x" * 99_000])]
    assert short == 400
    assert 250 <= long <= 500


@pytest.mark.parametrize(
    ("status", "error"),
    [(status, Unavailable) for status in (200, 429, 503)]
    + [(status, Misconfigured) for status in (400, 401, 404)],
)
async def test_a_remote_failure_says_whether_to_wait_and_quotes_no_text(status, error):
    async with remote(lambda texts: (status, {"error": {"message": texts[0]}})) as embedder:
        with pytest.raises(error) as caught:
            await embedder.embed(["quillfern " * 20])
    assert "quillfern" not in str(caught.value)


async def test_an_unreachable_endpoint_is_unavailable(refusing_url):
    with pytest.raises(Unavailable, match=f"cannot reach the embedding endpoint {refusing_url}$"):
        await RemoteEmbedder("small", refusing_url.replace("//", "//me:hunter2@"), None).embed(["a"])


async def test_the_default_model_finds_by_meaning(model, tmp_path):
    facts = ["Lives in Berlin", "Is allergic to peanuts", "Has a dog called Rolo", "Works as a nurse"]
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, model, "log")
        await store.write([entry(text) for text in facts])
        questions = ["Which city is home?", "What must I not eat?", "any pets?", "What is my job?"]
        assert [(await search(store, question))[0] for question in questions] == facts
        assert await search(store, "quantum chromodynamics") == []
        [[nearest]] = await store.similar(ANA, [entry("Has a peanut allergy")], 1)
    assert nearest.entry.text == "Is allergic to peanuts"


async def test_a_recap_gets_the_quicker_vector_and_a_fact_the_full_one(model, tmp_path):
    text = "Suggested three hotels in Porto near the river"
    fact, recap = entry(text), entry(text, name="recap", recap="reply")
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, model, "log")
        await store.write([fact, recap])
        [near] = await store.similar(ANA, [entry(text, name="new")], 2)
    cosines = {each.entry.id: each.cosine for each in near}
    assert 0.98 < cosines[recap.id] < 0.998 < cosines[fact.id]


@pytest.mark.parametrize(
    ("text", "idle", "on_the_loop"),
    [("Any pets?", True, True), ("Any pets?", False, False), ("Any pets? " * 30, True, False)],
)
async def test_only_an_idle_loop_embeds_a_brief_query_itself_and_the_vector_is_the_same(
    model, monkeypatch, text, idle, on_the_loop
):
    quick = model.quicker
    quick.clear()
    wanted, _ = await quick.embed([text, "Two texts go to a thread."])
    quick.clear()
    handed, compute = [], quick._compute
    monkeypatch.setattr(quick, "_compute", lambda texts: handed.append(texts) or compute(texts))
    monkeypatch.setattr("afterword_sinks.embedders.embedders._IDLE_TURN_SECONDS", 60 if idle else 0)
    assert await quick.embed([text]) == [wanted]
    assert (not handed) == on_the_loop


async def test_a_folder_gives_the_same_vectors_whatever_the_batch(model):
    vector, *_ = await model.embed(["Is vegan", "", "\ud800", "word " * 5000])
    cached = user_cache_path("afterword") / "models" / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    [alone] = await LocalEmbedder(str(next(cached.glob("snapshots/*")))).embed(["Is vegan"])
    assert len(alone) == 384
    assert alone == pytest.approx(vector, abs=1e-5)


async def test_an_unknown_model_or_an_empty_folder_is_misconfigured(tmp_path):
    with pytest.raises(Misconfigured, match="no fastembed model"):
        await LocalEmbedder("no/such-model").embed(["a"])
    with pytest.raises(Misconfigured, match="holds no"):
        LocalEmbedder(str(tmp_path))
