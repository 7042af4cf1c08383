"""`Backend`'s calls on Qdrant's in-process engine. They block, and only one thread may make them.

`manifest.json` names every shard that counts. A shard is complete and flushed before the
manifest names it, and one that the manifest does not name is deleted. So a crash at any
point of a create, drop or scrub leaves the state before it or the state after it.

A collection whose shard or manifest is damaged is dropped when the store is opened. The
consolidator then fills it again from the `memories` topic.
"""

import math
import os
import shutil
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import qdrant_edge as edge
import structlog
from msgspec import Struct
from msgspec.structs import replace

from afterword_sinks.qdrant.backend import (
    INTEGER_INDEXES,
    KEYWORD_INDEXES,
    Gone,
    Hit,
    Layout,
    Point,
    Probe,
    Scan,
)
from afterword_sinks.qdrant.embedded import shard_check
from afterword_sinks.qdrant.embedded.disk import MIB, bytes_on_disk, require_room
from afterword_sinks.qdrant.filters import Clause, Dialect, HasId, any_of
from afterword_sinks.qdrant.rows import DENSE, SPARSE, UNREAD, Page, Wanted, parts

logger = structlog.get_logger()

_EMPTY_SHARD_BYTES = 32 * MIB
_POINT_BYTES = 2**15
"""Enough for two copies of a vector of 4,096 dimensions."""
_SPARE_BYTES = MIB
"""Kept free for what the engine writes when it opens, flushes or closes a shard."""
_POINTS_PER_STEP = 128
"""Of a scrub. A read waits a few milliseconds for a step, and each step waits behind the reads of a busy process."""
_SCOPES_NOTED = 10_000
_UNINDEXED = "kind", "facets", "valid_from_us", "valid_to_us"
"""They only narrow a listing of one scope. An index takes 2 MB when it is empty, and a part of every write."""

Aside = Callable[[], object]

_translate = Dialect(edge, edge.RangeFloat, lambda ids: edge.HasIdCondition(set(ids))).translate


class Brief(partial[object]):
    """A step's work that belongs on the event loop. The engine's bindings give up the interpreter's lock for each
    point that they make, and another thread would wait for a busy loop every time."""


class _Stored(Struct, frozen=True):
    layout: Layout
    shard: str


class _Manifest(Struct, frozen=True):
    identity: str
    collections: dict[str, _Stored] = {}
    aliases: dict[str, str] = {}


class EdgeEngine:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "manifest.json"
        self._shards = folder / "shards"
        self._loaded: dict[str, edge.EdgeShard] = {}
        self._spared: set[str] = set()
        self._rewritten: set[str | int] | None = None
        """During a scrub: the two shards of its copy, and the points that were written since that began."""
        self._highest: dict[tuple[str, str], int] = {}
        """By collection and scope, a version that no point exceeds. Most reads then need no filter run."""
        self._shards.mkdir(exist_ok=True)
        if manifest := _read_manifest(self._path):
            self._manifest = manifest
        else:
            self._save(_Manifest(uuid4().hex))
        self._sweep()  # First, since a copy that was cut short may be what fills the disk.
        require_room(self._shards, _SPARE_BYTES, "open the store")
        for collection, stored in self._manifest.collections.items():
            if not shard_check.is_sound(self._shards / stored.shard):
                logger.warning("a damaged collection is dropped, to be rebuilt", collection=collection)
                self.drop(collection)

    def close(self) -> None:
        while self._loaded:
            name, shard = self._loaded.popitem()
            shard.close()
            shard_check.note_closed(self._shards / name)

    def identity(self) -> str:
        return self._manifest.identity

    def create(self, collection: str, layout: Layout) -> Layout:
        if collection not in self._manifest.collections:
            require_room(self._shards, _EMPTY_SHARD_BYTES, "create a collection")
            self._adopt(collection, self._new_shard(layout))
        return self._manifest.collections[collection].layout

    def layout(self, name: str) -> Layout | None:
        stored = self._manifest.collections.get(self._manifest.aliases.get(name, name))
        return stored.layout if stored else None

    def alias(self, name: str, collection: str) -> None:
        self._save(replace(self._manifest, aliases=self._manifest.aliases | {name: collection}))

    def drop(self, collection: str) -> None:
        collections = {name: each for name, each in self._manifest.collections.items() if name != collection}
        aliases = {name: each for name, each in self._manifest.aliases.items() if each != collection}
        self._save(replace(self._manifest, collections=collections, aliases=aliases))
        self._sweep()

    def scrub_steps(self) -> Generator[Aside]:
        """Overwritten bytes stay in a shard's log and pages, so copy what is live to a new one.

        Other calls may be made between the steps. The work that a step yields must be done before the next, and
        may be done on another thread, unless it is `Brief`, since it touches no shard that is in use.
        """
        for collection, stored in self._manifest.collections.items():
            if self._manifest.collections.get(collection) == stored:
                size = bytes_on_disk(self._shards / stored.shard)
                require_room(self._shards, max(_EMPTY_SHARD_BYTES, size + size // 4), "copy the store")
                self._rewritten, fresh = set(), _Stored(stored.layout, uuid4().hex)
                self._spared = {stored.shard, fresh.shard}
                try:
                    yield from self._copy(collection, stored, fresh)
                finally:
                    self._rewritten, self._spared = None, set()
                    self._sweep()

    def _copy(self, collection: str, stored: _Stored, fresh: _Stored) -> Generator[Aside]:
        yield partial(self._create_shard, fresh)
        target, start = self._loaded[fresh.shard], None
        while self._manifest.collections.get(collection) == stored:
            records, start = self._shard(collection).scroll(_whole(_POINTS_PER_STEP, start=start))
            updates: list[edge.UpdateOperation] = []
            yield Brief(self._prepare, records, updates.append)
            yield partial(target.update, *updates)
            if start is None:
                yield target.flush
                break
        if self._manifest.collections.get(collection) == stored:
            if ids := list(self._rewritten or ()):
                records, _ = self._shard(collection).scroll(_whole(len(ids), Clause(must=[HasId(ids)])))
                self._prepare(records, target.update)
            self._adopt(collection, fresh)
            yield partial(self._discard, stored.shard)

    def upsert(self, collection: str, points: list[Point], replacing: Clause) -> None:
        """Evaluates `replacing` here, and sends the shard a plain upsert. One thread makes that safe.

        A conditional upsert would be evaluated again when the shard recovers from a kill. Against
        half-flushed indexes it could be skipped, which would leave the old payload for good.
        """
        shard = self._shard(collection)
        for point in points:
            self._highest.pop((collection, point.payload.get("scope", "")), None)
        kept = Clause(must=[HasId([point.id for point in points])], must_not=[replacing])
        request = edge.ScrollRequest(limit=len(points), filter=_translate(kept), with_payload=False)
        kept_ids = {str(record.id) for record in shard.scroll(request)[0]}
        shard.update(
            self._upsert([(p.id, _vectors(p), p.payload) for p in points if str(p.id) not in kept_ids])
        )
        if self._rewritten is not None:
            self._rewritten.update(point.id for point in points)

    def flush(self, collection: str) -> None:
        shard = self._shard(collection)
        shard.flush()
        folder = self._shards / self._manifest.collections[collection].shard
        shard_check.note_flushed(folder, shard.info().points_count)

    def scan(self, collection: str, scan: Scan) -> tuple[list[Point], str | None]:
        request = edge.ScrollRequest(
            offset=scan.start,
            limit=scan.limit,
            filter=_translate(any_of(scan.wheres)),
            with_payload=scan.fields or True,
            with_vector=[DENSE] if scan.with_dense else False,
        )
        records, following = self._shard(collection).scroll(request)
        return [_point(record) for record in records], str(following) if following else None

    def rows(self, name: str, wanted: Wanted, limit: int, start: str | None) -> Page:
        collection = self._manifest.aliases.get(name, name)
        shard, whose = self._shard(collection), (collection, wanted.scope.name.decode())
        if wanted.since is not None and self._highest.get(whose, math.inf) <= wanted.since:
            return Page([], None, self.payloads(collection, [wanted.partition]).get(wanted.partition, {}))
        fields = edge.PayloadSelector.Exclude(UNREAD)
        request = edge.ScrollRequest(
            offset=start, limit=limit, filter=_translate(wanted.clause), with_payload=fields, with_vector=True
        )
        records, following = shard.scroll(request)
        page = Page.of(map(parts, records), following)
        if wanted.since is not None and not (start or following):
            self._highest[whose] = max([wanted.since, *(each.fields.version for each in page.rows)])
            if len(self._highest) > _SCOPES_NOTED:
                del self._highest[next(iter(self._highest))]
        return page

    def nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]:
        shard = self._shard(collection)
        return [list(map(_hit, shard.query(_query(probe)))) for probe in probes]

    def payloads(self, collection: str, point_ids: list[int]) -> dict[int, dict[str, Any]]:
        records = self._shard(collection).retrieve([*point_ids], with_payload=True, with_vector=False)
        return {int(record.id): record.payload or {} for record in records}

    def amend(self, collection: str, point_id: int, fields: dict[str, Any], when: Clause) -> None:
        if payload := self.payloads(collection, [point_id]).get(point_id):
            self.upsert(collection, [Point(point_id, payload | fields)], when)

    def scope_keys(self, collection: str, clause: Clause, limit: int) -> list[str]:
        request = edge.FacetRequest("scope", limit=limit, filter=_translate(clause))
        return [str(hit.value) for hit in self._shard(collection).facet(request).hits if hit.count]

    def _shard(self, collection: str) -> edge.EdgeShard:
        if not (stored := self._manifest.collections.get(collection)):
            raise Gone.collection(collection)
        if stored.shard not in self._loaded:
            shard_check.note_opened(self._shards / stored.shard)
            self._loaded[stored.shard] = edge.EdgeShard.load(str(self._shards / stored.shard), _config())
        return self._loaded[stored.shard]

    def _prepare(self, records: list[edge.Record], take: Callable[[edge.UpdateOperation], object]) -> None:
        take(self._upsert([(record.id, record.vector or {}, record.payload) for record in records]))

    def _upsert(self, points: list[tuple[Any, Any, Any]]) -> edge.UpdateOperation:
        """Each point is an id, its vectors and its payload."""
        payload_bytes = len(msgspec.json.encode([payload for *_, payload in points]))
        # Room for the write-ahead log, the storage and the indexes.
        needed = _SPARE_BYTES + 3 * payload_bytes + len(points) * _POINT_BYTES
        require_room(self._shards, needed, "write to the store")
        return edge.UpdateOperation.upsert_points([edge.Point(*point) for point in points])

    def _new_shard(self, layout: Layout) -> _Stored:
        self._create_shard(stored := _Stored(layout, uuid4().hex))
        return stored

    def _create_shard(self, stored: _Stored) -> None:
        name, layout = stored.shard, stored.layout
        (self._shards / name).mkdir()
        # A byte for each dimension moves a cosine by about 0.001 at most, and a copy of a copy no further.
        compact = edge.VectorStorageDatatype.Turbo8
        config = _config({DENSE: edge.EdgeVectorParams(layout.size, edge.Distance.Cosine, datatype=compact)})
        shard = self._loaded[name] = edge.EdgeShard.create(str(self._shards / name), config)
        for field in (*KEYWORD_INDEXES, *INTEGER_INDEXES):
            kind = (
                edge.IntegerIndexParams(lookup=False)
                if field in INTEGER_INDEXES
                else edge.PayloadSchemaType.Keyword
            )
            if field not in _UNINDEXED:
                shard.update(edge.UpdateOperation.create_field_index(field, kind))

    def _adopt(self, collection: str, stored: _Stored) -> None:
        self._loaded[stored.shard].flush()
        _sync(self._shards)
        self._save(replace(self._manifest, collections=self._manifest.collections | {collection: stored}))

    def _save(self, manifest: _Manifest) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        _sync(draft)
        draft.replace(self._path)
        self._manifest, self._highest = manifest, {}
        _sync(self._path.parent)

    def _sweep(self) -> None:
        named = {stored.shard for stored in self._manifest.collections.values()} | self._spared
        for path in self._shards.iterdir():
            if path.is_dir() and path.name not in named:
                self._discard(path.name)

    def _discard(self, name: str) -> None:
        if name in self._loaded:
            self._loaded.pop(name).close()
        shutil.rmtree(self._shards / name)


def _config(vectors: dict[str, edge.EdgeVectorParams] | None = None) -> edge.EdgeConfig:
    """With no `vectors` a shard keeps its own. It has one segment, so further search threads would only spin."""
    sparse = {SPARSE: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)}
    return edge.EdgeConfig(vectors, sparse, max_search_threads=1)


def _whole(limit: int, among: Clause | None = None, start: Any = None) -> edge.ScrollRequest:
    where = _translate(among) if among else None
    return edge.ScrollRequest(offset=start, limit=limit, filter=where, with_payload=True, with_vector=True)


def _read_manifest(path: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except FileNotFoundError:
        return None
    except ValueError:
        logger.warning("the manifest is damaged, so the store is rebuilt", path=str(path))
        return None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _vectors(point: Point) -> dict[str, Any]:
    return {DENSE: point.dense, SPARSE: edge.SparseVector(*point.sparse)} if point.sparse else {}


def _point(record: edge.Record) -> Point:
    vectors: Any = record.vector or {}
    payload = record.payload or {}
    return Point(payload.get("id") or str(record.id), payload, vectors.get(DENSE))  # `record.id` is slow.


def _hit(found: edge.ScoredPoint) -> Hit:
    payload = found.payload
    return Hit(payload["id"] if payload else str(found.id), found.score, payload)


def _query(probe: Probe) -> edge.QueryRequest:
    query, scoped = edge.Query.Nearest(probe.dense, DENSE), _translate(probe.where.clause)
    return edge.QueryRequest(probe.limit, query=query, filter=scoped, with_payload=probe.with_payload)
