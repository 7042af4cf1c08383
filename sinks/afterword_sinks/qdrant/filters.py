"""Filters as plain data, and their one translation into either Qdrant library. A `Shelf` applies them too.

A read takes a `Where`, which cannot be made without a scope. The scope goes in `must`:
Qdrant joins `should` lists when it merges filters, and an empty list matches everything.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from afterword.memory import Status
from afterword.records import Kind, Scope

SERVED: tuple[Status, ...] = ("current", "disputed")


class OneOf(Struct, tag=True):
    """Matches nothing when `values` is empty."""

    field: str
    values: Sequence[str]


class Below(Struct, tag=True):
    """Does not match a point that lacks the field."""

    field: str
    bound: int | float


class AtLeast(Struct, tag=True):
    """Nor does this."""

    field: str
    bound: int | float


class HasId(Struct, tag=True):
    ids: Sequence[str | int]


class Clause(Struct, tag=True):
    must: Sequence["Condition"] = ()
    should: Sequence["Condition"] = ()
    must_not: Sequence["Condition"] = ()


Condition = OneOf | Below | AtLeast | HasId | Clause


class Where(Struct):
    scope: Scope
    conditions: Sequence[Condition] = ()
    beside: Sequence[str] = ()
    """Further namespaces of the same user, for a read that names several."""

    def also(self, *conditions: Condition) -> "Where":
        return Where(self.scope, [*self.conditions, *conditions], self.beside)

    @property
    def whole(self) -> "Where":
        """Its scopes, with no condition."""
        return Where(self.scope, beside=self.beside)

    @property
    def scopes(self) -> list[Scope]:
        return [self.scope, *(replace(self.scope, namespace=each) for each in self.beside)]

    @property
    def clause(self) -> Clause:
        tenant, user = OneOf("tenant_id", [self.scope.tenant_id]), OneOf("user_id", [self.scope.user_id])
        names = OneOf("scope", [each.name.decode() for each in self.scopes])
        return Clause(must=[tenant, user, names, *self.conditions])


def any_of(wheres: Sequence[Where]) -> Clause:
    first, *others = [where.clause for where in wheres]
    return Clause(must=[Clause(should=[first, *others])]) if others else first


def visible(
    statuses: Collection[Status], now_us: int, kinds: Collection[Kind] | None, as_of_us: int | None
) -> list[Condition]:
    """Conditions for the memories that a listing or a search may show."""
    status = _status_now(statuses, now_us) if as_of_us is None else _valid_at(statuses, as_of_us)
    return [status] if kinds is None else [status, OneOf("kind", list(kinds))]


def recallable(kinds: Collection[Kind] | None) -> list[Condition]:
    """Conditions for what holds or once did. What was never approved stays out, even when it has expired."""
    status = OneOf("status", [*SERVED, "superseded"])
    return [status] if kinds is None else [status, OneOf("kind", list(kinds))]


def began_between(start_us: int, end_us: int) -> Clause:
    return Clause(must=[AtLeast("valid_from_us", start_us), Below("valid_from_us", end_us)])


def _status_now(statuses: Collection[Status], now_us: int) -> Clause:
    """`Entry.status_at`, as a filter."""
    lapsing = (*SERVED, "pending")
    lapsed = Clause(must=[OneOf("status", lapsing), _reached("expires_us", now_us)])
    stored = OneOf("status", [status for status in (*lapsing, "superseded") if status in statuses])
    if "expired" in statuses:
        return Clause(should=[stored, lapsed])
    return Clause(must=[stored], must_not=[lapsed])


def _valid_at(statuses: Collection[Status], at_us: int) -> Clause:
    """A memory that has been superseded since was current then."""
    stored = [status for status in SERVED if status in statuses]
    if "current" in statuses or "superseded" in statuses:
        stored.append("superseded")
    return Clause(
        must=[OneOf("status", stored), _reached("valid_from_us", at_us)],
        must_not=[_reached("valid_to_us", at_us), _reached("expires_us", at_us)],
    )


def _reached(field: str, at_us: int) -> Below:
    return Below(field, at_us + 1)


@dataclass(frozen=True)
class Dialect:
    """The two libraries spell filters alike, apart from ranges and ids."""

    models: ModuleType
    range: Callable[..., object]
    has_id: Callable[[Sequence[str | int]], object]

    def translate(self, condition: Condition) -> Any:
        match condition:  # The commonest first, and with no captures, which are slow.
            case OneOf() if len(condition.values) == 1:
                return _equal(self.models, condition.field, condition.values[0])
            case Clause():
                must, should, must_not = map(
                    self._each, (condition.must, condition.should, condition.must_not)
                )
                return self.models.Filter(must=must, should=should, must_not=must_not)
            case HasId(ids):
                return self.has_id(ids)
            case Below(field, bound):
                return self.models.FieldCondition(key=field, range=self.range(lt=bound))
            case AtLeast(field, bound):
                return self.models.FieldCondition(key=field, range=self.range(gte=bound))
            case OneOf(field, values):
                wanted = self.models.MatchAny(any=list(values))
                return self.models.FieldCondition(key=field, match=wanted) if values else self.has_id([])

    def _each(self, conditions: Sequence[Condition]) -> list[Any] | None:
        return [self.translate(condition) for condition in conditions] or None


@lru_cache(1024)
def _equal(models: ModuleType, field: str, value: str) -> Any:
    """Every request for a scope has the same three. The values are ids, hashes and fixed words."""
    return models.FieldCondition(key=field, match=models.MatchValue(value=value))
