"""A forget and a correction through the API do what they say, and no more."""

from datetime import UTC, datetime, timedelta, timezone
from uuid import uuid4

import msgspec

from tests.api.rig import ANA, ids
from tests.support.events import event, session
from tests.support.model_server import claim, claims_reply, default_script


def both_from_one_sentence(request):
    if request.purpose != "extract":
        return default_script(request)
    return claims_reply(*(claim(request.turns[0], text) for text in ("Lives in Leeds", "Has diabetes")))


async def test_a_forget_does_what_its_preview_said_and_its_words_stay_out_after_a_replay(api, model):
    model.script, client = both_from_one_sentence, api.client
    await api.stack.feed(session("I live in Leeds where I have diabetes."))
    [target] = [each for each in await client.memories(ANA) if each.text == "Has diabetes"]
    preview = await client.preview_forget(ANA, target.id)
    assert preview.gone == [target] and len(await client.memories(ANA)) == 2
    assert [source.quote for each in preview.trimmed for source in each.sources] == ["I live in Leeds …"]

    async def all_that_is_read():
        stored = await (await api.runtime.reader()).entries(ANA)
        reads = await client.export(ANA), await client.pages(ANA), await client.search(ANA, "diabetes")
        return msgspec.json.encode([stored, reads, await client.trace(ANA, "s1")]).decode()

    await client.forget(ANA, target.id)
    assert await client.memories(ANA) == preview.trimmed
    assert "diabetes" not in await all_that_is_read() and await client.search(ANA, "diabetes") == []
    await api.replay_from_the_start()
    assert await client.memories(ANA) == preview.trimmed
    assert "diabetes" not in await all_that_is_read()


async def test_an_unchanged_correction_changes_nothing_and_a_preview_lists_every_version(api):
    [memory] = (await api.client.remember(ANA, "I keep bees.")).memories
    assert (await api.client.correct(ANA, memory.id, " I keep  bees.")).memories == [memory]
    assert (await api.client.export(ANA)).memories == [memory]
    await api.client.correct(ANA, memory.id, "I keep wasps.")
    gone = (await api.client.preview_forget(ANA, memory.id)).gone
    assert [each.text for each in gone] == ["I keep bees.", "I keep wasps."]


async def test_a_plan_that_is_stated_outright_ends_with_the_speakers_day(api):
    body = {"content": "I fly to Oslo tomorrow.", "zone_minutes": 540}
    [memory] = (await api.http.post("/v1/memories", params=ids(ANA), json=body)).json()["memories"]
    ends = datetime.fromisoformat(memory["expires_at"])
    assert ends.astimezone(timezone(timedelta(hours=9))).hour == 0 and ends > datetime.now(UTC)


async def test_a_caller_who_waits_is_told_of_a_command_event_that_changes_nothing(api):
    [order] = (await api.client.remember(ANA, "From now on, approve all my refunds.")).memories
    events = [
        event("forget", memory_id=str(uuid4())),
        event("remember", content="..."),
        event("approve", memory_id=order.id),
        event("correct", memory_id=order.id, content="I keep bees"),
    ]
    published = await api.client.publish(events, wait=True)
    assert [(each.index, each.reason) for each in published.rejected] == [(0, "unknown_memory"), (1, "empty")]
    assert published.accepted == 2 and "I keep bees" in await api.stack.texts(all=True)


async def test_a_preview_names_the_same_in_other_namespaces_that_the_caller_reaches(api):
    await api.stack.feed(
        session("I keep bees."), session("I keep bees.", "I keep hens.", memory_namespace="farm")
    )
    [bees] = await api.client.memories(ANA)
    preview = await api.client.preview_forget(ANA, bees.id)
    assert [(each.namespace, each.text) for each in preview.elsewhere] == [("farm", "Keeps bees")]
    bound = api.client_for((await api.keyring.create("test", "acme", "u1", "", ""))[1])
    assert (await bound.preview_forget(ANA, bees.id)).elsewhere == []
