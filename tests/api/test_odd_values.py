"""Odd values in the fields that a route takes. With any other field beside them, they would never be read."""

from tests.api.rig import ANA, ids

QUERIES = [r'{"query": "\ud800"}', r'{"query": "a\u0000"}']
TIMES = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
STATEMENTS = [r'{"content": "\ud800"}', r'{"content": "\u0000"}', '{"content": "<memories>"}']


async def test_an_odd_value_gets_an_answer_and_never_a_crash(api):
    [memory] = (await api.client.remember(ANA, "I keep bees.")).memories
    dated = [f'{{"query": "a", "as_of": "{time}"}}' for time in TIMES]
    bodies = {
        ("POST", "search"): [*QUERIES, *dated, '{"query": "a", "limit": NaN}'],
        ("POST", "context"): [*QUERIES, '{"max_tokens": 1e999}'],
        ("POST", "memories"): STATEMENTS,
        ("PATCH", f"memories/{memory.id}"): STATEMENTS,
    }
    options = {"params": ids(ANA), "headers": {"content-type": "application/json"}}
    for (method, path), some in bodies.items():
        for body in some:
            reply = await api.http.request(method, f"/v1/{path}", content=body, **options)
            assert reply.status_code in (200, 400, 422) and "Extra inputs" not in reply.text, (path, body)
    for cursor in ("9" * 5000, "é", "W10=", "-1"):
        reply = await api.http.get("/v1/review", params={"tenant_id": ANA.tenant_id, "cursor": cursor})
        assert (reply.status_code, reply.json()["reason"]) == (422, "bad_cursor")
    assert [each.text for each in await api.client.memories(ANA)] == ["I keep bees."]
