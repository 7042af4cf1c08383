"""`Backend` on a Qdrant server, through qdrant-client."""

import re
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc
import msgspec
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword_sinks.qdrant.backend import (
    DENSE,
    FLOAT_INDEXES,
    INTEGER_INDEXES,
    KEYWORD_INDEXES,
    SPARSE,
    Gone,
    Hit,
    Layout,
    Point,
    Probe,
    Scan,
    Unindexed,
)
from afterword_sinks.qdrant.filters import Clause, Dialect, HasId, any_of
from afterword_sinks.urls import without_credentials

OLDEST_SERVER = (1, 19)
"""The first version that can work out BM25 term statistics from one user's memories alone."""

_MAJORITY = models.ReadConsistencyType.MAJORITY
_HTTP_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.UNIMPLEMENTED: 405,
    grpc.StatusCode.DEADLINE_EXCEEDED: 408,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
}
"""What REST answers in place of each gRPC error. Any other is a fault of the server."""
_translate = Dialect(
    models, lambda bound: models.Range(lt=bound), lambda ids: models.HasIdCondition(has_id=list(ids))
).translate


class _Busy(Unavailable):
    """The server answered, but is not ready."""


def connect(url: str, api_key: str | None, grpc_port: int | None = None) -> "ServerBackend":
    """Sends nothing: the first call finds out whether the server is there. Without `grpc_port` it uses REST."""
    address = without_credentials(url)
    if not re.match(r"https?://[^/]", address):
        raise Misconfigured(f"the Qdrant URL {address} must start with http:// or https://")
    over_grpc: dict[str, Any] = {"prefer_grpc": True, "grpc_port": grpc_port} if grpc_port else {}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            # With cloud_inference the client does not search each point for text to embed.
            client = AsyncQdrantClient(
                url,
                api_key=api_key or None,
                timeout=30,
                check_compatibility=False,
                cloud_inference=True,
                **over_grpc,
            )
    except ValueError:
        raise Misconfigured(f"the Qdrant URL {address} or its API key is malformed") from None
    return ServerBackend(client, address)


class ServerBackend:
    def __init__(self, client: AsyncQdrantClient, address: str) -> None:
        self._client = client
        self._where = f"Qdrant at {address}"
        self._version_checked = False

    async def open(self) -> None:
        self._version_checked = False

    async def close(self) -> None:
        await self._client.close()

    async def identity(self) -> str:
        return "server"

    # A collection that another worker is still making exists, but does not yet answer.
    @retry(
        retry=retry_if_exception_type((_Busy, Gone)),
        stop=stop_after_delay(10),
        wait=wait_fixed(0.2),
        reraise=True,
    )
    async def create(self, collection: str, layout: Layout) -> Layout:
        async with self._calling(collection):
            if not await self._client.collection_exists(collection):
                await self._create(collection, layout)
            info = await self._client.get_collection(collection)
            found = _layout(collection, info)
            # The process that made the collection may have died before it made the indexes, or known fewer.
            for field, schema in _indexes().items():
                if found == layout and field not in info.payload_schema:
                    await self._client.create_payload_index(collection, field, schema, wait=True)
        return found

    async def layout(self, name: str) -> Layout | None:
        with suppress(Gone):
            async with self._calling(name):
                return _layout(name, await self._client.get_collection(name))
        return None

    async def alias(self, name: str, collection: str) -> None:
        new = models.CreateAlias(collection_name=collection, alias_name=name)
        async with self._calling(collection):
            # Creating an alias replaces the one of that name.
            await self._client.update_collection_aliases([models.CreateAliasOperation(create_alias=new)])

    async def drop(self, collection: str) -> None:
        async with self._calling(collection):
            await self._client.delete_collection(collection)

    async def scrub(self) -> None:
        """A server frees overwritten bytes in its own time."""

    async def upsert(self, collection: str, points: list[Point], replacing: Clause) -> None:
        batch = [
            models.PointStruct(id=each.id, vector=_vectors(each), payload=each.payload) for each in points
        ]
        async with self._calling(collection):
            result = await self._client.upsert(
                collection,
                batch,
                wait=True,
                ordering=models.WriteOrdering.MEDIUM,
                update_filter=_translate(replacing),
            )
        self._require_applied(result)

    async def flush(self, collection: str) -> None:
        """A write that was waited for is already in the server's write-ahead log."""

    async def scan(self, collection: str, scan: Scan) -> tuple[list[Point], str | None]:
        async with self._calling(collection):
            records, following = await self._client.scroll(
                collection,
                scroll_filter=_translate(any_of(scan.wheres)),
                limit=scan.limit,
                offset=scan.start,
                with_payload=scan.fields or True,
                with_vectors=[DENSE] if scan.with_dense else False,
                consistency=_MAJORITY,
            )
        return [_point(record) for record in records], str(following) if following else None

    async def nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]:
        requests = [_query(probe) for probe in probes]
        async with self._calling(collection):
            answers = await self._client.query_batch_points(collection, requests, consistency=_MAJORITY)
        return [[Hit(str(hit.id), hit.score) for hit in answer.points] for answer in answers]

    async def payloads(self, collection: str, point_ids: list[int]) -> dict[int, dict[str, Any]]:
        async with self._calling(collection):
            records = await self._client.retrieve(collection, point_ids, consistency=_MAJORITY)
        return {int(record.id): record.payload or {} for record in records}

    async def amend(self, collection: str, point_id: int, fields: dict[str, Any], when: Clause) -> None:
        selected = _translate(Clause(must=[HasId([point_id]), when]))
        async with self._calling(collection):
            result = await self._client.set_payload(
                collection, fields, selected, wait=True, ordering=models.WriteOrdering.MEDIUM
            )
        self._require_applied(result)

    async def scope_keys(self, collection: str, clause: Clause, limit: int) -> list[str]:
        async with self._calling(collection):
            answer = await self._client.facet(collection, "scope", _translate(clause), limit)
        return [str(hit.value) for hit in answer.hits if hit.count]

    async def _create(self, collection: str, layout: Layout) -> None:
        try:
            await self._client.create_collection(
                collection,
                vectors_config={
                    DENSE: models.VectorParams(size=layout.size, distance=models.Distance.COSINE)
                },
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                # m=0 builds no HNSW graph. Without payload_m, strict mode would refuse every search.
                hnsw_config=models.HnswConfigDiff(m=0, payload_m=16),
                strict_mode_config=models.StrictModeConfig(
                    enabled=True,
                    unindexed_filtering_retrieve=False,
                    unindexed_filtering_update=False,
                    search_allow_exact=False,
                ),
                metadata={"afterword": msgspec.to_builtins(layout)},
            )
        except UnexpectedResponse as error:
            if b"already exists" not in error.content:
                raise
        except grpc.aio.AioRpcError as error:
            if "already exists" not in (error.details() or ""):
                raise

    @asynccontextmanager
    async def _calling(self, collection: str) -> AsyncIterator[None]:
        """The client's own errors are not passed on: they may quote a payload or a header."""
        try:
            if not self._version_checked:
                await self._check_version()
            yield
        except UnexpectedResponse as error:
            if b"Index required but not found" in error.content:
                raise Unindexed(
                    f"the collection {collection} lacks an index; start a worker to add it"
                ) from None
            raise self._failure(error.status_code or 500, collection) from None
        except ResponseHandlingException as error:
            if isinstance(error.source, ValueError):
                raise self._not_qdrant() from None
            raise Unavailable(f"cannot reach {self._where} ({type(error.source).__name__})") from None
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise Unavailable(f"cannot reach {self._where} on its gRPC port") from None
            raise self._failure(_HTTP_STATUSES.get(error.code(), 500), collection) from None
        except QdrantException:
            raise self._failure(429, collection) from None

    async def _check_version(self) -> None:
        try:
            version = (await self._client.info()).version
        except (ValueError, AssertionError):
            raise self._not_qdrant() from None
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_SERVER:
            oldest = ".".join(map(str, OLDEST_SERVER))
            raise Misconfigured(f"{self._where} is version {version}; Afterword needs {oldest} or later")
        self._version_checked = True

    def _require_applied(self, result: models.UpdateResult) -> None:
        if result.status != models.UpdateStatus.COMPLETED:
            raise Unavailable(f"{self._where} has not yet applied a write")

    def _not_qdrant(self) -> Misconfigured:
        return Misconfigured(f"{self._where} does not answer as Qdrant does: check the URL")

    def _failure(self, status: int, collection: str) -> AfterwordError:
        if status in (401, 403):
            return Misconfigured(f"{self._where} refused the API key (HTTP {status})")
        if status in (408, 429) or status >= 500:
            return _Busy(f"{self._where} is busy or down (HTTP {status})")
        if not self._version_checked:
            return self._not_qdrant()
        if status == 404:
            return Gone.collection(collection)
        return Misconfigured(f"{self._where} refused a request on {collection} (HTTP {status})")


def _indexes() -> dict[str, models.PayloadFieldSchema]:
    keyword, integer = models.KeywordIndexType.KEYWORD, models.IntegerIndexType.INTEGER
    indexes: dict[str, models.PayloadFieldSchema] = {}
    for field in KEYWORD_INDEXES:
        indexes[field] = models.KeywordIndexParams(
            type=keyword, is_tenant=field == "tenant_id", enable_hnsw=False
        )
    for field in INTEGER_INDEXES:
        indexes[field] = models.IntegerIndexParams(type=integer, lookup=False, range=True, enable_hnsw=False)
    for field in FLOAT_INDEXES:
        indexes[field] = models.FloatIndexParams(type=models.FloatIndexType.FLOAT, enable_hnsw=False)
    return indexes


def _layout(name: str, info: models.CollectionInfo) -> Layout:
    try:
        return msgspec.convert((info.config.metadata or {}).get("afterword"), Layout)
    except msgspec.ValidationError:
        raise Misconfigured(f"the collection {name} was not made by this version of Afterword") from None


def _vectors(point: Point) -> dict[str, Any]:
    return {DENSE: point.dense, SPARSE: models.SparseVector(**point.sparse._asdict())} if point.sparse else {}


def _point(record: models.Record) -> Point:
    vectors: Any = record.vector or {}
    return Point(str(record.id), record.payload or {}, vectors.get(DENSE))


def _query(probe: Probe) -> models.QueryRequest:
    scoped = _translate(probe.where.clause)
    if not probe.sparse:
        return models.QueryRequest(query=probe.dense, using=DENSE, filter=scoped, limit=probe.limit)
    corpus = models.IdfCorpusParams(corpus=_translate(probe.where.whole.clause))
    return models.QueryRequest(
        query=models.SparseVector(**probe.sparse._asdict()),
        using=SPARSE,
        filter=scoped,
        limit=probe.limit,
        params=models.SearchParams(idf=corpus),
    )
