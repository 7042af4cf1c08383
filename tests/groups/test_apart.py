"""Nothing private flows into a group, nothing flows out of one, and no route reaches past a token's groups."""

from uuid import uuid4

from hypothesis import example, given, settings
from hypothesis import strategies as st

from afterword import Scope
from tests.groups.rig import chat, said
from tests.pipeline.test_scopes import CHAT, WORD, pieces, request_for, running_api  # noqa: F401
from tests.support.events import event, session

names = pieces.map(str.strip)


@st.composite
def memberships(draw):
    """A member with their group, and an outsider with theirs. The names swap, or are the same when joined."""
    a, b, c = draw(st.lists(names, min_size=3, max_size=3, unique=True))
    joint = draw(st.sampled_from(["@", "/", ":", '","']))
    return draw(
        st.sampled_from([((a, b), (b, a)), ((a, a), (b, c)), ((a + joint + b, c), (a, b + joint + c))])
    )


@settings(max_examples=3)
@given(memberships())
@example((("ana", "team"), ("team", "ana")))
def test_no_route_and_no_read_crosses_a_group(running_api, pair):  # noqa: F811
    runner, api = running_api
    runner.run(check(api, uuid4().hex[:6], *pair[0], *pair[1]))


async def check(api, tenant, user_id, group, other_id, other_group):
    user, other, whole = Scope(tenant, user_id), Scope(tenant, other_id), Scope.of_group(tenant, group)
    backend = api.client_for(await api.key(tenant))
    # The private chat has the same session and turn ids as the group's.
    private = session("I keep bees.", id=CHAT, tenant_id=tenant, user_id=user_id)
    await api.stack.feed(
        private[0], chat((user_id, f"I have a dog called {WORD}."), group=group, tenant=tenant), private[1]
    )
    [memory] = await backend.memories(whole)
    assert (memory.user_id, [each.quote for each in memory.sources]) == (
        user_id,
        [f"I have a dog called {WORD}."],
    )
    assert await said(backend, user) == {(user_id, "Keeps bees")}
    assert await said(backend, other, group=group) == {(user_id, memory.text)}
    assert await said(backend, other, group=other_group) == set()

    tokens = [await backend.create_token(other, group=other_group), await backend.create_token(user)]
    outsiders = [(api.http_for(each.token), Scope(tenant, each.user_id)) for each in tokens]
    outsiders.append((api.http_for(await api.key(tenant + "x")), user))
    for http, scope in outsiders:
        await check_routes(api, http, scope, group, memory.id)
    assert await backend.memories(whole) == [memory]

    await backend.delete_session(user, CHAT, wait=True)
    assert (await said(backend, user), await backend.memories(whole)) == (set(), [memory])


async def check_routes(api, http, scope, group, memory_id):
    for path, operations in api.app.openapi()["paths"].items():
        for method, operation in operations.items():
            params, body = request_for(api, path, method, scope, memory_id, False)
            url, ways = path.format(id=memory_id), []
            if path == "/v1/events":
                whose = {"tenant_id": scope.tenant_id, "user_id": scope.user_id, "memory_group": group}
                ways = [({}, [event("forget", memory_id=memory_id, **whose)])]
            elif "group" in {each["name"] for each in operation.get("parameters", ())}:
                named = params | {"group": group}
                ways = [(named, body), ({name: named[name] for name in named.keys() - {"user_id"}}, body)]
                ways += [(params, body | {"group": group})] if body and "query" in body else []
            for query, sent in ways:
                reply = await http.request(method, url, params=query, json=sent)
                needs_user = path == "/v1/tokens" and "user_id" not in query
                assert reply.status_code == 403 or (needs_user and reply.is_client_error), (method, path)
            if method == "get" or (body and "query" in body):
                assert WORD not in (await http.request(method, url, params=params, json=body)).text, path
