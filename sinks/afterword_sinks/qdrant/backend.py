"""The thin interface that the embedded engine and a Qdrant server both fill.

Every call is idempotent, so it can be sent again when its answer is lost. Every
argument and result is plain data, so it can cross a socket.
"""

from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from afterword.errors import Misconfigured, Unavailable
from afterword_sinks.qdrant.filters import Clause, Where
from afterword_sinks.qdrant.rows import Page, Wanted

KEYWORD_INDEXES = ("tenant_id", "user_id", "scope", "status", "kind", "keys", "facets")
INTEGER_INDEXES = ("version", "valid_from_us", "valid_to_us", "expires_us")


class Gone(Misconfigured):
    """The collection was dropped or lost."""

    @classmethod
    def collection(cls, name: str) -> "Gone":
        return cls(f"the collection {name} does not exist")


class Full(Unavailable):
    """A server at its quota takes no write but the deletion of whole points."""


class Layout(Struct, frozen=True, omit_defaults=True):
    """What a collection was made with."""

    format: int
    generation: int
    embedder: str
    size: int
    bm25: str
    log_id: str
    query_prefix: str = ""
    passage_prefix: str = ""
    """What is put before each text that is embedded. They never change, or vectors would not compare."""


class Sparse(NamedTuple):
    indices: list[int]
    values: list[float]


class Point(Struct):
    id: str | int
    payload: dict[str, Any]
    dense: list[float] | None = None
    sparse: Sparse | None = None


class Scan(Struct):
    """Points that match any of `wheres`, in order of id."""

    wheres: list[Where]
    limit: int
    start: str | None = None
    fields: list[str] | None = None
    """None for the whole payload."""
    with_dense: bool = False


class Probe(Struct):
    """The points that are nearest to a vector."""

    where: Where
    limit: int
    dense: list[float]
    with_payload: bool = False


class Hit(NamedTuple):
    id: str
    score: float
    payload: dict[str, Any] | None = None


class Backend(Protocol):
    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def identity(self) -> str: ...

    async def create(self, collection: str, layout: Layout) -> Layout:
        """Make the collection if it is missing. Returns the layout that it has."""

    async def layout(self, name: str) -> Layout | None:
        """`name` is a collection or an alias."""

    async def alias(self, name: str, collection: str) -> None: ...

    async def drop(self, collection: str) -> None:
        """Its aliases go with it."""

    async def scrub(self) -> None: ...

    async def upsert(self, collection: str, points: list[Point], replacing: Clause) -> None:
        """Insert new points, and overwrite only those that match `replacing`."""

    async def delete(self, collection: str, points: Clause) -> None:
        """Only a backend that raises `Full` has this."""

    async def flush(self, collection: str) -> None: ...

    async def scan(self, collection: str, scan: Scan) -> tuple[list[Point], str | None]:
        """Also returns where the next page starts."""

    async def rows(self, name: str, wanted: Wanted, limit: int, start: str | None) -> Page:
        """In order of id. `name` is a collection or an alias."""

    async def nearest(self, collection: str, probes: list[Probe]) -> list[list[Hit]]: ...

    async def payloads(self, collection: str, point_ids: list[int]) -> dict[int, dict[str, Any]]:
        """Of those numbered points that exist. Memories have UUIDs, so this cannot read one."""

    async def amend(self, collection: str, point_id: int, fields: dict[str, Any], when: Clause) -> None:
        """In one step, set fields of a numbered point if it exists and matches `when`."""

    async def scope_keys(self, collection: str, clause: Clause, limit: int) -> list[str]:
        """Distinct values of `scope`, read from its index."""
