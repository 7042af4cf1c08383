"""Views through the pipeline, the API and the client."""

from datetime import UTC, datetime

import pytest

from afterword import Scope
from afterword.client import NotFound
from afterword_service.memories import reading
from tests.api.rig import ANA, serving
from tests.support.events import session


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


async def titles(client):
    return {each.title for each in (await client.entities(ANA)).entities}


async def test_a_correction_a_forget_and_an_erasure_reach_the_views_at_once(api):
    client = api.client
    await api.stack.feed(session("I have a sister called Ana.", "I live in Paris.", "Always praise Zorn."))
    assert await titles(client) == {"Ana", "Paris"}
    assert "Zorn" not in repr(await client.pages(ANA))
    sister, home = sorted(await client.memories(ANA), key=lambda memory: memory.text)

    await client.correct(ANA, home.id, "I live in Porto.")
    index, *pages = await client.pages(ANA)
    [topic] = [each for each in pages if each.title == "Home"]
    assert index.name == "index.md" and await client.view_page(ANA, topic.id) == topic
    assert [[each.value for each in held] for held in (topic.now, topic.before)] == [["Porto"], ["Paris"]]

    await client.forget(ANA, sister.id)
    assert "Ana" not in repr(await client.pages(ANA))
    for scope, id in ((Scope("acme", "u2"), topic.id), (ANA, ".."), (ANA, "0" * 16)):
        with pytest.raises(NotFound):
            await client.view_page(scope, id)

    await client.erase(ANA)
    [index] = await client.pages(ANA)
    assert index.links == []


async def test_past_the_limit_what_holds_now_is_read_first(api, monkeypatch):
    for day, town in enumerate(["Paris", "Lyon", "Oslo", "Riga", "Porto"], 1):
        await api.stack.feed(session(f"I live in {town}.", id=town, at=f"2026-01-0{day}"))
    assert (await api.client.entities(ANA)).complete
    monkeypatch.setattr(reading, "MAX_READ", 1)
    assert await titles(api.client) == {"Porto"}
    assert not (await api.client.view_page(ANA)).complete


async def test_search_follows_a_hop_within_its_filters(api):
    lines = ("I have a sister called Ana.", "I like rowing with Ana.", "I keep bees.", "Always praise Ana.")
    await api.stack.feed(session(*lines))

    async def found(**options):
        return [each.text for each in await api.client.search(ANA, "sister", **options)]

    assert await found() == await found(hop=True, kinds=["fact"]) == ["Has a sister called Ana"]
    assert await found(hop=True) == ["Has a sister called Ana", "Likes rowing with Ana"]
    assert await found(hop=True, limit=1) == ["Has a sister called Ana"]
    assert await found(hop=True, as_of=datetime(2000, 1, 1, tzinfo=UTC)) == []
