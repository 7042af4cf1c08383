"""What the consolidator reads of a user who has a great many memories."""

import pytest
from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword_core.records import Command
from afterword_core.rules.derive import derive
from afterword_core.rules.echoes import Echoes
from afterword_core.rules.mentions import mentions_of
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_streams.consolidate import questions
from afterword_streams.consolidate.commands import apply_command
from afterword_streams.consolidate.extractions import needs_review
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.log.commands import Decided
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


async def test_a_forget_reads_the_scope_and_each_memorys_words_once(tmp_path, monkeypatch):
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, WordEmbedder(), "log")
        entries = derive(ANA, likes("green tea", *(f"band{n}" for n in range(100))))
        await store.write(entries)
        [tea], looked_at, in_quote = [e for e in entries if "tea" in e.text], [], Echoes.in_quote
        monkeypatch.setattr(Echoes, "in_quote", lambda *given: looked_at.append(1) or in_quote(*given))
        workspace, decided = Workspace(store, ANA), []
        await apply_command(
            workspace, Command("c", ANA, "forget", 900, 900, memory_id=tea.id), Policy(), 1, decided
        )
        assert 100 < len(looked_at) < 120
        await store.write([replace(each, version=1) for each in workspace.writes.values()])
        # Every generation is told of it, this one too.
        await apply_command(again := Workspace(store, ANA), Decided(ANA, 1, *decided), Policy(), 1, [])
        assert len(looked_at) < 120 and not again.writes
        assert [each.status for each in await store.get(ANA, [tea.id])] == ["removed"]


@pytest.mark.parametrize("unjudged", [0, 3, 400])
async def test_a_prefetch_reads_few_of_those_that_await_a_review_and_misses_nothing(tmp_path, unjudged):
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, WordEmbedder(), "log")
        waiting = [replace(each, unjudged=True) for each in likes(*(f"band{n}" for n in range(unjudged)))]
        teas = likes(*(f"tea{n}" for n in range(10)), at=500)
        await store.write(derive(ANA, [*waiting, *teas]))
        await (workspace := Workspace(store, ANA)).prefetch(teas)
        assert len(workspace.stored) < 150
        assert len(await workspace.find(each.turn for each in teas)) == 10
        assert await needs_review(workspace) == bool(unjudged)
