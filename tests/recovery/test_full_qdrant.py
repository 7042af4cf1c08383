"""A Qdrant node at its quota: the client's local mode, with the refusals that the server's source gives."""

import pytest
from qdrant_client import AsyncQdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse

from tests.support.events import event, session
from tests.support.stack import running, scripted


class Node:
    def __init__(self):
        self.client, self.full = AsyncQdrantClient(":memory:"), False

    def __getattr__(self, method):
        async def call(*arguments, **options):
            if self.full and method in ("upsert", "set_payload"):
                raise UnexpectedResponse(
                    507, "Insufficient Storage", b"Disk usage is at 95% of total capacity", {}
                )
            try:
                return await getattr(self.client, method)(*arguments, **options)
            except ValueError as error:
                if "not found" in str(error):
                    raise UnexpectedResponse(404, "Not Found", b"", {}) from error
                raise

        return call

    async def lacks(self, word):
        points, _ = await self.client.scroll("afterword", limit=100)
        return word not in str([each.payload for each in points])


@pytest.mark.filterwarnings("ignore:.*local Qdrant")
async def test_an_erasure_leaves_a_full_node_at_once_and_the_rest_waits_for_room(
    tmp_path, model, monkeypatch
):
    node = Node()
    monkeypatch.setattr("afterword_sinks.qdrant.server.AsyncQdrantClient", lambda *_, **__: node)
    async with running(
        tmp_path, qdrant_url="http://127.0.0.1:6333", qdrant_grpc_port=0, **scripted(model)
    ) as stack:
        await stack.feed(session("I keep bees."), session("I speak Basque.", user_id="u2"))
        assert not await node.lacks("bees")
        node.full = True
        await stack.publish(session("I play oboe.", id="s2", user_id="u2"))
        await stack.until_status(lambda status: "quota" in status.waiting_on.get("consolidate", ""))
        await stack.publish(event("erase"))
        await stack.until(lambda: node.lacks("bees"))
        assert await stack.texts("u2") == ["Speaks Basque"]
        node.full = False
        await stack.feed(session("I live in Faro.", id="s3"))
        assert (await stack.texts(all=True), len(await stack.texts("u2"))) == (["Lives in Faro"], 2)
        assert "bees" not in str({each["id"]: each for each in await stack.records("memories")})
        assert [
            each["user_id"] for each in await stack.records("changes") if each["change"] == "removed"
        ] == ["u1"]
