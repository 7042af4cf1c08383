"""Reading points as rows. The client's own models of a vector cost several times the rest of a search."""

from typing import Any

from qdrant_client import AsyncQdrantClient, models
from qdrant_client import grpc as wire
from qdrant_client.conversions.conversion import GrpcToRest, RestToGrpc, grpc_to_payload

from afterword_sinks.qdrant.rows import DENSE, SPARSE, UNREAD, Page, Parts, parts

TIMEOUT_SECONDS = 30
_FIELDS = models.PayloadSelectorExclude(exclude=UNREAD)
_WIRE_FIELDS = RestToGrpc.convert_with_payload_interface(_FIELDS)


async def over_rest(
    client: AsyncQdrantClient, name: str, wanted: models.Filter, limit: int, start: str | None
) -> Page:
    records, following = await client.scroll(
        name, wanted, limit, offset=start, with_payload=_FIELDS, with_vectors=True
    )
    return Page.of(map(parts, records), following)


async def over_grpc(
    client: AsyncQdrantClient, name: str, wanted: models.Filter, limit: int, start: str | None
) -> Page:
    request = wire.ScrollPoints(
        collection_name=name,
        filter=RestToGrpc.convert_filter(wanted),
        offset=RestToGrpc.convert_extended_point_id(start) if start else None,
        limit=limit,
        with_payload=_WIRE_FIELDS,
        with_vectors=wire.WithVectorsSelector(enable=True),
    )
    page = await client.grpc_points.Scroll(request, timeout=TIMEOUT_SECONDS)
    following = page.HasField("next_page_offset") and GrpcToRest.convert_point_id(page.next_page_offset)
    return Page.of(map(_parts_on_the_wire, page.result), following)


def _parts_on_the_wire(point: Any) -> Parts:
    payload, vectors = grpc_to_payload(point.payload), point.vectors.vectors.vectors
    if DENSE not in vectors:
        return payload, None, None
    dense = vectors[DENSE].dense
    # The message has one field, which Protobuf packs as an array of 32-bit floats.
    return payload, dense.SerializeToString()[-4 * len(dense.data) :], vectors[SPARSE].sparse
