"""A user's chats, and the filters by session and time."""

import asyncio
from datetime import UTC, date, datetime

import pytest

from afterword import Scope
from afterword.client import Forbidden, Invalid
from afterword_streams.trace import index
from tests.api.rig import ANA, ids, serving
from tests.support.events import delete, edit, event, session
from tests.support.stack import running, scripted

CHATS = [
    session("I keep bees.", "A: Lovely!", id="mon", at="2026-03-02T09:00Z"),
    session("Hello.", "A: Hi!", "S: Be brief.", "Bye.", id="tue", at="2026-03-03T23:00Z"),
    session("I play chess.", "I keep bees.", id="wed", at="2026-03-04T09:00Z"),
]


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        await started.stack.feed(*CHATS)
        yield started


async def chats(client, scope=ANA, **options):
    return [(each.session_id, each.turns) for each in await client.sessions(scope, **options)]


@pytest.mark.parametrize("backend", ["embedded", "kafka"])
async def test_every_chat_is_listed_newest_first_even_if_it_left_no_memory(tmp_path, model, request, backend):
    settings = request.getfixturevalue("kafka") if backend == "kafka" else {}
    async with serving(tmp_path, model, **settings) as api:
        still_open = session("Hello again.", id="thu", at="2026-03-05T09:00Z", closed=False)
        await api.stack.feed(*CHATS, CHATS[0], still_open, session("I keep ants.", id="x", user_id="u2"))
        assert await chats(api.client) == [("thu", 1), ("wed", 2), ("tue", 3), ("mon", 2)]
        first = (await api.http.get("/v1/sessions", params=ids(ANA) | {"limit": 2})).json()
        rest = (await api.http.get("/v1/sessions", params=ids(ANA) | {"cursor": first["next"]})).json()
    assert (len(first["sessions"]), rest["next"]) == (2, None)
    assert rest["sessions"][0] == {
        "session_id": "tue",
        "started_at": "2026-03-03T23:00:00Z",
        "ended_at": "2026-03-03T23:00:03Z",
        "turns": 3,
        "summary": None,
    }


async def test_a_list_and_a_search_go_by_where_and_when_any_source_was_said(api):
    async def listed(**filters):
        texts = [each.text for each in await api.client.memories(ANA, **filters)]
        assert {each.text for each in await api.client.search(ANA, "bees chess", **filters)} == set(texts)
        return texts

    assert await listed(session_id="mon") == await listed(until=date(2026, 3, 2)) == ["Keeps bees"]
    assert (
        await listed(session_id="wed")
        == await listed(since=date(2026, 3, 4))
        == ["Keeps bees", "Plays chess"]
    )
    assert await listed(since=datetime(2026, 3, 4, 9, 0, 1, tzinfo=UTC)) == ["Keeps bees"]
    assert await listed(session_id="tue") == await listed(session_id="mon", since=date(2026, 3, 3)) == []
    assert await chats(api.client, since=date(2026, 3, 3), until=date(2026, 3, 3)) == [("tue", 3)]
    with pytest.raises(Invalid, match="`since` is later"):
        await api.client.memories(ANA, since=date(2026, 3, 4), until=date(2026, 3, 2))
    refused = await api.http.get("/v1/memories", params=ids(ANA) | {"until": "Monday"})
    assert refused.status_code == 422 and "`until` must be a date" in refused.text


async def test_a_fact_that_is_said_very_often_is_found_by_each_of_its_chats(api):
    await api.stack.feed(
        *(session("I keep bees.", id=f"day{day}", at=f"2026-04-{day}") for day in range(10, 28))
    )
    assert [each.text for each in await api.client.memories(ANA, session_id="day17")] == ["Keeps bees"]


async def test_a_filtered_page_is_full_however_many_other_memories_there_are(api):
    await api.stack.feed(session(*(f"I keep plant {number}." for number in range(12)), id="other"))
    first = await api.client.page(ANA, session_id="wed", limit=1)
    second = await api.client.page(ANA, session_id="wed", limit=1, cursor=first.next)
    assert sorted(each.text for each in first.memories + second.memories) == ["Keeps bees", "Plays chess"]


async def test_what_was_deleted_or_erased_is_no_part_of_a_chat_and_an_edit_is_no_further_turn(api):
    changes = (
        delete(session_id="mon"),
        delete("t4", session_id="tue"),
        edit("t1", "I play go.", session_id="wed"),
    )
    await api.stack.feed(*changes)
    assert await chats(api.client) == [("wed", 2), ("tue", 2)]
    undated = session("I keep ants.", id="now")
    await api.stack.feed(undated)
    await api.client.erase(ANA)
    await api.stack.feed(undated)
    assert await chats(api.client) == []


async def test_chats_follow_a_merge_and_stay_in_their_namespace(api):
    tutored = session("Hello.", id="lesson", at="2026-03-06", closed=False, memory_namespace="tutor")
    await api.stack.feed(tutored, session("Hello.", id="visit", at="2026-03-01", user_id="guest"))
    await api.stack.feed(event("merge", from_user_id="guest"))
    assert [id for id, _ in await chats(api.client)] == ["wed", "tue", "mon", "visit"]
    assert await chats(api.client, Scope("acme", "guest")) == []
    assert await chats(api.client, namespace=["default", "tutor"], limit=2) == [("lesson", 1), ("wed", 2)]
    bound = api.client_for(tutor := (await api.keyring.create("test", "acme", "u1", "", "tutor"))[1])
    assert await chats(bound) == [("lesson", 1)]
    with pytest.raises(Forbidden):
        await chats(bound, namespace="default")
    for key, listed in ((await api.key(), ["lesson", "wed", "tue", "mon", "visit"]), (tutor, ["lesson"])):
        answer = await api.http_for(key).get("/v1/sessions?tenant_id=acme&user_id=u1&all=true")
        assert [each["session_id"] for each in answer.json()["sessions"]] == listed


async def test_chats_are_found_in_blocks_that_were_indexed_by_session_alone(tmp_path, model, monkeypatch):
    with monkeypatch.context() as patch:
        by_session = index.Indexer
        patch.setattr(
            index, "Indexer", lambda topic, partition, start, _: by_session(topic, partition, start)
        )
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(CHATS[1])
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(
            session("Hello.", id="fri", at="2026-03-06"), session("Hi.", "Bye.", id="sat", at="2026-03-07")
        )
    async with serving(tmp_path, model) as api:
        assert await chats(api.client) == [("sat", 2), ("fri", 1), ("tue", 3)]


async def test_what_was_said_in_a_chat_left_open_is_known_in_the_next(stack):
    await stack.feed(session("I keep bees.", "A: Lovely!", at="2026-03-02T09:00Z", closed=False))
    assert await stack.texts() == []
    await stack.feed(session("Hello.", id="s2", at="2026-03-02T09:02Z", closed=False))
    assert await stack.texts() == ["Keeps bees"]


@pytest.mark.slow
async def test_the_commands_list_chats_and_filter_by_them(api, cli):
    def printed(*arguments):
        return asyncio.to_thread(cli.json, *arguments, "--tenant", "acme", "--user", "u1")

    assert [each["session_id"] for each in await printed("sessions")] == ["wed", "tue", "mon"]
    found = await printed("list", "--session", "mon", "--since", "2026-03-02", "--until", "2026-03-02")
    assert [each["text"] for each in found] == ["Keeps bees"]
