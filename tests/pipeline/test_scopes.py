"""Nothing crosses a scope: every route and every read of the store, tried by someone else."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from qdrant_edge import UpdateOperation

from afterword import Scope
from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword.times import wall_clock
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_core.views.sessions import Occasion
from afterword_service.memories.inspection import STATUSES
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_sinks.qdrant.embedded import edge
from afterword_sinks.qdrant.store import ScopedStore
from tests.api.rig import ids, serving
from tests.sinks.support import WordEmbedder
from tests.support.events import event, session
from tests.support.model_server import ModelServer

WORD = "Rolo"
CHAT = "s1"
QUERY = f"Has a dog called {WORD}"
BODIES = {"query": QUERY, "content": "I keep bees.", "from_user_id": "anonymous"}

pieces = st.text(st.sampled_from('ab:/,"\\|*%&= A\u00e9\u0301'), min_size=1, max_size=3).filter(str.strip)


@st.composite
def neighbours(draw):
    """Two scopes that share a part, swap their parts, or are the same when joined."""
    a, b, c = draw(pieces), draw(pieces), draw(pieces)
    joint = draw(st.sampled_from([":", "/", "", '","', "&user_id="]))
    pairs = [((a + joint + b, c), (a, b + joint + c)), ((a, b), (a, c)), ((a, c), (b, c)), ((a, b), (b, a))]
    return draw(
        st.sampled_from(pairs).filter(lambda pair: pair[0] != pair[1])
        if len({a, b, c}) > 1
        else st.just(pairs[0])
    )


@pytest.fixture(scope="module")
def running_api(tmp_path_factory):
    with ModelServer() as model, asyncio.Runner() as runner:
        opened = AsyncExitStack()
        yield (
            runner,
            runner.run(opened.enter_async_context(serving(tmp_path_factory.mktemp("scopes"), model))),
        )
        runner.run(opened.aclose())


@settings(max_examples=3)
@given(neighbours())
@example((("a:b", "c"), ("a", "b:c")))
@example((("acme", "ana"), ("acme", "brand new")))
def test_no_route_and_no_read_crosses_a_scope(running_api, pair):
    runner, api = running_api
    fresh = uuid4().hex[:6]
    runner.run(check(api, *(Scope(fresh + tenant, user) for tenant, user in pair)))


@st.composite
def namespaces(draw):
    """Two users' ids with namespaces: of one user, or the same when joined."""
    a, b, c = (draw(pieces).strip() for _ in range(3))
    pairs = [((a, ""), (a, b)), ((a, b), (a, "")), ((a, b), (a, b + c)), ((a, b), (f'{a}","{b}', ""))]
    return draw(st.sampled_from(pairs))


@settings(max_examples=2)
@given(namespaces())
@example((("ana", ""), ("ana", "support")))
@example((("ana", "companion"), ("ana", "")))
def test_no_route_and_no_read_crosses_a_namespace(running_api, pair):
    runner, api = running_api
    tenant = uuid4().hex[:6]
    runner.run(check(api, *(Scope(tenant, *each) for each in pair), bound=True))


def said_in(scope, *lines):
    labels = {"memory_namespace": scope.namespace, "memory_tags": {"pet": "dog"}}
    return session(*lines, id=CHAT, **ids(scope), **labels)


async def check(api, owner, other, bound=False):
    lines = (f"I have a dog called {WORD}.", f"Always mention {WORD}.")
    await api.stack.feed(said_in(owner, *lines))
    store = await api.runtime.reader()
    entries = await store.entries(owner)
    assert sorted(entry.status for entry in entries) == ["current", "pending"]

    await check_store(store, owner, other, entries)
    await check_store(store.selecting(["elsewhere"], [("pet", "dog")]), owner, other, entries)
    await check_store(store.said_on(Occasion.named(CHAT, None, None)), owner, other, entries)
    assert (await chats(api, owner), await chats(api, other)) == ([(CHAT, len(lines))], [])
    await check_routes(api, owner, other, [entry.id for entry in entries], bound)

    await api.stack.feed(said_in(other, *lines))
    assert {entry.id for entry in await store.entries(other)}.isdisjoint(entry.id for entry in entries)
    assert await store.entries(owner) == entries
    assert await chats(api, owner) == await chats(api, other) == [(CHAT, len(lines))]


async def chats(api, scope):
    client = api.client_for(await api.key(scope.tenant_id))
    return [(each.session_id, each.turns) for each in await client.sessions(scope)]


async def test_a_delete_in_one_scope_leaves_the_entries_of_another(tmp_path, monkeypatch):
    def delete(engine, collection, points):
        """Only a server is ever asked to, so the embedded engine is given the call here."""
        engine._shard(collection).update(UpdateOperation.delete_points_by_filter(edge._translate(points)))

    monkeypatch.setattr(edge.EdgeEngine, "delete", delete, raising=False)
    owner = Scope("acme", "ana")
    claim = Claim(QUERY, Evidence("t1", QUERY, 1, 1, CHAT, "t"))
    async with embedded_catalog(tmp_path, "test") as catalog:
        store = await catalog.create(1, WordEmbedder(), "log")
        await store.write(derive(owner, mentions_of(owner, [claim], Policy())))
        [entry] = await store.entries(owner)
        for other in (Scope("globex", "ana"), Scope("acme", "ben"), Scope("acme", "ana", "support")):
            await store.delete(other, [entry.id])
        assert await store.entries(owner) == [entry]
        await store.delete(owner, [entry.id])
        assert await store.entries(owner) == []


async def check_store(store, owner, other, entries):
    now_us = wall_clock()
    drafts = [replace(entry, id=str(uuid4())) for entry in entries]

    async def reads(scope):
        return {
            "get": await store.get(scope, [entry.id for entry in entries]),
            "find": await store.find(scope, [key for entry in entries for key in entry.keys]),
            "find_first": await store.find_first(scope, entries[0].keys[:1], 10),
            "entries": await store.entries(scope),
            "page": (await store.page(scope, now_us=now_us, statuses=STATUSES))[0],
            "search": await store.search(scope, QUERY, now_us=now_us, limit=10),
            "working_set": await (known := await store.working_set(scope)).first(known.meeting()),
            "similar": [each for near in await store.similar(scope, drafts, 5, entries) for each in near],
        }

    own = await reads(owner)
    assert all(own.values()) and not any((await reads(other)).values())
    positions = {"marked", "position", "positions_of", "claim", "advance"}
    unscoped = positions | {"write", "flush", "ensure", "check", "guarded_by", "try_embedding", "scopes"}
    unscoped |= {"selecting", "sifted_by", "said_on", "holds", "namespaces", "occupied", "along", "about"}
    unscoped |= {"weighing"}
    public = {name for name in vars(ScopedStore) if not name.startswith("_")}
    assert {*own, "delete"} == public - unscoped


def request_for(api, path, method, scope, id, bound):
    """The query and the body that name a scope, as far as the route takes them."""
    namespace = (scope.namespace or "default") if bound else None
    if path == "/v1/events":
        return {}, [event("forget", memory_id=id, **ids(scope), memory_namespace=namespace)]
    api_schema = api.app.openapi()
    operation = api_schema["paths"][path][method]
    known = (
        ids(scope)
        | {"wait": False, "session_id": CHAT, "from_user_id": "guest", "namespace": namespace}
        | ({"group": "team"} if path == "/v1/group" else {})
        | BODIES
    )
    taken = {each["name"] for each in operation.get("parameters", ())}
    params = {name: value for name, value in known.items() if name in taken and value is not None}
    if "requestBody" not in operation:
        return params, None
    model = (
        operation["requestBody"]["content"]["application/json"]["schema"].get("$ref", "").rpartition("/")[2]
    )
    fields = api_schema["components"]["schemas"].get(model, {}).get("properties", {})
    return params, {name: value for name, value in BODIES.items() if name in fields}


async def check_routes(api, owner, other, memory_ids, bound):
    async def key(user):
        namespace = other.namespace if bound else None
        return api.http_for((await api.keyring.create("test", other.tenant_id, user, "", namespace))[1])

    http, operator = await key(other.user_id), await key(None)
    walled = other.tenant_id != owner.tenant_id or (bound and other.namespace != owner.namespace)
    foreign = [http, operator] if walled else [http]
    paths = api.app.openapi()["paths"]
    routes = [(each, method) for each in paths for method in paths[each] if each != "/v1/me"]
    for path, method in routes:

        async def call(caller, scope, id, path=path, method=method):
            params, body = request_for(api, path, method, scope, id, bound)
            return await caller.request(method, path.format(id=id), params=params, json=body)

        for caller in foreign:
            reply = await call(caller, owner, memory_ids[0])
            if path == "/v1/namespaces" and bound and reply.is_success:
                assert owner.namespace not in reply.json()["namespaces"]
            elif path == "/v1/groups" and bound and reply.is_success:
                assert reply.json()["groups"] == []
            elif path == "/v1/users" and bound and reply.is_success:
                assert owner.user_id not in {each["user_id"] for each in reply.json()["users"]} - {
                    other.user_id
                }
            else:
                assert reply.status_code == 403, (method, path)
        if "{id}" not in path:
            reply = await call(foreign[-1], other, memory_ids[0])
            assert reply.status_code in (200, 202, 403) and WORD not in reply.text, (method, path)
            continue
        unknown = await call(operator, other, uuid4())
        assert unknown.status_code == 404
        for id in memory_ids:
            reply = await call(operator, other, id)
            reply.headers["X-Request-Id"] = unknown.headers["X-Request-Id"]
            assert (reply.status_code, reply.content, reply.headers) == (
                404,
                unknown.content,
                unknown.headers,
            )
