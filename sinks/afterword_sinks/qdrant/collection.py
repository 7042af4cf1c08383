"""One collection of a backend, read and written in entries."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
import structlog

from afterword.errors import Misconfigured, Rejected
from afterword.ports import Embedder
from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_sinks.embedders.embedders import quicker
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.backend import Backend, Hit, Layout, Point, Probe, Scan
from afterword_sinks.qdrant.filters import SERVED, Below, Clause, HasId, OneOf, Where, any_of
from afterword_sinks.qdrant.position import Position
from afterword_sinks.qdrant.rows import Page, Row, Wanted

logger = structlog.get_logger()

_NEUTRAL_TEXT = "A note."
_SCAN_POINTS = 1024
_Key = TypeVar("_Key")
_trials = itertools.count(1)

Sift = Callable[[list[Entry]], Awaitable[list[Entry]]]
"""Gives what a reader may see of some entries, in their order."""


class Collection:
    def __init__(self, backend: Backend, prefix: str, layout: Layout, embedder: Embedder) -> None:
        self._backend, self._alias = backend, prefix
        self._name = points.collection_name(prefix, layout.generation)
        self._layout = layout
        self._embedder = embedder
        self._sifts: Sequence[Sift] = ()
        points.check_layout(self._name, layout, format=points.FORMAT)

    def through(self, sifts: Sequence[Sift]) -> "Collection":
        """The same collection, whose every entry passes these when it is read."""
        if not sifts:
            return self
        sifted = copy.copy(self)
        sifted._sifts = sifts
        return sifted

    @property
    def generation(self) -> int:
        return self._layout.generation

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def embedder(self) -> Embedder:
        return self._embedder

    async def ensure(self) -> None:
        """Make it again if it was deleted. Raises `Misconfigured` if another kind has taken its name."""
        found = await self._backend.create(self._name, self._layout)
        points.check_layout(self._name, found, **msgspec.structs.asdict(self._layout))

    async def page(self, where: Where, limit: int, start: str | None) -> tuple[list[Entry], str | None]:
        """A sift can leave a page short, though more follow."""
        found, following = await self._backend.scan(self._name, Scan([where], limit, start))
        return await self._sifted(point.payload for point in found), following

    async def _sifted(self, payloads: Iterable[dict[str, Any]]) -> list[Entry]:
        entries = list(map(points.to_entry, payloads))
        for sift in self._sifts:
            entries = await sift(entries)
        return entries

    async def rows(self, scope: Scope) -> list[Row]:
        """All of the scope's memories. No sift sees them."""
        return (await self._rows(self._name, Wanted(scope))).rows

    async def changes(self, scope: Scope, partition: int, since: int) -> tuple[Position, list[Row]]:
        """A partition's position and the scope's points with a later version, from the collection that is live now."""
        found = await self._rows(self._alias, Wanted(scope, since, partition))
        return points.to_position(found.position), found.rows

    async def _rows(self, name: str, wanted: Wanted) -> Page:
        whole = page = await self._backend.rows(name, wanted, _SCAN_POINTS, None)
        while page.following:
            page = await self._backend.rows(name, wanted, _SCAN_POINTS, page.following)
            whole.rows += page.rows
        return whole

    async def read(self, where: Where) -> list[Entry]:
        entries, start = await self.page(where, _SCAN_POINTS, None)
        while start:
            more, start = await self.page(where, _SCAN_POINTS, start)
            entries += more
        return entries

    async def nearest(self, where: Where, vectors: list[list[float]], limit: int) -> list[list[Hit]]:
        """The hits of several vectors overlap, so only those of a lone one come with their payloads."""
        probes = [Probe(where, limit, each, with_payload=len(vectors) == 1) for each in vectors]
        return await self._backend.nearest(self._name, probes)

    async def entries_of(self, where: Where, hits: Sequence[Hit]) -> list[Entry]:
        """Those that still match `where`. One may have changed since it was found."""
        if unread := list({hit.id for hit in hits if not hit.payload}):
            return await self.read(where.also(HasId(unread)))
        return await self._sifted(hit.payload for hit in hits if hit.payload)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """The vectors of memories' texts."""
        return await self._embed(self._embedder, [self._layout.passage_prefix + text for text in texts])

    async def embed_queries(self, queries: Sequence[str]) -> list[list[float]]:
        texts = [self._layout.query_prefix + query for query in queries]
        return await self._embed(quicker(self._embedder), texts)

    async def _embed(self, embedder: Embedder, texts: Sequence[str]) -> list[list[float]]:
        """Refuses vectors that cannot be compared with the stored ones."""
        points.check_layout(self._name, self._layout, embedder=self._embedder.name, bm25=points.BM25_SETTINGS)
        if not texts:
            return []
        vectors = await embedder.embed(texts)
        for size in set(map(len, vectors)):
            points.check_layout(self._name, self._layout, size=size)
        # The embedded engine would store a NaN.
        if not math.isfinite(sum(map(sum, vectors))):
            raise Misconfigured(f"the embedder {self._embedder.name} gave a vector that is not finite")
        return vectors

    async def try_embedding(self, texts: Sequence[str]) -> None:
        """Raises `Rejected` for a text that `write` could not embed. Only a plug-in refuses texts."""
        if texts and self._layout.embedder.startswith("plugin:"):
            await self.embed(texts)

    async def vectors(self, entries: Sequence[Entry]) -> tuple[dict[str, list[float]], list[str]]:
        """By id, the dense vectors that `write` would store for those that are served. And which it has already."""
        stored = await self._stored(entries)
        served = [each for each in entries if each.status in SERVED]
        return await self._vectors(served, stored), list(map(str, stored))

    async def write(self, entries: Sequence[Entry]) -> None:
        """Write entries that have distinct ids, in one request."""
        stored = await self._stored(entries)
        # An equal version is sent again, since a write that failed may have reached only the replica just read.
        newer = [e for e in entries if e.id not in stored or stored[e.id].payload["version"] <= e.version]
        if newer:
            vectors = await self._vectors(newer, stored)
            batch = [points.to_point(entry, vectors.get(entry.id)) for entry in newer]
            # A deposed owner may have written since the read above, so the engine checks the versions again.
            await self._backend.upsert(self._name, batch, _older_than(newer))

    async def holds(self, entries: Sequence[Entry]) -> bool:
        stored = await self._stored(entries, whole=False)
        return all(e.id in stored and stored[e.id].payload["version"] >= e.version for e in entries)

    async def delete(self, scope: Scope, ids: list[str]) -> None:
        await self._backend.delete(self._name, any_of([Where(scope, [HasId(ids)])]))

    async def flush(self) -> None:
        await self._backend.flush(self._name)

    async def position(self, partition: int) -> Position:
        return (await self.positions_of([partition]))[partition]

    async def positions_of(self, partitions: Sequence[int]) -> dict[int, Position]:
        found = await self._backend.payloads(self._name, list(partitions))
        return {partition: points.to_position(found.get(partition, {})) for partition in partitions}

    async def claim(self, partition: int, stamp: str) -> None:
        never = Clause(must=[Below("version", 0)])  # So the point is made only if it is missing.
        await self._backend.upsert(self._name, [points.position_point(partition)], never)
        await self._backend.amend(self._name, partition, {"keys": [stamp]}, Clause(must=[HasId([partition])]))

    async def advance(self, partition: int, stamp: str, to: Position) -> None:
        unchanged = Clause(must=[OneOf("keys", [stamp])])
        await self._backend.amend(self._name, partition, points.position_fields(to), unchanged)

    async def scopes(self, clause: Clause) -> list[Scope]:
        # A facet has no pages, so ask for more until the answer is not full.
        limit = _SCAN_POINTS
        while len(keys := await self._backend.scope_keys(self._name, clause, limit)) >= limit:
            limit *= 16
        return sorted(Scope(*msgspec.json.decode(key)) for key in keys)

    async def _stored(self, entries: Sequence[Entry], whole: bool = True) -> dict[str | int, Point]:
        """Their versions, and if `whole` also their texts and vectors."""
        if not entries:
            return {}
        ids = _ids_by((entry.scope, entry) for entry in entries)
        wheres = [Where(scope, [HasId(each)]) for scope, each in ids.items()]
        scan = Scan(
            wheres, len(entries), fields=["version", "text"] if whole else ["version"], with_dense=whole
        )
        found, _ = await self._backend.scan(self._name, scan)
        return {point.id: point for point in found}

    async def _vectors(
        self, entries: Sequence[Entry], stored: dict[str | int, Point]
    ) -> dict[str, list[float]]:
        """Recaps are most of the text, and are never merged by their cosines, so the quicker embedder serves them."""
        vectors: dict[str, list[float]] = {}
        unknown: dict[Embedder, dict[str, str]] = defaultdict(dict)
        for entry in entries:
            if entry.status == "removed":
                continue
            old = stored.get(entry.id)
            if old and old.dense and old.payload["text"] == entry.text:
                vectors[entry.id] = old.dense
            else:
                embedder = quicker(self._embedder) if entry.recap else self._embedder
                unknown[embedder][entry.id] = self._layout.passage_prefix + entry.text
        for embedder, texts in unknown.items():
            vectors.update(
                zip(texts, await self._embed_to_store(embedder, list(texts.values())), strict=True)
            )
        return vectors

    async def _embed_to_store(self, embedder: Embedder, texts: Sequence[str]) -> list[list[float]]:
        """A memory is in the log before it gets here, so a text that the embedder refuses may not stop the write.

        It gets the vector of a neutral text, and is still listed and found by its words.
        """
        try:
            return await self._embed(embedder, texts)
        except Rejected as error:
            if len(texts) > 1:
                return [vector for text in texts for vector in await self._embed_to_store(embedder, [text])]
            vector = await self._neutral_vector()
            logger.error("a memory is stored without its own vector", cause=str(error))
            return [vector]

    async def _neutral_vector(self) -> list[float]:
        try:
            # The second text is new each time, since a cached vector would not show that the embedder works.
            return (await self.embed([_NEUTRAL_TEXT, f"Note {next(_trials)}."]))[0]
        except Rejected as error:
            raise Misconfigured(f"the embedder fails on every text, even a harmless one: {error}") from None


def _older_than(entries: Sequence[Entry]) -> Clause:
    """Matches the points that these entries may overwrite: their own, at a lower version."""
    ids = _ids_by(((entry.scope, entry.version), entry) for entry in entries)
    return any_of(
        [Where(scope, [HasId(each), Below("version", version)]) for (scope, version), each in ids.items()]
    )


def _ids_by(pairs: Iterable[tuple[_Key, Entry]]) -> dict[_Key, list[str]]:
    ids = defaultdict(list)
    for key, entry in pairs:
        ids[key].append(entry.id)
    return ids
