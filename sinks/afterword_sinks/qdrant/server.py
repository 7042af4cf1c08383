"""`Backend` on a Qdrant server, through qdrant-client."""

import asyncio
import re
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
import msgspec
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword_core.backoff import Backoff
from afterword_sinks.qdrant import server_rows
from afterword_sinks.qdrant.backend import Full, Gone, Hit, Layout, Point, Probe, Scan
from afterword_sinks.qdrant.cluster import Spread
from afterword_sinks.qdrant.filters import Clause, Dialect, HasId, any_of
from afterword_sinks.qdrant.rows import DENSE, SPARSE, Page, Wanted
from afterword_sinks.qdrant.server_config import collection_config, count_nodes, payload_indexes
from afterword_sinks.urls import without_credentials

OLDEST_SERVER = (1, 19)
REST_PORT, GRPC_PORT = 6333, 6334
_TRIAL_SECONDS = 2

translate = Dialect(models, models.Range, lambda ids: models.HasIdCondition(has_id=list(ids))).translate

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
_FULL_MARKER = "qdrant-insufficient-storage"
"""Over gRPC a full node and a rate limit have one code, and this metadata tells them apart."""


class _Busy(Unavailable):
    """The server answered, but is not ready."""


def connect(
    url: str, api_key: str | None, grpc_port: int | None = None, spread: Spread | None = None
) -> "ServerBackend":
    """Sends nothing: the first call finds out whether the server is there.

    A `grpc_port` of 0 means REST. With none, a server on its usual port is called over gRPC if that is open too.
    """
    address = without_credentials(url)
    if not re.match(r"https?://[^/]", address):
        raise Misconfigured(f"the Qdrant URL {address} must start with http:// or https://")
    try:
        client, on_usual_port = _client(url, api_key, grpc_port), urlsplit(url).port in (None, REST_PORT)
        # Behind another port or a path, the host's gRPC port may be another server's.
        may_try = grpc_port is None and on_usual_port and not urlsplit(url).path.strip("/")
        trial = _client(url, api_key, GRPC_PORT) if may_try else None
    except ValueError:
        raise Misconfigured(f"the Qdrant URL {address} or its API key is malformed") from None
    return ServerBackend(client, address, spread, bool(grpc_port), trial)


def _client(url: str, api_key: str | None, grpc_port: int | None) -> AsyncQdrantClient:
    over_grpc: dict[str, Any] = {"prefer_grpc": True, "grpc_port": grpc_port} if grpc_port else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # With cloud_inference the client does not search each point for text to embed.
        return AsyncQdrantClient(
            url,
            api_key=api_key or None,
            timeout=server_rows.TIMEOUT_SECONDS,
            check_compatibility=False,
            cloud_inference=True,
            **over_grpc,
        )


async def _marks_of(client: AsyncQdrantClient) -> tuple[str, set[str]]:
    """Two ports that differ in these are not of one server."""
    return (await client.info()).version, {each.name for each in (await client.get_collections()).collections}


class ServerBackend:
    """Reads ask one replica, since Qdrant confirms a write only once each replica has it or is out of service.

    Its `majority` needs an answer from every replica, and its `quorum` hides a point that is being written.
    Writes go through one replica (`medium`), so that all apply the conditional ones in the same order.
    """

    def __init__(
        self,
        client: AsyncQdrantClient,
        address: str,
        spread: Spread | None = None,
        over_grpc: bool = False,
        trial: AsyncQdrantClient | None = None,
    ) -> None:
        """`trial` uses gRPC, and takes the place of `client` if it reaches the same server."""
        self._client, self._spread = client, spread or Spread()
        self._over_grpc, self._trial = over_grpc, trial
        self._clients = [client, trial] if trial else [client]
        self._last_seen: models.CollectionConfig | None = None
        """Stands in for the live generation's, if that has been dropped or lost."""
        self._where = f"Qdrant at {address}"
        self._version_checked = False

    async def open(self) -> None:
        self._version_checked = False

    async def close(self) -> None:
        for each in self._clients:
            await each.close()

    async def identity(self) -> str:
        return "server"

    async def create(self, collection: str, layout: Layout) -> Layout:
        # A collection that another worker is still making exists, but does not yet answer.
        return await Backoff(0.2, 0.2).retrying(_Busy, Gone, seconds=10)(
            self._create_once, collection, layout
        )

    async def _create_once(self, collection: str, layout: Layout) -> Layout:
        async with self._calling(collection):
            if not await self._client.collection_exists(collection):
                await self._create(collection, layout)
            info = await self._describe(collection)
            found = _layout(collection, info)
            # The process that made the collection may have died before it made the indexes, or known fewer.
            for field, schema in payload_indexes().items():
                if found == layout and field not in info.payload_schema:
                    await self._client.create_payload_index(collection, field, schema, wait=True)
        return found

    async def layout(self, name: str) -> Layout | None:
        with suppress(Gone):
            async with self._calling(name):
                return _layout(name, await self._describe(name))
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
                update_filter=translate(replacing),
            )
        self._require_applied(result)

    async def delete(self, collection: str, points: Clause) -> None:
        async with self._calling(collection):
            result = await self._client.delete(
                collection, translate(points), wait=True, ordering=models.WriteOrdering.MEDIUM
            )
        self._require_applied(result)

    async def flush(self, collection: str) -> None:
        """A write that was waited for is already in the server's write-ahead log."""

    async def scan(self, collection: str, scan: Scan) -> tuple[list[Point], str | None]:
        async with self._calling(collection):
            records, following = await self._client.scroll(
                collection,
                scroll_filter=translate(any_of(scan.wheres)),
                limit=scan.limit,
                offset=scan.start,
                with_payload=scan.fields or True,
                with_vectors=[DENSE] if scan.with_dense else False,
            )
        return [_point(record) for record in records], str(following) if following else None

    async def rows(self, name: str, wanted: Wanted, limit: int, start: str | None) -> Page:
        async with self._calling(name):
            read = server_rows.over_grpc if self._over_grpc else server_rows.over_rest
            return await read(self._client, name, translate(wanted.clause), limit, start)

    async def nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]:
        requests = [
            models.QueryRequest(
                query=each.dense,
                using=DENSE,
                filter=translate(each.where.clause),
                limit=each.limit,
                with_payload=each.with_payload,
            )
            for each in probes
        ]
        async with self._calling(collection):
            answers = await self._client.query_batch_points(collection, requests)
        return [[Hit(str(hit.id), hit.score, hit.payload) for hit in answer.points] for answer in answers]

    async def payloads(self, collection: str, point_ids: list[int]) -> dict[int, dict[str, Any]]:
        async with self._calling(collection):
            records = await self._client.retrieve(collection, point_ids)
        return {int(record.id): record.payload or {} for record in records}

    async def amend(self, collection: str, point_id: int, fields: dict[str, Any], when: Clause) -> None:
        selected = translate(Clause(must=[HasId([point_id]), when]))
        async with self._calling(collection):
            result = await self._client.set_payload(
                collection, fields, selected, wait=True, ordering=models.WriteOrdering.MEDIUM
            )
        self._require_applied(result)

    async def scope_keys(self, collection: str, clause: Clause, limit: int) -> list[str]:
        async with self._calling(collection):
            answer = await self._client.facet(collection, "scope", translate(clause), limit)
        return [str(hit.value) for hit in answer.hits if hit.count]

    async def _describe(self, name: str) -> models.CollectionInfo:
        info = await self._client.get_collection(name)
        self._last_seen = info.config
        return info

    async def _create(self, collection: str, layout: Layout) -> None:
        await self.layout(collection.removesuffix(f"-g{layout.generation}"))
        config = collection_config(layout, self._spread, self._last_seen, await count_nodes(self._client))
        try:
            await self._client.create_collection(collection, **config)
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
                raise Misconfigured(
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
            full = _FULL_MARKER in dict(tuple(error.trailing_metadata() or ()))
            raise self._failure(507 if full else _HTTP_STATUSES.get(error.code(), 500), collection) from None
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
        if trial := self._trial:
            await self._try_grpc(trial)
        self._version_checked = True

    async def _try_grpc(self, trial: AsyncQdrantClient) -> None:
        wanted = await _marks_of(self._client)
        with suppress(grpc.aio.AioRpcError, TimeoutError):
            async with asyncio.timeout(_TRIAL_SECONDS):
                if await _marks_of(trial) == wanted:
                    self._client, self._over_grpc = trial, True
        self._trial = None

    def _require_applied(self, result: models.UpdateResult) -> None:
        if result.status != models.UpdateStatus.COMPLETED:
            raise Unavailable(f"{self._where} has not yet applied a write")

    def _not_qdrant(self) -> Misconfigured:
        return Misconfigured(f"{self._where} does not answer as Qdrant does: check the URL")

    def _failure(self, status: int, collection: str) -> AfterwordError:
        if status in (401, 403):
            return Misconfigured(f"{self._where} refused the API key (HTTP {status})")
        if status == 507:
            return Full(
                f"{self._where} has reached its quota of disk or memory; add room, or raise the quota"
            )
        if status in (408, 429) or status >= 500:
            return _Busy(f"{self._where} is busy or down (HTTP {status})")
        if not self._version_checked:
            return self._not_qdrant()
        if status == 404:
            return Gone.collection(collection)
        return Misconfigured(f"{self._where} refused a request on {collection} (HTTP {status})")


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
