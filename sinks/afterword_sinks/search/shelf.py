"""One scope's memories, held in this process as arrays. An entry is decoded only when a read asks for it."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from operator import and_, attrgetter, or_
from typing import Self

import numpy as np
from numpy.typing import NDArray

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.filters import AtLeast, Below, Clause, Condition, HasId, OneOf
from afterword_sinks.qdrant.rows import Fields, Row

Mask = NDArray[np.bool_]
Places = NDArray[np.intp]

_DECODED_BYTES, _DECODED_GROWTH = 5000, 4
"""What a memory takes once it is decoded and shown: so much, and so many times its text and mentions."""
_MASKS = 32
"""How many a shelf keeps. Every block asks for the same few."""


class Shelf:
    """It never changes, so reads may share it. A memory's *place* is its index, in order of id."""

    def __init__(self, scope: Scope, rows: Iterable[Row]) -> None:
        """Of two rows with one id the later counts. Tombstones are left out."""
        latest = {row.fields.id: row for row in rows}
        rows = [row for id in sorted(latest) if (row := latest[id]).fields.status != "removed"]
        self._scope, self._fields = scope, [row.fields for row in rows]
        self._places = {each.id: place for place, each in enumerate(self._fields)}
        dense = np.frombuffer(b"".join([row.dense for row in rows]), np.float32)
        self.vectors = dense.reshape(len(rows), -1 if rows else 0)
        self._terms = np.frombuffer(b"".join([row.terms for row in rows]), np.uint32)
        self._weights = np.frombuffer(b"".join([row.weights for row in rows]), np.float32)
        self._ends = np.cumsum([len(row.terms) // 4 for row in rows], dtype=np.intp)
        self._entries: dict[str, Entry] = {}
        self._numbers: dict[str, NDArray[np.float64]] = {}
        self._masks: dict[tuple[str, frozenset[str]], Mask] = {}
        written = sum([len(each.mentions) + len(each.text) for each in self._fields])
        decoded = _DECODED_BYTES * len(rows) + _DECODED_GROWTH * written
        self.bytes = _DECODED_BYTES + dense.nbytes + 4 * self._terms.nbytes + decoded
        """The most that it comes to take."""

    def __len__(self) -> int:
        return len(self._fields)

    def updated(self, rows: Sequence[Row]) -> Self:
        """With these in place of what it had. It is the same object if none is new."""
        changed = {row.fields.id: row for row in rows if self._is_changed_by(row.fields)}
        if not changed:
            return self
        shelf = type(self)(self._scope, [*map(self._row, range(len(self))), *changed.values()])
        shelf._entries = {id: entry for id, entry in self._entries.items() if id not in changed}
        return shelf

    def entry(self, place: int) -> Entry:
        """As it is stored. No sift has seen it."""
        id = self._fields[place].id
        if (entry := self._entries.get(id)) is None:
            entry = self._entries[id] = points.entry_of(self._scope, self._fields[place])
        return entry

    def meeting(self, condition: Condition) -> Mask:
        """What Qdrant would give for this filter. The caller must not change it."""
        match condition:
            case OneOf(field, values):
                return self._having(field, frozenset(values))
            case Below(field, bound):
                return self.numbers(field) < bound
            case AtLeast(field, bound):
                return self.numbers(field) >= bound
            case HasId(ids):
                mask = np.zeros(len(self), np.bool_)
                mask[[self._places[id] for id in ids if id in self._places]] = True
                return mask
            case Clause(must, should, must_not):
                masks = [*map(self.meeting, must), *(~self.meeting(each) for each in must_not)]
                if should:
                    masks.append(reduce(or_, map(self.meeting, should)))
                return reduce(and_, masks) if masks else np.ones(len(self), np.bool_)

    def numbers(self, field: str) -> NDArray[np.float64]:
        """NaN where a memory has none."""
        if field not in self._numbers:
            self._numbers[field] = np.array(list(map(attrgetter(field), self._fields)), np.float64)
        return self._numbers[field]

    def holders(self, terms: Sequence[int]) -> list[tuple[Places, NDArray[np.float32]]]:
        """For each term, the places of the memories that have it, and its BM25 weight in each."""
        known, places, weights = self._by_term
        asked = np.array(terms, np.uint32)
        starts, ends = known.searchsorted(asked).tolist(), known.searchsorted(asked, "right").tolist()
        return [(places[start:end], weights[start:end]) for start, end in zip(starts, ends, strict=True)]

    @cached_property
    def _by_term(self) -> tuple[NDArray[np.uint32], Places, NDArray[np.float32]]:
        order = self._terms.argsort()
        places = np.repeat(np.arange(len(self)), np.diff(self._ends, prepend=0))
        return self._terms[order], places[order], self._weights[order]

    def _having(self, field: str, values: frozenset[str]) -> Mask:
        if (mask := self._masks.get((field, values))) is None:
            held = map(attrgetter(field), self._fields)
            found = map(values.intersection if field == "facets" else values.__contains__, held)
            mask = np.fromiter(map(bool, found), np.bool_, len(self))
            mask.flags.writeable = False
            if len(self._masks) >= _MASKS:
                self._masks.clear()
            self._masks[field, values] = mask
        return mask

    def _is_changed_by(self, new: Fields) -> bool:
        if new.id not in self._places:
            return new.status != "removed"
        return new.version > self._fields[self._places[new.id]].version

    def _row(self, place: int) -> Row:
        span = slice(self._ends[place - 1] if place else 0, self._ends[place])
        arrays = self.vectors[place], self._terms[span], self._weights[span]
        return Row(self._fields[place], *(each.tobytes() for each in arrays))
