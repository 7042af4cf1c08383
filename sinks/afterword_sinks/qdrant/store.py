"""The scoped store: `ports.Store`, listing and search, the same on every backend."""

import asyncio
import copy
from collections import abc
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from afterword.errors import Misconfigured, Rejected, Unavailable
from afterword.memory import Status
from afterword.records import Kind, Scope, Tags
from afterword_core.entries import Entry
from afterword_core.ports import Neighbour
from afterword_core.views.sessions import Occasion
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.backend import Gone, Hit
from afterword_sinks.qdrant.collection import Collection, Sift
from afterword_sinks.qdrant.filters import (
    SERVED,
    Below,
    Clause,
    Condition,
    HasId,
    OneOf,
    Where,
    recallable,
    visible,
)
from afterword_sinks.qdrant.position import Position
from afterword_sinks.qdrant.shelves import Guard, Shelves
from afterword_sinks.search import ranking
from afterword_sinks.search.query import Search, search
from afterword_sinks.search.shelf import Shelf
from afterword_sinks.search.working_set import WorkingSet

PAGE_ENTRIES = 100
_WRITE_ENTRIES = 128

_T = TypeVar("_T")

FindLive = Callable[[], Awaitable[Collection | None]]


class ScopedStore:
    """A writer's `source` is its own collection. A reader's is a function that finds the live one."""

    def __init__(self, source: Collection | FindLive, weights: ranking.Weights) -> None:
        self._source = source
        self._weights = weights
        self._guard: Guard | None = None
        self._shelves: Shelves | None = None
        self._owners: Sequence[Scope] = ()
        self._attributes: abc.Collection[str] | None = None
        self._namespaces: Sequence[str] = ()
        self._tags: Tags = ()
        self._sifts: tuple[Sift, ...] = ()
        self._occasions: tuple[Occasion, ...] = ()

    def selecting(self, namespaces: Sequence[str] = (), tags: Tags = ()) -> "ScopedStore":
        """For one request. Its reads take in these namespaces of the same user, and only what has all the tags."""
        chosen = copy.copy(self)
        chosen._namespaces, chosen._tags = namespaces, tags
        return chosen

    def along(self, owners: Sequence[Scope]) -> "ScopedStore":
        """For one request. Its reads take in these owners too, each in the namespaces that it reads of the user."""
        widened = copy.copy(self)
        widened._owners = owners
        return widened

    def about(self, attributes: abc.Collection[str]) -> "ScopedStore":
        """For one request. Its reads have only the memories with one of these attributes, if any are given."""
        if not attributes:
            return self

        async def sift(entries: list[Entry]) -> list[Entry]:
            return [each for each in entries if each.attribute in attributes]

        narrowed = self.sifted_by(sift)
        narrowed._attributes = attributes
        return narrowed

    def guarded_by(self, guard: Guard, shelves: Shelves | None = None) -> "ScopedStore":
        """With `shelves`, it keeps there what its searches have read."""
        guarded = copy.copy(self)
        guarded._guard, guarded._shelves = guard, shelves
        return guarded

    def weighing(self, weights: ranking.Weights) -> "ScopedStore":
        weighed = copy.copy(self)
        weighed._weights = weights
        return weighed

    def sifted_by(self, sift: Sift) -> "ScopedStore":
        """Every entry that any of its reads gives has passed `sift`."""
        sifted = copy.copy(self)
        sifted._sifts = (*self._sifts, sift)
        return sifted

    def said_on(self, occasion: Occasion) -> "ScopedStore":
        """For one request. Its pages and searches have only the memories that were said then and there."""
        narrowed = copy.copy(self)
        narrowed._occasions = tuple({*self._occasions, occasion} - {Occasion()})
        return narrowed

    async def get(self, scope: Scope, ids: abc.Collection[str]) -> list[Entry]:
        wanted = [each for each in ids if points.is_memory_id(each)]
        return await self._of_all(scope, HasId(wanted)) if wanted else []

    async def find(self, scope: Scope, keys: abc.Collection[str]) -> list[Entry]:
        return await self._of_all(scope, OneOf("keys", list(keys))) if keys else []

    async def find_first(self, scope: Scope, keys: abc.Collection[str], limit: int) -> list[Entry]:
        """So many of the entries that have one of the keys, in order of id."""
        where = self._where(scope, OneOf("keys", list(keys)))
        page = await self._read(scope, lambda collection: collection.page(where, limit, None))
        return page[0] if page else []

    async def entries(self, scope: Scope) -> list[Entry]:
        return await self._of_all(scope)

    async def page(
        self,
        scope: Scope,
        *,
        now_us: int,
        statuses: abc.Collection[Status],
        kinds: abc.Collection[Kind] | None = None,
        as_of_us: int | None = None,
        cursor: str | None = None,
        limit: int = PAGE_ENTRIES,
    ) -> tuple[list[Entry], str | None]:
        """Memories in order of id, and the cursor of the next page. Raises `Rejected` for a bad cursor.

        With `as_of_us`, only those valid then, and "current" takes in those superseded since.
        """
        if limit < 1:
            raise ValueError("a page holds at least one memory")
        if cursor is not None and not points.is_memory_id(cursor):
            raise Rejected("bad_cursor", "the cursor does not come from an earlier page")
        shown = visible(statuses, now_us, kinds, as_of_us)
        entries: list[Entry] = []
        starts: list[str | None] = []
        for owner in self._owners_with(scope):
            where = self._where(owner, *shown, *await self._said(owner))
            page = await self._read(owner, partial(_full_page, where=where, limit=limit, start=cursor))
            found, start = page or ([], None)
            entries, starts = [*entries, *found], [*starts, start]
        entries.sort(key=lambda each: each.id)
        return entries[:limit], min(
            filter(None, [*starts, *(each.id for each in entries[limit:])]), default=None
        )

    async def search(
        self,
        scope: Scope,
        query: str,
        *,
        now_us: int,
        limit: int,
        kinds: abc.Collection[Kind] | None = None,
        as_of_us: int | None = None,
        relevant_only: bool = True,
        past: bool = False,
    ) -> list[tuple[Entry, float]]:
        """Current and disputed memories, or those valid at `as_of_us`, best first with their scores.

        Without `relevant_only`, the best are given however little they have to do with the query. With
        `past` and no `as_of_us`, superseded and expired memories are among them if they answer it.
        """
        past = past and as_of_us is None
        if limit < 1 or not query.strip() or (known := await self.working_set(scope)) is None:
            return []
        shown = recallable(kinds) if past else visible(SERVED, now_us, kinds, as_of_us)
        at_us = now_us if as_of_us is None else as_of_us
        return (await search(known, Search(shown, query, at_us, limit, relevant_only, past))).ranked

    async def working_set(self, scope: Scope) -> WorkingSet | None:
        """All that this request may read, as it is now. None while no generation is live."""
        wheres = [self._where(owner, *await self._said(owner)) for owner in self._owners_with(scope)]
        if self._attributes is not None:
            wheres = [where.also(OneOf("attribute", list(self._attributes))) for where in wheres]
        return await self._working_set(wheres)

    async def _working_set(self, wheres: Sequence[Where]) -> WorkingSet | None:
        parts = [(each, where.conditions) for where in wheres for each in where.scopes]
        for _ in range(2):  # Again if a promotion came between two of the reads.
            reads = [self._shelf(each) for each, _ in parts]
            found = await asyncio.gather(*reads) if reads[1:] else [await reads[0]]
            if not all(found):
                return None
            collections, shelves = zip(*filter(None, found), strict=True)
            if len({each.layout for each in collections}) == 1:
                narrowed = list(zip(shelves, (conditions for _, conditions in parts), strict=True))
                return WorkingSet(collections[0], self._weights, narrowed, self._sifts)
        raise Unavailable("the live generation is changing")

    async def similar(
        self, scope: Scope, drafts: Sequence[Entry], limit: int, among: Sequence[Entry] = ()
    ) -> list[list[Neighbour]]:
        unwritten = list({entry.id: entry for entry in among if entry.scope == scope}.values())
        found = None
        if drafts and limit > 0:
            found = await self._read(
                scope, lambda collection: _similar(collection, scope, drafts, limit, unwritten)
            )
        return found or [[] for _ in drafts]

    async def try_embedding(self, texts: Sequence[str]) -> None:
        await self._own().try_embedding(texts)

    async def write(self, entries: Sequence[Entry]) -> None:
        newest: dict[str, Entry] = {}
        for entry in entries:
            if not points.is_memory_id(entry.id):
                raise ValueError("the id of an entry must be a UUID")
            if entry.id not in newest or newest[entry.id].version < entry.version:
                newest[entry.id] = entry
        remaining = iter(newest.values())
        while batch := list(islice(remaining, _WRITE_ENTRIES)):
            await self._own().write(batch)

    async def holds(self, entries: Sequence[Entry]) -> bool:
        return await self._own().holds(entries)

    async def marked(self, partition: int) -> int:
        return (await self.position(partition)).applied

    async def position(self, partition: int) -> Position:
        return await self._read(None, lambda collection: collection.position(partition)) or Position()

    async def positions_of(self, partitions: Sequence[int]) -> dict[int, Position]:
        return await self._own().positions_of(partitions)

    async def ensure(self) -> None:
        await self._own().ensure()

    async def claim(self, partition: int, stamp: str) -> None:
        await self._own().claim(partition, stamp)

    async def advance(self, partition: int, stamp: str, to: Position) -> None:
        await self._own().advance(partition, stamp, to)

    async def delete(self, scope: Scope, ids: Sequence[str]) -> None:
        await self._own().delete(scope, list(ids))

    async def flush(self) -> None:
        await self._own().flush()

    async def check(self) -> None:
        """Raises what a read of any scope would, without reading one."""
        await self._read(None, lambda _: asyncio.sleep(0))

    async def scopes(
        self,
        tenant_id: str | None = None,
        expired_before_us: int | None = None,
        user_id: str | None = None,
        keys: abc.Collection[str] = (),
    ) -> list[Scope]:
        owners = {"tenant_id": tenant_id, "user_id": user_id}
        clause = Clause(must=[OneOf(field, [id]) for field, id in owners.items() if id is not None])
        if keys:
            clause = Clause(must=[*clause.must, OneOf("keys", list(keys))])
        if expired_before_us is not None:
            expired = Below("expires_us", expired_before_us)
            clause = Clause(must=[*clause.must, expired], must_not=[OneOf("status", ["removed"])])
        user = Scope(tenant_id, user_id) if tenant_id and user_id else None
        return await self._read(user, lambda collection: collection.scopes(clause)) or []

    async def occupied(self, tenant_id: str) -> list[Scope]:
        """The tenant's scopes that have memories, in any status."""
        clause = Clause(must=[OneOf("tenant_id", [tenant_id])], must_not=[OneOf("status", ["removed"])])
        return await self._read(None, lambda collection: collection.scopes(clause)) or []

    async def namespaces(self, user: Scope) -> list[str]:
        """Those in which the user has memories, in any status."""
        owners = OneOf("tenant_id", [user.tenant_id]), OneOf("user_id", [user.user_id])
        clause = Clause(must=owners, must_not=[OneOf("status", ["removed"])])
        found = await self._read(user, lambda collection: collection.scopes(clause))
        return [scope.namespace for scope in found or ()]

    def _where(self, scope: Scope, *conditions: Condition) -> Where:
        tagged = [OneOf("facets", [points.tag_facet(scope, *tag)]) for tag in self._tags]
        beside = [each for each in self._namespaces if each != scope.namespace]
        return Where(scope, [*conditions, *tagged], beside)

    def _owners_with(self, scope: Scope) -> list[Scope]:
        return list(
            dict.fromkeys([scope, *(replace(each, namespace=scope.namespace) for each in self._owners)])
        )

    async def _said(self, scope: Scope) -> list[Condition]:
        """No index holds a memory's sources, so an occasion goes through all of the scope's."""
        if not self._occasions:
            return []
        whole = self._where(scope).whole
        known = await self._working_set([whole])
        entries = await known.first(known.meeting()) if known else []
        # The repeats that a memory does not cite are in tombstones that point to it.
        entries += await self._all(whole.also(OneOf("status", ["removed"])))
        return [
            HasId(list({e.moved_to or e.id for e in entries if each.gave(e)})) for each in self._occasions
        ]

    async def _shelf(self, scope: Scope) -> tuple[Collection, Shelf] | None:
        shelves = self._shelves
        if shelves and self._guard and (kept := await shelves.refreshed(scope, self._guard)):
            return kept

        async def read(collection: Collection) -> tuple[Collection, Shelf]:
            return collection, Shelf(scope, await collection.rows(scope))

        found, before = await self._guarded(scope, read)
        if found and shelves:
            shelves.keep(scope, *found, before)
        return found

    def _own(self) -> Collection:
        if not isinstance(self._source, Collection):
            raise Misconfigured("a store that follows the live generation only reads")
        return self._source

    async def _read(self, scope: Scope | None, action: Callable[[Collection], Awaitable[_T]]) -> _T | None:
        return (await self._guarded(scope, lambda collection: action(collection.through(self._sifts))))[0]

    async def _guarded(
        self, scope: Scope | None, action: Callable[[Collection], Awaitable[_T]]
    ) -> tuple[_T | None, Mapping[int, Position]]:
        """Run a whole read on one generation, if one is live. Also returns what the guard gave."""

        async def attempt(collection: Collection | None) -> tuple[_T | None, Mapping[int, Position]]:
            async with self._guard(collection, scope) if self._guard else nullcontext({}) as before:
                return await action(collection) if collection else None, before

        if isinstance(self._source, Collection):
            return await attempt(self._source)
        try:
            return await attempt(await self._source())
        except Gone:
            # The collection was dropped during the read, as after a promotion.
            return await attempt(await self._source())

    async def _of_all(self, scope: Scope, *conditions: Condition) -> list[Entry]:
        wheres = (self._where(owner, *conditions) for owner in self._owners_with(scope))
        return [entry for where in wheres for entry in await self._all(where)]

    async def _all(self, where: Where) -> list[Entry]:
        return await self._read(where.scope, lambda collection: collection.read(where)) or []


async def _full_page(
    collection: Collection, where: Where, limit: int, start: str | None
) -> tuple[list[Entry], str | None]:
    """Reads on where a sift left it short."""
    entries, start = await collection.page(where, limit, start)
    while start and len(entries) < limit:
        more, start = await collection.page(where, max(limit, PAGE_ENTRIES), start)
        entries += more
    return entries[:limit], entries[limit].id if len(entries) > limit else start


async def _similar(
    collection: Collection, scope: Scope, drafts: Sequence[Entry], limit: int, unwritten: list[Entry]
) -> list[list[Neighbour]]:
    vectors = await collection.embed([draft.text for draft in drafts])
    rivals, hidden = await collection.vectors(unwritten)
    where = Where(scope, [OneOf("status", SERVED), Clause(must_not=[HasId(hidden)])])
    stored_hits = await collection.nearest(where, vectors, limit)
    rival_hits = _compare(vectors, rivals, limit)
    best = [
        sorted(stored + rival, key=lambda hit: (-round(hit.score, 5), hit.id))[:limit]
        for stored, rival in zip(stored_hits, rival_hits, strict=True)
    ]
    known = {entry.id: entry for entry in unwritten if entry.id in rivals}
    stored = [hit for hits in best for hit in hits if hit.id not in known]
    known |= {entry.id: entry for entry in await collection.entries_of(where, stored)}
    return [[Neighbour(known[hit.id], hit.score) for hit in hits if hit.id in known] for hits in best]


def _compare(vectors: list[list[float]], others: dict[str, list[float]], limit: int) -> list[list[Hit]]:
    """For each vector, the nearest of the others, and any that tie with the last."""
    if not others:
        return [[] for _ in vectors]
    ids, cosines = list(others), np.array(vectors) @ np.array(list(others.values())).T
    least = np.sort(cosines)[:, -min(limit, len(ids))] - 1e-5
    return [
        [Hit(ids[at], float(row[at])) for at in (row >= floor).nonzero()[0]]
        for row, floor in zip(cosines, least, strict=True)
    ]
