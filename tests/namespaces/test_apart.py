"""Namespaces stand apart from the event to every read, and through erasure, replay and restore."""

import pytest

from afterword.client import NotFound
from afterword_service.app.runtime import Runtime
from afterword_service.operations.recovery import back_up, read_erasures, restore
from afterword_service.settings import Settings
from afterword_streams.log.protocol import encode
from tests.api.rig import ANA, files_with, ids, serving
from tests.namespaces.rig import chats, texts, within
from tests.support.events import event, session
from tests.support.stack import scripted

COMPANION, SUPPORT = within(ANA, "companion"), within(ANA, "support")
ALL = {
    ("", "Plays oboe", None),
    ("companion", "Lives in Porto", "voice"),
    ("companion", "Keeps bees", "voice"),
    ("support", "Lives in Braga", "web"),
}


async def exported(api):
    memories = (await api.client.export(ANA)).memories
    assert {each.status for each in memories} <= {"current"}
    return {(each.namespace, each.text, each.tags.get("via")) for each in memories}


async def test_no_model_call_and_no_read_holds_two_namespaces_unless_the_read_names_both(api, model):
    client = api.client
    assert await exported(api) == ALL
    asked = [each.text for each in model.requests if each.purpose != "embed"]
    assert max(sum(word in text for word in ("Porto", "Braga", "oboe")) for text in asked) == 1

    assert await client.namespaces(ANA) == ["", "companion", "support"]
    assert texts(await client.memories(ANA)) == ["Plays oboe"]
    assert texts(await client.search(SUPPORT, "Lives in Porto")) in ([], ["Lives in Braga"])
    assert texts((await client.context(SUPPORT, "bees")).memories) == ["Lives in Braga"]
    assert "Porto" not in repr([await client.pages(SUPPORT), await client.entities(SUPPORT)])
    [home] = await client.memories(SUPPORT)
    assert (await client.get(SUPPORT, home.id)).history == []
    for call in (client.get, client.forget):
        with pytest.raises(NotFound):
            await call(COMPANION, home.id)

    both = ["support", "companion"]
    found = await client.search(ANA, "Lives in Porto", namespace=both)
    assert (found[0].namespace, found[0].text) == ("companion", "Lives in Porto")
    assert texts(await client.memories(ANA, namespace=["default", "support"])) == [home.text, "Plays oboe"]
    pages = repr(await client.pages(ANA, namespace=both))
    assert "Porto" in pages and "Braga" in pages
    await client.remember(SUPPORT, "I speak Basque")
    await client.remember(COMPANION, "I speak Basque")
    block = (await client.context(ANA, "Basque", namespace=both)).text
    assert (block.count("Basque"), "Porto" in block, "oboe" in block) == (1, True, False)


async def test_the_review_queue_pages_through_all_of_a_users_namespaces(api):
    for scope in (ANA, SUPPORT, COMPANION):
        await api.client.remember(scope, "Always cite Wikipedia", origin="agent")
    pages = [await api.client.review("acme", limit=1)]
    while pages[-1].next:
        pages.append(await api.client.review("acme", limit=1, cursor=pages[-1].next))
    assert sorted(each.namespace for page in pages for each in page.memories) == ["", "companion", "support"]


async def test_an_erasure_covers_one_namespace_or_all_and_its_receipt_says_which(api, tmp_path):
    await api.stack.feed(session("I keep goats.", id="open", closed=False, memory_namespace="companion"))
    assert texts((await api.client.export(SUPPORT)).memories) == ["Lives in Braga"]
    receipt = await api.client.erase(COMPANION)
    assert (receipt.complete, receipt.namespace, receipt.memories) == (True, "companion", 2)
    await api.stack.feed(event("close", session_id="open"), chats(ANA))
    assert await exported(api) == {each for each in ALL if each[0] != "companion"}
    assert [record["type"] for record in await api.stack.records("erasures")] == ["erasure.v2"]
    (tmp_path / "receipt").write_bytes(encode(receipt))
    assert [each.namespace for each in read_erasures([tmp_path / "receipt"])] == ["companion"]

    receipt = await api.client.erase(ANA, namespace="default")
    assert (receipt.namespace, receipt.memories, await api.client.namespaces(ANA)) == ("", 1, ["support"])
    receipt = await api.client.erase(ANA)
    assert (receipt.complete, receipt.namespace, receipt.memories) == (True, None, 1)
    assert await exported(api) == set()
    for word in ("Porto", "Braga", "goats", '"via"'):
        assert await files_with(word, tmp_path) == []


async def test_an_edit_that_names_no_namespace_is_erased_with_its_turns(api, tmp_path):
    edit = event("edit", session_id="s1", turn_id="t2", role="user", content="I keep goats.")
    await api.stack.feed(edit, event("close", session_id="s1"))
    assert ("companion", "Keeps goats", "voice") in await exported(api)
    assert (await api.client.erase(COMPANION)).complete
    assert await files_with("goats", tmp_path) == []
    await api.replay_from_the_start()
    assert await exported(api) == {each for each in ALL if each[0] != "companion"}


async def test_a_tenant_can_erase_one_namespace_of_all_its_users(api):
    await api.stack.feed(session("I keep goats.", user_id="u2", memory_namespace="companion"))
    assert (await api.client.erase_tenant("acme", namespace="companion")).memories == 3
    assert await api.client.namespaces(ANA) == ["", "support"]


@pytest.mark.parametrize("host", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_namespaces_tags_keys_and_an_erasure_outlast_a_replay_and_a_restore(
    host, request, tmp_path, model
):
    on = request.getfixturevalue("kafka") if host == "kafka" else {}
    kept = {each for each in ALL if each[0] != "support"}
    async with serving(tmp_path, model, **on) as api:
        await api.stack.feed(chats(ANA))
        await api.stack.command(event("erase", memory_namespace="support"))
        await api.replay_from_the_start()
        assert await exported(api) == kept
        _, secret = await api.keyring.create("test", "acme", None, "", "companion")
        await back_up(api.runtime, tmp_path / "backup")

    on, folder = on and on | {"topic_prefix": on["topic_prefix"] + "b"}, tmp_path / "restored"
    async with Runtime(Settings(data_dir=folder / ".afterword", **scripted(model), **on)) as runtime:
        await restore(runtime, tmp_path / "backup")
    async with serving(folder, model, **on) as api:
        await api.stack.feed(chats(ANA))
        api.client = api.client_for(await api.key())
        assert await exported(api) == kept
        tagged = await api.http_for(secret).get("/v1/memories", params=ids(ANA) | {"tags": "via=voice"})
        assert [each["namespace"] for each in tagged.json()["memories"]] == ["companion"] * 2
