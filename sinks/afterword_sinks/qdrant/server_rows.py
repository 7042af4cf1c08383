"""Reading points as rows. The client's own models of a vector cost several times the rest of a search."""

from typing import Any

from qdrant_client import AsyncQdrantClient, models
from qdrant_client import grpc as wire
from qdrant_client.conversions.conversion import GrpcToRest, RestToGrpc, grpc_to_payload

from afterword_sinks.qdrant.backend import DENSE, NOT_IN_ROWS, SPARSE, Row

TIMEOUT_SECONDS = 30
_FIELDS = models.PayloadSelectorExclude(exclude=list(NOT_IN_ROWS))
_WIRE_FIELDS = RestToGrpc.convert_with_payload_interface(_FIELDS)


async def over_rest(
    client: AsyncQdrantClient, name: str, wanted: models.Filter, limit: int, start: str | None
) -> tuple[list[Row], str | None]:
    records, following = await client.scroll(
        name, wanted, limit, offset=start, with_payload=_FIELDS, with_vectors=True
    )
    return [Row.of(each.payload, each.vector) for each in records], str(following) if following else None


async def over_grpc(
    client: AsyncQdrantClient, name: str, wanted: models.Filter, limit: int, start: str | None
) -> tuple[list[Row], str | None]:
    request = wire.ScrollPoints(
        collection_name=name,
        filter=RestToGrpc.convert_filter(wanted),
        offset=RestToGrpc.convert_extended_point_id(start) if start else None,
        limit=limit,
        with_payload=_WIRE_FIELDS,
        with_vectors=wire.WithVectorsSelector(enable=True),
    )
    page = await client.grpc_points.Scroll(request, timeout=TIMEOUT_SECONDS)
    more = page.HasField("next_page_offset")
    return list(map(_row, page.result)), str(
        GrpcToRest.convert_point_id(page.next_page_offset)
    ) if more else None


def _row(point: Any) -> Row:
    vectors = point.vectors.vectors.vectors
    if DENSE not in vectors:
        return Row.of(grpc_to_payload(point.payload))
    dense = vectors[DENSE].dense
    row = Row.of(grpc_to_payload(point.payload), {DENSE: (), SPARSE: vectors[SPARSE].sparse})
    # The message has one field, which Protobuf packs as an array of 32-bit floats.
    row.dense = dense.SerializeToString()[-4 * len(dense.data) :]
    return row
