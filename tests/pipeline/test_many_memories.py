"""What the consolidator reads of a user who has a great many memories."""

from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_streams.consolidate import questions
from afterword_streams.consolidate.workspace import Workspace
from tests.sinks.support import ANA, WordEmbedder


def likes(*values, at=0):
    claims = [
        Claim(
            f"Likes {each}",
            Evidence(f"t{n}", f"I like {each}", n, n, "s", "t"),
            attribute="likes",
            value=each,
        )
        for n, each in enumerate(values, at)
    ]
    return mentions_of(ANA, claims, Policy())


async def test_few_of_an_attributes_memories_are_read_and_the_nearest_is_shown(tmp_path, monkeypatch):
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, WordEmbedder(), "log")
        await store.write(derive(ANA, likes("green tea", *(f"band{n}" for n in range(400)))))
        read, to_entry = [], points.to_entry
        monkeypatch.setattr(points, "to_entry", lambda payload: read.append(payload) or to_entry(payload))
        new = likes("green tea cold", at=500)
        _, [(_, case)] = await questions.about(Workspace(store, ANA), new, [], Policy())
    assert case.candidates[0].text == "Likes green tea"
    assert len(case.candidates) > 20
    assert len(read) < 100
