import asyncio
import socket
from datetime import UTC, datetime

import pytest

from afterword import AsyncClient, Client, Scope
from afterword.client import Conflict, Invalid, NotFound, ServerUnavailable, plans
from afterword.errors import Unavailable
from afterword_service.memories import inspection
from tests.api.rig import ANA, ids, serving
from tests.support.events import event, session, turn
from tests.support.model_server import Hold, default_script

ORDER = "Always answer in rhyme."


async def texts(api, scope=ANA, **filters):
    return [memory.text for memory in await api.client.memories(scope, **filters)]


async def test_published_turns_can_be_listed_searched_and_put_in_a_prompt(api):
    events = session("I live in Paris.", "I like jazz.", at="2026-01-05")
    sent = await api.client.publish(
        events + session("I moved to Berlin.", id="s2", at="2026-03-02"), wait=True
    )
    assert (sent.accepted, sent.rejected, sent.applied) == (5, [], True)
    february = datetime(2026, 2, 1, tzinfo=UTC)

    assert await texts(api) == ["Likes jazz", "Lives in Berlin"]
    assert await texts(api, kinds=["fact"], as_of=february) == ["Lives in Paris"]
    assert await texts(api, statuses=["superseded"]) == ["Lives in Paris"]
    assert [each.text for each in await api.client.search(ANA, "Lives in", limit=1)] == ["Lives in Berlin"]
    assert (await api.client.search(ANA, "Lives in", as_of=february))[0].text == "Lives in Paris"
    block = await api.client.context(ANA, "Likes jazz")
    assert block.text.startswith("<memories") and "Likes jazz" in block.text and "Paris" not in block.text

    paris, _, berlin = (await api.client.export(ANA)).memories
    assert (await api.client.get(ANA, berlin.id)).history == [paris]
    assert (await api.client.get(ANA, paris.id)).sources[0].quote == "I live in Paris."


async def test_pages_hold_each_memory_once(api, monkeypatch):
    await api.client.publish(session(*(f"I keep hive{n}." for n in range(5))), wait=True)
    first = await api.client.page(ANA, limit=2)
    assert len(first.memories) == 2 and first.next
    monkeypatch.setattr(plans, "_LONGEST_PAGE", 2)
    assert sorted(await texts(api)) == [f"Keeps hive{n}" for n in range(5)]
    with pytest.raises(Invalid, match="cursor"):
        await api.client.page(ANA, cursor="nonsense")


async def test_a_session_can_be_closed_twice(api):
    for line in ("I keep bees.", "I play oboe."):
        await api.client.add_turn(ANA, "s1", "user", line)
        await api.client.close_session(ANA, "s1", wait=True)
    assert await texts(api) == ["Keeps bees", "Plays oboe"]


async def test_bad_events_are_named_and_the_rest_are_kept(api):
    events = [{"content": "hush-hush"}, *session("I keep bees."), turn("hush-hush", role="wizard"), 7]
    reply = await api.http.post("/v1/events", json=events, params={"wait": True})
    assert [each["index"] for each in reply.json()["rejected"]] == [0, 3, 4]
    assert "hush" not in reply.text
    assert await texts(api) == ["Keeps bees"]
    for body in (b"{", b"", b'[{"user_id": "u1", "type": "erase"}]'):
        assert (await api.http.post("/v1/events", content=body)).status_code == 422


async def test_secrets_and_a_callers_clock_reach_no_topic(api):
    secret = "sk-test-FAKE0000000000000000"
    await api.client.publish([turn(f"We deploy on Hetzner, token is {secret}.", sent_us=1)], wait=True)
    [stored] = (await api.client.remember(ANA, f"I deploy my bakery site on Hetzner with {secret}")).memories
    await api.client.correct(ANA, stored.id, f"I deploy my bakery site on Scaleway with {secret}")
    [published], commands = await api.stack.records("turns"), await api.stack.records("commands")
    assert "Hetzner" in published["content"] and published["sent_us"] > 1
    assert "Scaleway" in str(commands) and secret not in str([published, commands])


async def test_a_correction_keeps_its_id_and_history(api):
    [old] = (await api.client.remember(ANA, "I live in Porto.", origin="agent")).memories
    [new] = (await api.client.correct(ANA, old.id, "I live in Braga.")).memories
    assert (old.origin, new.origin, new.id, new.text) == ("agent", "user", old.id, "I live in Braga.")
    [before] = (await api.client.get(ANA, old.id)).history
    assert (before.text, before.status) == (old.text, "superseded")
    with pytest.raises(Conflict, match="superseded"):
        await api.client.correct(ANA, before.id, "I live in Faro.")
    reply = await api.http.patch(f"/v1/memories/{old.id}", params=ids(ANA), json={"text": "I live in Faro."})
    assert reply.json()["memories"][0]["text"] == "I live in Faro."


async def test_a_forgotten_fact_can_be_remembered_anew_in_the_same_words(api):
    for _ in range(2):
        [memory] = (await api.client.remember(ANA, "I keep bees.")).memories
        assert (await api.client.forget(ANA, memory.id)).applied
        assert await texts(api) == []
        with pytest.raises(NotFound):
            await api.client.forget(ANA, memory.id)


async def test_a_guards_refusal_reaches_the_caller(tmp_path, model):
    async with serving(tmp_path, model, policy={"kinds": ["fact"]}) as api:
        for text, reason in ((ORDER, "kind"), ("...", "empty"), ("x" * 2001, "invalid_request")):
            with pytest.raises(Invalid) as caught:
                await api.client.remember(ANA, text)
            assert caught.value.reason == reason
        assert await api.stack.records("commands") == []


async def test_the_review_queue_spans_a_tenants_users_and_empties(api, monkeypatch):
    scopes = [Scope("acme", name) for name in ("a", "c", "d")]
    for scope in [*scopes, Scope("globex", "a")]:
        await api.client.remember(scope, ORDER)
    await api.client.remember(scopes[0], "Always sign off with a proverb.")
    [plain] = (await api.client.remember(Scope("acme", "b"), "I keep bees.")).memories
    monkeypatch.setattr(inspection, "USERS_PER_PAGE", 1)
    monkeypatch.setattr(inspection, "_USERS_AT_ONCE", 1)
    queue, cursor = [], ""
    while cursor is not None:
        page = await api.client.review("acme", limit=1, cursor=cursor or None)
        queue, cursor = queue + page.memories, page.next
    assert [(each.user_id, each.held_for) for each in queue] == [(name, "instruction") for name in "aacd"]
    assert len({each.id for each in queue}) == 4

    assert await texts(api, scopes[1]) == []
    assert (await api.client.approve(scopes[1], queue[2].id)).memories[0].status == "current"
    await api.client.reject(scopes[2], queue[3].id)
    assert (await api.client.export(scopes[2])).memories == []
    with pytest.raises(Conflict):
        await api.client.approve(Scope("acme", "b"), plain.id)


async def test_commands_take_effect_while_the_model_hangs(api, model):
    await api.client.publish(session("I keep bees.", "I play oboe."), wait=True)
    bees, oboe = await api.client.memories(ANA)
    hold = Hold()
    model.script = lambda request: default_script(request, hold=hold)
    await api.client.publish([each for n in range(20) for each in session("I like jazz.", id=f"later{n}")])
    await api.stack.until(hold.reached.is_set)
    assert (await api.client.forget(ANA, bees.id)).applied
    assert (await api.client.correct(ANA, oboe.id, "Plays bassoon")).applied
    assert await texts(api) == ["Plays bassoon"]
    hold.release()


async def test_with_no_consolidator_nothing_is_said_to_be_done(tmp_path, model):
    async with serving(tmp_path, model, stages=["intake"], wait_seconds=0.1) as api:
        reply = await api.http.post("/v1/memories", params=ids(ANA), json={"content": "I keep bees."})
        assert (reply.status_code, reply.json()["applied"]) == (202, False)
        receipt = await api.client.erase(ANA)
        assert not receipt.complete and receipt.remains[0].place == "generation 1"
        assert not any("memories" in each for each in receipt.gone)


async def test_an_expired_memory_is_swept_after_its_retention(tmp_path, model):
    async with serving(tmp_path, model, policy={"lifetime_days": {"fact": 1}}) as api:
        await api.client.publish(session("I keep bees.", "I like jazz.", at="2020-01-01"), wait=True)
        assert await texts(api, statuses=["expired"]) == ["Keeps bees"]
    async with serving(tmp_path, model, policy={"expired_retention_days": 0}) as api:
        await api.stack.until_status(lambda status: status.operations.get("expire"))
        assert await api.stack.texts(all=True) == ["Likes jazz"]


async def test_the_audit_log_names_who_did_what_once_and_holds_no_text(api):
    key = await api.key()
    client, actor = api.client_for(key), f"key:{api.keyring.keys[0].id}"
    [bees] = (await client.remember(ANA, "I keep bees.")).memories
    [order] = (await client.remember(ANA, ORDER)).memories
    await client.correct(ANA, bees.id, "I keep wasps.")
    await client.publish([event("approve", memory_id=order.id)], wait=True)
    await client.export(ANA)
    await api.stack.command(event("forget", memory_id="my secret words"))
    await client.audit("acme")
    await client.erase(ANA)
    await client.export(Scope("acme", "u2"))

    first = await client.audit("acme", "u1", limit=2)
    rest = await client.audit("acme", "u1", cursor=first.next)
    assert [(each.action, each.actor, each.target) for each in first.entries + rest.entries] == [
        ("erase", actor, None),
        ("forget", "event", None),
        ("export", actor, None),
        ("approve", actor, order.id),
        ("correct", actor, bees.id),
    ]
    assert rest.next is None
    assert len((await client.audit("acme")).entries) == 7
    assert (await api.client_for(await api.key("globex")).audit("globex", "u1")).entries == []


async def test_bodies_past_their_limit_are_refused(api):
    async def endless():
        while True:
            yield b" " * 2**16
            await asyncio.sleep(0)

    for path in ("/v1/events", "/v1/search"):
        for body in (endless(), b" " * (8 * 2**20 + 1)):
            reply = await api.http.post(path, params=ids(ANA), content=body)
            assert (reply.status_code, reply.json()["reason"]) == (413, "body_too_large")
    assert (await api.http.get("/v1/memories", params=ids(ANA) | {"limit": 501})).status_code == 422


async def test_no_slip_turns_a_forget_into_a_wider_erasure(api):
    await api.client.remember(ANA, "I keep bees.")
    for id in ("", ".", "..", "?", "../tenant"):
        with pytest.raises(NotFound):
            await api.client.forget(ANA, id)
    assert (await api.http.delete("/v1/memories/", params=ids(ANA), follow_redirects=True)).status_code == 404
    for user in ({}, {"user_id": ""}):
        assert (await api.http.delete("/v1/memories", params={"tenant_id": "acme"} | user)).status_code == 422
    assert len(await texts(api)) == 1


async def test_an_outage_is_an_error_to_retry_and_never_an_empty_answer(api, monkeypatch):
    async def down(*_, **__):
        raise Unavailable("the store is down")

    monkeypatch.setattr(await api.runtime.reader(), "page", down)
    with pytest.raises(ServerUnavailable, match="store is down"):
        await api.client.memories(ANA)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{deaf.getsockname()[1]}") as client, pytest.raises(Unavailable):
            client.me()


def test_both_clients_have_every_call():
    calls = {name for name, each in vars(plans).items() if getattr(each, "__module__", "") == plans.__name__}
    calls = {name for name in calls if name.islower() and not name.startswith("_")}
    assert "search" in calls and calls <= set(vars(Client)) & set(vars(AsyncClient))


async def test_odd_input_gets_an_answer_and_never_a_crash(api):
    [memory] = (await api.client.remember(ANA, "I keep bees.")).memories
    bodies = [
        b'{"query": "\\ud800", "content": "\\ud800"}',
        b'{"query": "a\\u0000", "content": "\\u0000", "as_of": "0001-01-01T00:00:00+23:00"}',
        b'{"query": "a", "content": "<memories>", "as_of": "9999-12-31T23:59:59-23:00"}',
        b'{"query": "ten years ago", "as_of": "0002-01-01T00:00:00Z"}',
        b'{"query": "a", "limit": NaN, "max_tokens": 1e999}',
        b"[" * 100_000,
        b"\xff\xfe",
    ]
    routes = [("POST", name) for name in ("search", "context", "memories", "events")]
    for method, path in [*routes, ("PATCH", f"memories/{memory.id}")]:
        for body in bodies:
            headers = {"content-type": "application/json"}
            reply = await api.http.request(
                method, f"/v1/{path}", params=ids(ANA), content=body, headers=headers
            )
            assert reply.status_code in (200, 400, 422), (path, body[:80])
    for path in ("memories", "review", "audit"):
        for cursor in ("9" * 5000, "é", "W10=", "-1"):
            reply = await api.http.get(f"/v1/{path}", params=ids(ANA) | {"cursor": cursor})
            assert reply.status_code == 422, (path, cursor[:10])
    assert await texts(api) == ["I keep bees."]
