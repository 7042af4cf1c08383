"""What a reader asks of a backend, and the form in which it holds the answer."""

import struct
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Self

from msgspec import Struct, convert

from afterword.records import USER, Kind, Scope
from afterword_core.entries import StoredStatus
from afterword_sinks.qdrant.filters import AtLeast, Clause, HasId, OneOf, Where

DENSE, SPARSE = "dense", "bm25"
UNREAD = ["keys", "tenant_id", "user_id", "scope"]
"""Fields of a payload that only the store's indexes need."""

Parts = tuple[dict[str, Any], Any, Any]
"""Of a point: its payload, its dense vector as floats or bytes, and its sparse one."""


class Wanted(Struct):
    """All memories of a scope. Or its points with a version above `since`, and the position of its partition."""

    scope: Scope
    since: int | None = None
    partition: int = 0

    @property
    def clause(self) -> Clause:
        if self.since is None:
            return Where(self.scope, [Clause(must_not=[OneOf("status", ["removed"])])]).clause
        later = Where(self.scope, [AtLeast("version", self.since + 1)]).clause
        return Clause(must=[Clause(should=[HasId([self.partition]), later])])


class Fields(Struct, gc=False):
    """Those of an `Entry` but its keys, and those that only conditions name. The mentions are still JSON."""

    type: str
    id: str
    status: StoredStatus
    mentions: Any
    version: int = 0
    text: str = ""
    kind: Kind = "fact"
    origin: str = "extracted"
    subject: str = USER
    attribute: str = ""
    value: str = ""
    importance: float = 0.0
    valid_from_us: int = 0
    valid_to_us: int | None = None
    expires_us: int | None = None
    superseded_by: str | None = None
    moved_to: str | None = None
    recap: str = ""
    times: int = 1
    corrected: bool = False
    timed: bool = False
    hold: str = ""
    only_for: str = ""
    facets: tuple[str, ...] = ()
    member: str = ""
    scope: Any = None
    """Empty until it becomes an entry."""


class Row(Struct, array_like=True, gc=False):
    """The vectors are arrays of 32 bits."""

    fields: Fields
    dense: bytes = b""
    terms: bytes = b""
    weights: bytes = b""


class Page(Struct):
    rows: list[Row]
    following: str | None = None
    position: dict[str, Any] = {}
    """The payload of the partition's point, if that is among them."""

    @classmethod
    def of(cls, points: Iterable[Parts], following: object) -> Self:
        page = cls([], str(following) if following else None)
        for payload, dense, sparse in points:
            if "id" not in payload:
                page.position = payload
            elif sparse is None:
                page.rows.append(Row(convert(payload, Fields)))
            else:
                terms, weights = sparse.indices, sparse.values
                whole, real = _packers(len(terms))
                packed = dense if isinstance(dense, bytes) else _packers(len(dense))[1](*dense)
                page.rows.append(Row(convert(payload, Fields), packed, whole(*terms), real(*weights)))
        return page


def parts(record: Any) -> Parts:
    """Of a record of either Qdrant library."""
    vectors = record.vector or {}
    return record.payload, vectors.get(DENSE), vectors.get(SPARSE)


@lru_cache(512)
def _packers(count: int) -> tuple[Callable[..., bytes], Callable[..., bytes]]:
    """For so many integers, and so many floats. They are three times as fast as an array."""
    return struct.Struct(f"{count}I").pack, struct.Struct(f"{count}f").pack
