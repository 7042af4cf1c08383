"""Tags filter inside the store's query, and a filter that would not be applied is refused."""

import pytest
from msgspec.structs import replace

from afterword.client import Invalid
from afterword_core.rules.derive import KEPT_AT_EACH_END
from tests.api.rig import ANA, ids
from tests.namespaces.rig import texts, within
from tests.rules.history import History, said
from tests.support.events import session

COMPANION = within(ANA, "companion")


async def test_a_filter_wants_every_tag_and_applies_before_the_limit(api):
    client = api.client
    for town in ("Oslo", "Riga", "Faro"):
        await client.remember(ANA, f"I like the bees of {town}", tags={"topic": "bees", "town": town})
    wanted = {"topic": "bees", "town": "Faro"}
    [found] = await client.search(ANA, "like the bees of Oslo", limit=1, tags=wanted)
    page = await client.page(ANA, limit=1, tags=wanted)
    assert (found.tags, [each.id for each in page.memories], page.next) == (wanted, [found.id], None)
    assert await client.memories(ANA, tags={"topic": "Faro"}) == []
    assert texts((await client.context(ANA, "oboe", tags=wanted)).memories) == [found.text]
    everywhere = ["default", "support", "companion"]
    assert texts(await client.memories(ANA, namespace=everywhere, tags={"via": "web"})) == ["Lives in Braga"]


async def test_a_flag_or_a_number_filters_as_it_was_written(api):
    client, tags = api.client, {"vip": True, "tier": 2, "share": 0.5}
    await api.stack.feed(session("I speak Basque.", id="flagged", memory_tags=tags))
    await client.remember(ANA, "I play oboe", tags=tags)
    for found in (
        await client.memories(ANA, tags=tags),
        (await client.context(ANA, "oboe", tags=tags)).memories,
    ):
        assert sorted(texts(found)) == ["I play oboe", "Speaks Basque"]
    assert await client.search(ANA, "oboe", tags={"vip": False}) == []
    with pytest.raises(Invalid):
        await client.search(ANA, "oboe", tags={"vip": None})


async def test_a_memory_has_the_tags_of_all_its_sources_and_keeps_them_as_history_and_when_corrected(api):
    client, again = api.client, {"memory_namespace": "companion", "memory_tags": {"via": "web"}}
    await api.stack.feed(session("I keep bees.", "I live in Faro.", id="s2", **again))
    [bees] = await client.memories(COMPANION, tags={"via": "voice"})
    assert (bees.tags, [each.tags["via"] for each in bees.sources]) == ({"via": "web"}, ["voice", "web"])
    ended = await client.memories(COMPANION, statuses=["superseded"], tags={"via": "voice"})
    assert texts(ended) == ["Lives in Porto"]
    await client.correct(COMPANION, bees.id, "I keep wasps")
    [wasps] = await client.memories(COMPANION, tags={"via": "voice"})
    assert (wasps.text, wasps.tags) == ("I keep wasps", bees.tags)


def test_a_tag_outlasts_the_cap_on_repeats():
    claims = [said(day, "Keeps bees") for day in range(1, 5 * KEPT_AT_EACH_END)]
    claims[10] = replace(claims[10], evidence=replace(claims[10].evidence, tags=(("via", "voice"),)))
    [entry] = [each for each in History(*claims).entries if each.text]
    assert (entry.tags, len(entry.mentions)) == ((("via", "voice"),), 2 * KEPT_AT_EACH_END + 1)


async def test_what_a_route_would_not_apply_is_refused_by_name_and_changes_nothing(api):
    async def refusal(method, path, query=(), body=None):
        reply = await api.http.request(method, path, params=[*ids(ANA).items(), *query], json=body)
        assert reply.status_code == 422, (method, path, reply.text)
        return reply.json()["detail"]

    for path, operations in api.app.openapi()["paths"].items():
        for method in operations:
            assert "`agent_id`" in await refusal(method, path.replace("{id}", "x"), [("agent_id", "a")])
    for name in ("filter", "agent_id", "run_id", "memory_namespace"):
        for path in ("/v1/search", "/v1/context"):
            assert name in await refusal("POST", path, body={"query": "oboe", name: "a"})
    assert "session_id" in await refusal("POST", "/v1/context", body={"query": "oboe", "session_id": "a"})
    assert "metadata" in await refusal("POST", "/v1/memories", body={"content": "I ski", "metadata": {}})
    assert "`user_id`" in await refusal("DELETE", "/v1/tenant")
    assert "`tags`" in await refusal("DELETE", "/v1/memories", [("tags", "via=web")])
    assert "`namespace`" in await refusal("DELETE", "/v1/memories", body={"namespace": "support"})
    assert "one value" in await refusal("DELETE", "/v1/memories", [("namespace", "a"), ("namespace", "b")])
    assert "KEY=VALUE" in await refusal("GET", "/v1/memories", [("tags", "via")])
    assert "oboe" not in await refusal("GET", "/v1/memories", [("I play oboe", "")])
    with pytest.raises(Invalid, match="more than 16 namespaces"):
        await api.client.memories(ANA, namespace=list("abcdefghijklmnopq"))
    assert len((await api.client.export(ANA)).memories) == 4


async def test_half_a_character_in_a_tag_or_a_namespace_is_refused_and_never_a_crash(api):
    bodies = {
        "search": [r'{"query": "a", "tags": {"a": "\ud800"}}', r'{"query": "a", "namespace": "\ud800"}'],
        "context": [r'{"\ud800": 1}', r'{"tags": {"\ud800": 1}}'],
        "memories": [r'{"content": "I ski", "tags": {"\ud800": "a"}}'],
    }
    for path, body in [(route, each) for route in bodies for each in bodies[route]]:
        headers = {"content-type": "application/json"}
        reply = await api.http.post(f"/v1/{path}", params=ids(ANA), content=body, headers=headers)
        assert reply.status_code == 422, body
