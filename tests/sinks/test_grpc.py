"""The server's backend over gRPC, against a stand-in that speaks Qdrant's protocol."""

from contextlib import asynccontextmanager

import grpc
import pytest
from qdrant_client import grpc as wire

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword_sinks.qdrant.backend import Gone, Point, Scan, Sparse
from afterword_sinks.qdrant.filters import Below, Clause, Where
from afterword_sinks.qdrant.server import connect
from tests.support.waiting import free_port

ID = "0b7e3b0c-58a5-4c39-9d0e-0d6f6a1c2f11"


class StandIn(wire.QdrantServicer, wire.PointsServicer):
    def __init__(self, failure=None):
        self.failure, self.upserts, self.keys = failure, [], []

    async def HealthCheck(self, request, context):
        return wire.HealthCheckReply(title="qdrant", version="1.19.0")

    async def Upsert(self, request, context):
        self.upserts.append(request)
        self.keys.append(dict(context.invocation_metadata())["api-key"])
        return wire.PointsOperationResponse(result=wire.UpdateResult(status=wire.UpdateStatus.Completed))

    async def Scroll(self, request, context):
        if self.failure:
            await context.abort(self.failure, "keeps bees")
        points = [point for upsert in self.upserts for point in upsert.points]
        return wire.ScrollResponse(result=[wire.RetrievedPoint(id=p.id, payload=p.payload) for p in points])


@asynccontextmanager
async def backend_on(port):
    backend = connect(f"http://127.0.0.1:{port}", "sesame", port)
    try:
        yield backend
    finally:
        await backend.close()


@asynccontextmanager
async def serving(stand_in):
    server = grpc.aio.server()
    wire.add_QdrantServicer_to_server(stand_in, server)
    wire.add_PointsServicer_to_server(stand_in, server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        async with backend_on(port) as backend:
            yield backend
    finally:
        await server.stop(None)


async def read(backend):
    return await backend.scan("memories", Scan([Where(Scope("acme", "u1"))], 10))


async def test_a_write_carries_its_key_and_its_condition_and_reads_back_whole():
    stand_in, payload = StandIn(), {"text": "Keeps bees", "said_us": 2**60 + 1, "keys": ["a"], "to": None}
    async with serving(stand_in) as backend:
        point = Point(ID, payload, [1.0, 0.0], Sparse([7], [1.5]))
        await backend.upsert("memories", [point], Clause(must=[Below("version", 3)]))
        assert await read(backend) == ([Point(ID, payload)], None)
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
