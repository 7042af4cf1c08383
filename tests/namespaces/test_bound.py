"""Keys, tokens and MCP servers that are bound to one namespace."""

import pytest

from afterword.client import Forbidden
from afterword_service.mcp.transports import http_app
from tests.api.rig import ANA
from tests.integrations.test_mcp import call, connected
from tests.namespaces.rig import texts, within
from tests.support.events import event, session


async def bound_key(api, namespace, user=None):
    return (await api.keyring.create("test", "acme", user, "", namespace))[1]


async def test_a_bound_caller_reads_writes_and_erases_in_its_namespace_without_naming_it(api):
    backend, key = api.client_for(await api.key()), api.client_for(await bound_key(api, "support"))
    token = api.client_for((await key.create_token(ANA)).token)
    assert (await token.me()).namespace == "support"
    await token.publish(session("I speak Basque.", id="s2"), wait=True)
    await token.remember(ANA, "I am vegan")
    own = ["I am vegan", "Lives in Braga", "Speaks Basque"]
    assert texts(await token.memories(ANA)) == texts((await token.export(ANA)).memories) == own
    assert texts(await backend.memories(ANA, namespace="support")) == own
    assert await token.namespaces(ANA) == ["support"]

    for refused in (
        token.memories(ANA, namespace=["support", "default"]),
        token.publish([event("erase", memory_namespace="default")]),
        key.create_token(within(ANA, "companion")),
    ):
        with pytest.raises(Forbidden):
            await refused
    await backend.export(within(ANA, "companion"))
    assert {each.namespace for each in (await key.audit("acme")).entries} == {"support"}

    await token.publish([event("erase")], wait=True)
    assert await backend.namespaces(ANA) == ["", "companion"]
    assert (await key.erase_tenant("acme")).namespace == (await token.erase(ANA)).namespace == "support"
    assert await backend.namespaces(ANA) == ["", "companion"]


async def test_a_token_may_be_bound_to_the_default_namespace(api):
    backend = api.client_for(await api.key())
    token = api.client_for((await backend.create_token(ANA, namespace="default")).token)
    assert texts((await token.export(ANA)).memories) == ["Plays oboe"]
    await token.publish([event("erase")], wait=True)
    assert await backend.namespaces(ANA) == ["companion", "support"]


@pytest.mark.parametrize("bound", ["key", "server"])
async def test_an_agent_over_mcp_stays_in_the_namespace_of_its_key_or_its_server(api, bound):
    key = await bound_key(api, "companion" if bound == "key" else None, "u1")
    served = http_app(api.app.state.services, None, "companion" if bound == "server" else None)
    async with served as app, connected(app, key) as agent:
        [new] = await call(agent, "remember", content="I am vegan")
        assert new["namespace"] == "companion"
        shown = await call(agent, "context", query="oboe", tags={"via": "voice"})
        assert sorted(each["text"] for each in shown) == ["Keeps bees", "Lives in Porto"]


async def test_a_bound_key_cannot_merge_and_deletes_only_its_own_namespaces_turns(api):
    backend, key = api.client_for(await api.key()), api.client_for(await bound_key(api, "support"))
    with pytest.raises(Forbidden):
        await key.publish([event("merge", user_id="account", from_user_id="u1")])
    await key.publish([event("delete", session_id="s1")], wait=True)
    assert await backend.namespaces(ANA) == ["", "companion"]
