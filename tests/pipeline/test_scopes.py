"""Nothing crosses a scope: every route and every read of the store, tried by someone else."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from afterword import Scope
from afterword.times import wall_clock
from afterword_service.memories.inspection import STATUSES
from afterword_sinks.qdrant.store import ScopedStore
from tests.api.rig import ids, serving
from tests.support.events import event, session
from tests.support.model_server import ModelServer

WORD = "Rolo"
BODY = {"query": f"Has a dog called {WORD}", "content": "I keep bees."}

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


async def check(api, owner, other):
    lines = (f"I have a dog called {WORD}.", f"Always mention {WORD}.")
    await api.stack.feed(session(*lines, **ids(owner)))
    store = await api.runtime.reader()
    entries = await store.entries(owner)
    assert sorted(entry.status for entry in entries) == ["current", "pending"]

    await check_store(store, owner, other, entries)
    await check_routes(api, owner, other, [entry.id for entry in entries])

    await api.stack.feed(session(*lines, **ids(other)))
    assert {entry.id for entry in await store.entries(other)}.isdisjoint(entry.id for entry in entries)
    assert await store.entries(owner) == entries


async def check_store(store, owner, other, entries):
    now_us = wall_clock()
    drafts = [replace(entry, id=str(uuid4())) for entry in entries]

    async def reads(scope):
        return {
            "get": await store.get(scope, [entry.id for entry in entries]),
            "find": await store.find(scope, [key for entry in entries for key in entry.keys]),
            "entries": await store.entries(scope),
            "page": (await store.page(scope, now_us=now_us, statuses=STATUSES))[0],
            "search": await store.search(scope, BODY["query"], now_us=now_us, limit=10),
            "having": await store.having(scope, "kind", ["fact"], now_us=now_us, limit=10),
            "important": await store.important(scope, 0, now_us=now_us, limit=10),
            "similar": [each for near in await store.similar(scope, drafts, 5, entries) for each in near],
        }

    own = await reads(owner)
    assert all(own.values()) and not any((await reads(other)).values())
    positions = {"mark", "marked", "position", "positions_of", "claim", "advance"}
    unscoped = positions | {"write", "flush", "ensure", "check", "guarded_by", "try_embedding", "scopes"}
    assert set(own) == {name for name in vars(ScopedStore) if not name.startswith("_")} - unscoped


async def check_routes(api, owner, other, memory_ids):
    http = api.http_for(await api.key(other.tenant_id, other.user_id))
    operator = api.http_for(await api.key(other.tenant_id))
    foreign = [http] if other.tenant_id == owner.tenant_id else [http, operator]
    paths = api.app.openapi()["paths"]
    routes = [(each, method) for each in paths for method in paths[each] if each != "/v1/me"]
    for path, method in routes:

        async def call(caller, scope, id, path=path, method=method):
            body = [event("forget", memory_id=id, **ids(scope))] if path == "/v1/events" else BODY
            params = ids(scope) | {"wait": False}
            return await caller.request(method, path.format(id=id), params=params, json=body)

        for caller in foreign:
            assert (await call(caller, owner, memory_ids[0])).status_code == 403, (method, path)
        if "{id}" not in path:
            reply = await call(foreign[-1], other, memory_ids[0])
            assert reply.status_code in (200, 202, 403) and WORD not in reply.text, (method, path)
            continue
        unknown = await call(operator, other, uuid4())
        assert unknown.status_code == 404
        for id in memory_ids:
            reply = await call(operator, other, id)
            assert (reply.status_code, reply.content, reply.headers) == (
                404,
                unknown.content,
                unknown.headers,
            )
