"""What a collection is created with on a cluster, and that a search does not depend on its shards."""

import os
from random import Random
from uuid import uuid4

import pytest
from qdrant_client import models

from afterword.records import Scope
from afterword_sinks.qdrant.catalog import embedded_catalog, server_catalog
from afterword_sinks.qdrant.cluster import Spread, spread_for
from tests.sinks.conftest import GRPC_PORT, SERVER_URL, local_catalog
from tests.sinks.support import ANA, NOW, WordEmbedder, entry, tombstone

WORDS = "bees honey leeds violin tea chess garden sister nuts trains".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("wanted", "before", "nodes", "made"),
    [
        (Spread(), Spread(), 1, (None, 1, 1)),
        (Spread(), Spread(), 2, (None, 2, 1)),
        (Spread(), Spread(), 7, (None, 3, 2)),
        (Spread(), Spread(3, 1, 1), 3, (3, 3, 2)),
        (Spread(), Spread(12, 2, 2), 5, (12, 2, 2)),
        (Spread(6, 5), Spread(12, 2, 1), 5, (6, 5, 3)),
        (Spread(None, 1), Spread(3, 3, 2), 3, (3, 1, 1)),
        (Spread(None, None, 3), Spread(), 2, (None, 2, 2)),
    ],
)
def test_settings_come_before_the_last_generation_and_that_before_the_defaults(wanted, before, nodes, made):
    assert spread_for(wanted, before, nodes) == made


def on_server(prefix, spread=None):
    return server_catalog(
        SERVER_URL, os.environ.get("AFTERWORD_TEST_QDRANT_API_KEY"), prefix, GRPC_PORT, spread
    )


async def keyword_scores(catalog):
    random, store = Random(1), await catalog.create(1, WordEmbedder(), "log")
    entries = [
        entry(" ".join(random.sample(WORDS, random.randint(1, 4))), scope, name=str(n), status=status)
        for scope in (ANA, Scope("acme", "bo"))
        for n, status in enumerate(["current"] * 30 + ["superseded"] * 10)
    ]
    await store.write(entries)
    await store.write([tombstone(each) for each in entries[:5]])
    queries = "bees", "tea and chess", "zebra", "the"
    found = [await store.search(ANA, each, now_us=NOW, limit=50) for each in queries]
    await catalog.drop(1)
    assert any(found)
    return [{each.id: score for each, score in ranked} for ranked in found]


@pytest.mark.parametrize("backend", ["local", *["server"] * bool(SERVER_URL)])
async def test_several_shards_give_the_scores_of_one(tmp_path, backend):
    prefix = f"test-{uuid4().hex}"
    async with (
        on_server(prefix, Spread(1)) if backend == "server" else embedded_catalog(tmp_path, "one") as catalog
    ):
        expected = await keyword_scores(catalog)
    async with on_server(prefix, Spread(5)) if backend == "server" else local_catalog(prefix) as catalog:
        # The embedded store's one byte a dimension moves a cosine by 0.001, which may be 0.02 deviations.
        slack = 1e-3 if backend == "server" else 0.02
        assert await keyword_scores(catalog) == [pytest.approx(each, abs=slack) for each in expected]
    assert [len(each) > 3 for each in expected] == [True, True, False, False]


@pytest.mark.skipif(not SERVER_URL, reason="needs AFTERWORD_TEST_QDRANT_URL")
async def test_a_new_generation_keeps_what_was_set_for_the_live_one():
    prefix, embedder = f"test-{uuid4().hex}", WordEmbedder()
    int8 = models.ScalarQuantization(scalar=models.ScalarQuantizationConfig(type="int8"))
    async with on_server(prefix, Spread(4)) as catalog:
        await catalog.create(1, embedder, "log")
        await catalog.promote(1)
        await catalog._backend._client.update_collection(
            f"{prefix}-g1",
            collection_params=models.CollectionParamsDiff(replication_factor=2, write_consistency_factor=2),
            optimizers_config=models.OptimizersConfigDiff(deleted_threshold=0.125),
            quantization_config=int8,
        )
    async with on_server(prefix) as catalog:
        await catalog.create(2, WordEmbedder("other", 64), "log")
        made = (await catalog._backend._client.get_collection(f"{prefix}-g2")).config
        for generation in (1, 2):
            await catalog.drop(generation)
    params = made.params
    assert (params.shard_number, params.replication_factor, params.write_consistency_factor) == (4, 2, 2)
    assert (made.optimizer_config.deleted_threshold, made.quantization_config) == (0.125, int8)
