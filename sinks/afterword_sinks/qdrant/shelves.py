"""The shelves that a reader keeps between reads, and how it knows that they still hold.

Every read asks the store, in one request, for its partition's position and for the scope's points that have a version
above the `applied` of an earlier position. A writer gives each point a version above the `applied` of its time, so the
answer has all that was written since. No read goes by a shelf alone, and so none misses a write, in any process.

A position of another lineage, or one that went back, means another generation or a restored store. The shelf is then
dropped. What the ledger has taken back is hidden as each entry leaves a shelf, in `WorkingSet.entries`.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Gone
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.position import Position
from afterword_sinks.search.shelf import Shelf

KEPT_SECONDS = 600


class Guard(Protocol):
    def __call__(
        self, collection: Collection | None, scope: Scope | None
    ) -> AbstractAsyncContextManager[Mapping[int, Position]]:
        """Encloses a read of a scope, or of all, and raises if its result must not be used.

        It gives the positions that it found before the read, by partition.
        """

    async def test_of(self, generation: int, partition: int) -> Callable[[Position], bool]:
        """What a position that is read from now on must pass, for the store to be trusted."""


@dataclass
class _Kept:
    collection: Collection
    shelf: Shelf
    partition: int
    since: int
    """The shelf has every point with a version up to this."""
    seen: Position
    """The last one read. A request is no snapshot, so only the next can vouch for all that this one covers."""
    read_at: float
    erasures: int = -1
    """How many there were when it was last found to hold nothing erased."""


class Shelves:
    def __init__(self, most_bytes: int, clock: Callable[[], float]) -> None:
        self._most_bytes, self._clock = most_bytes, clock
        self._kept: dict[Scope, _Kept] = {}
        """The one that was used last is last."""
        self.bytes = 0

    def keep(
        self, scope: Scope, collection: Collection, shelf: Shelf, before: Mapping[int, Position]
    ) -> None:
        """`before` is what the guard gave for the read of the whole scope."""
        for partition, position in before.items():
            self._put(scope, _Kept(collection, shelf, partition, position.applied, position, self._clock()))

    async def refreshed(self, scope: Scope, guard: Guard) -> tuple[Collection, Shelf] | None:
        """With every write up to now. None if the whole scope must be read."""
        if (kept := self._kept.get(scope)) is None or self._is_old(kept):
            return None
        is_trusted, seen = await guard.test_of(kept.collection.generation, kept.partition), kept.seen
        with contextlib.suppress(Gone):
            position, rows = await kept.collection.changes(scope, kept.partition, kept.since)
            if is_trusted(position) and position.lineage == seen.lineage and position.applied >= seen.applied:
                shelf = kept.shelf.updated(rows)
                if self._kept.get(scope) is kept:
                    erasures = kept.erasures if shelf is kept.shelf else -1
                    self._put(
                        scope,
                        replace(kept, shelf=shelf, since=seen.applied, seen=position, erasures=erasures),
                    )
                return kept.collection, shelf
        self._drop(scope)
        return None

    async def sweep(self, erasures: int, stands: Callable[[Scope, Iterable[Entry]], bool]) -> None:
        """Drop those that are old, and those of which something does not stand after so many erasures."""
        for scope, kept in list(self._kept.items()):
            if self._is_old(kept):
                self._drop(scope)
            elif kept.erasures != erasures:
                kept.erasures = erasures
                if not stands(scope, map(kept.shelf.entry, range(len(kept.shelf)))):
                    self._drop(scope)
                await asyncio.sleep(0)

    def _is_old(self, kept: _Kept) -> bool:
        return kept.read_at + KEPT_SECONDS <= self._clock()

    def _put(self, scope: Scope, kept: _Kept) -> None:
        self._drop(scope)
        if kept.shelf.bytes <= self._most_bytes:
            self._kept[scope] = kept
            self.bytes += kept.shelf.bytes
            while self.bytes > self._most_bytes:
                self._drop(next(iter(self._kept)))

    def _drop(self, scope: Scope) -> None:
        if kept := self._kept.pop(scope, None):
            self.bytes -= kept.shelf.bytes
