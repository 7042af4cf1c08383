"""How far a store has applied one partition of the `memories` topic.

A position is kept in the collection that it describes, so the two are lost or restored together.
"""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.ports import Store


class LastRecord(Struct, frozen=True):
    """The newest record that was given to the store. A log that lacks it is not the one that filled it."""

    offset: int
    entry_id: str
    version: int
    checksum: int


class Position(Struct, frozen=True):
    applied: int = 0
    """Every record below this offset is durable in the store. `Store.marked` returns it."""
    stamp: str = ""
    """Changed by the partition's owner before and after each write, so that any snapshot has another."""
    lineage: int = 0
    """Drawn at random when the store is first filled. Offsets compare only within one lineage."""
    last: LastRecord | None = None


class TrackedStore(Store, Protocol):
    """A store whose writer can tell when it has been restored or replaced."""

    async def ensure(self) -> None:
        """Make the collection again, empty, if it was deleted."""

    async def position(self, partition: int) -> Position: ...

    async def positions_of(self, partitions: Sequence[int]) -> dict[int, Position]:
        """In one request."""

    async def claim(self, partition: int, stamp: str) -> None:
        """Set the stamp, whatever it was, and leave the rest of the position as it is."""

    async def advance(self, partition: int, stamp: str, to: Position) -> None:
        """In one step, replace the position if it still has `stamp`, and otherwise do nothing."""

    async def holds(self, entries: Sequence[Entry]) -> bool:
        """Whether it has each of them, in that version or a newer one. In one request."""

    async def delete(self, scope: Scope, ids: Sequence[str]) -> None:
        """For a store that is `Full`. It leaves no tombstone, so the log must hold a newer version of each."""

    async def flush(self) -> None:
        """Make earlier writes durable."""
