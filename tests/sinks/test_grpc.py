"""The server's backend over gRPC, against a stand-in that speaks Qdrant's protocol."""

from contextlib import asynccontextmanager
from struct import pack

import grpc
import pytest
from qdrant_client import grpc as wire

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword_sinks.qdrant.backend import Gone, Point, Scan, Sparse
from afterword_sinks.qdrant.filters import Below, Clause, Where
from afterword_sinks.qdrant.rows import Fields, Row, Wanted
from afterword_sinks.qdrant.server import connect
from tests.sinks.support import http_server
from tests.support.waiting import free_port

ID = "0b7e3b0c-58a5-4c39-9d0e-0d6f6a1c2f11"


class StandIn(wire.QdrantServicer, wire.PointsServicer, wire.CollectionsServicer):
    def __init__(self, failure=None):
        self.failure, self.upserts, self.keys = failure, [], []

    async def HealthCheck(self, request, context):
        return wire.HealthCheckReply(title="qdrant", version="1.19.0")

    async def List(self, request, context):
        return wire.ListCollectionsResponse(collections=[wire.CollectionDescription(name="memories")])

    async def Upsert(self, request, context):
        self.upserts.append(request)
        self.keys.append(dict(context.invocation_metadata())["api-key"])
        return wire.PointsOperationResponse(result=wire.UpdateResult(status=wire.UpdateStatus.Completed))

    async def Scroll(self, request, context):
        if self.failure:
            await context.abort(self.failure, "keeps bees")
        points = [point for upsert in self.upserts for point in upsert.points]
        found = [wire.RetrievedPoint(id=each.id, payload=each.payload) for each in points]
        for point, each in zip(found, points, strict=True) if request.with_vectors.enable else ():
            given, sent = point.vectors.vectors.vectors, each.vectors.vectors.vectors
            for name in sent:
                kind = sent[name].WhichOneof("vector")
                getattr(given[name], kind).CopyFrom(getattr(sent[name], kind))
        return wire.ScrollResponse(result=found)


@asynccontextmanager
async def backend_on(port):
    backend = connect(f"http://127.0.0.1:{port}", "sesame", port)
    try:
        yield backend
    finally:
        await backend.close()


@asynccontextmanager
async def listening(stand_in):
    """Gives its port."""
    server = grpc.aio.server()
    wire.add_QdrantServicer_to_server(stand_in, server)
    wire.add_PointsServicer_to_server(stand_in, server)
    wire.add_CollectionsServicer_to_server(stand_in, server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield port
    finally:
        await server.stop(None)


@asynccontextmanager
async def serving(stand_in):
    async with listening(stand_in) as port, backend_on(port) as backend:
        yield backend


async def read(backend):
    return await backend.scan("memories", Scan([Where(Scope("acme", "u1"))], 10))


async def test_a_write_carries_its_key_and_its_condition_and_reads_back_whole():
    stand_in, payload = StandIn(), {"type": "memory.v2", "id": ID, "status": "current", "mentions": "[]"}
    payload |= {"text": "Keeps bees", "valid_from_us": 2**60 + 1, "keys": ["a"], "valid_to_us": None}
    async with serving(stand_in) as backend:
        point = Point(ID, payload, [1.0, 0.0], Sparse([7], [1.5]))
        await backend.upsert("memories", [point], Clause(must=[Below("version", 3)]))
        assert await read(backend) == ([Point(ID, payload)], None)
        [found] = (await backend.rows("memories", Wanted(Scope("acme", "u1")), 10, None)).rows
        fields = Fields("memory.v2", ID, "current", "[]", text="Keeps bees", valid_from_us=2**60 + 1)
        assert found == Row(fields, pack("2f", 1, 0), pack("I", 7), pack("f", 1.5))
    [upsert] = stand_in.upserts
    assert (upsert.wait, upsert.update_filter.must[0].field.range.lt, stand_in.keys) == (True, 3, ["sesame"])


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (grpc.StatusCode.NOT_FOUND, Gone),
        (grpc.StatusCode.UNAUTHENTICATED, Misconfigured),
        (grpc.StatusCode.INVALID_ARGUMENT, Misconfigured),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, Unavailable),
        (grpc.StatusCode.INTERNAL, Unavailable),
    ],
)
async def test_an_error_is_sorted_as_over_rest_and_quotes_nothing(code, kind):
    async with serving(StandIn(code)) as backend:
        with pytest.raises(kind) as caught:
            await read(backend)
    assert "bees" not in str(caught.value)


async def test_a_closed_port_is_an_outage():
    async with backend_on(free_port()) as backend:
        with pytest.raises(Unavailable, match="cannot reach"):
            await read(backend)


@pytest.mark.parametrize("case", ["open", "closed", "another server's", "turned off", "an unusual REST port"])
async def test_grpc_is_the_default_only_where_the_same_server_has_it_open(case, monkeypatch):
    names, scrolls = [{"name": "other" if case == "another server's" else "memories"}], []

    def answer(path, _):
        scrolls.extend([path] * ("scroll" in path))
        return 200, {"title": "qdrant", "version": "1.19.0", "result": {"collections": names, "points": []}}

    async with listening(StandIn()) as port:
        with http_server(answer) as url:
            usual = 1 if case == "an unusual REST port" else int(url.rpartition(":")[2])
            monkeypatch.setattr("afterword_sinks.qdrant.server.REST_PORT", usual)
            monkeypatch.setattr(
                "afterword_sinks.qdrant.server.GRPC_PORT", free_port() if case == "closed" else port
            )
            backend = connect(url, "sesame", 0 if case == "turned off" else None)
            assert await read(backend) == ([], None)
            await backend.close()
    assert bool(scrolls) == (case != "open")
