"""All that one read may draw on: the shelves of its scopes, as one list of places."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Sparse
from afterword_sinks.qdrant.collection import Collection, Sift
from afterword_sinks.qdrant.filters import Clause, Condition
from afterword_sinks.search.ranking import Weights
from afterword_sinks.search.shelf import Mask, Places, Shelf


class WorkingSet:
    def __init__(
        self,
        collection: Collection,
        weights: Weights,
        shelves: Sequence[tuple[Shelf, Sequence[Condition]]],
        sifts: Sequence[Sift],
    ) -> None:
        """Each shelf comes with the conditions that the request sets on it, such as its tags."""
        self.collection, self.weights, self._sifts = collection, weights, sifts
        self._shelves = [shelf for shelf, _ in shelves]
        self._starts = [0, *accumulate(map(len, self._shelves))]
        self._conditions = [each for _, each in shelves]
        self._sifted: dict[int, Entry | None] = {}
        self._expected: list[int] = []

    def meeting(self, *conditions: Condition) -> Mask:
        parts = zip(self._shelves, self._conditions, strict=True)
        met = [shelf.meeting(Clause(must=[*own, *conditions])) for shelf, own in parts]
        return np.concatenate(met) if met[1:] else met[0]

    def newest(self, among: Mask, limit: int) -> Places:
        """Of the memories that began last."""
        began = np.concatenate([shelf.numbers("valid_from_us") for shelf in self._shelves])
        return highest(began, among, limit)

    def cosines(self, vector: Sequence[float]) -> NDArray[np.float64]:
        asked = np.array(vector, np.float32)
        asked /= np.linalg.norm(asked) or 1
        return np.concatenate([shelf.vectors @ asked for shelf in self._shelves if shelf], dtype=np.float64)

    def bm25(self, query: Sparse) -> NDArray[np.float64]:
        """A term counts by how rare it is on these shelves, so nobody else can move a score."""
        scores, total = np.zeros(self._starts[-1]), self._starts[-1]
        by_term = zip(*(shelf.holders(query.indices) for shelf in self._shelves), strict=True)
        for asked, holders in zip(query.values, by_term, strict=True):
            if count := sum(len(places) for places, _ in holders):
                rarity = math.log(1 + (total - count + 0.5) / (count + 0.5))
                for start, (places, weights) in zip(self._starts, holders, strict=False):
                    scores[start:][places] += asked * rarity * weights
        return scores

    def expect(self, places: Iterable[int]) -> None:
        """They are sifted with the next that are asked for, since each sifting asks the log."""
        self._expected += places

    async def entries(self, places: Iterable[int]) -> dict[int, Entry]:
        """By place, what a reader may see of them. No entry leaves a shelf in any other way."""
        wanted = dict.fromkeys(places)
        asked, self._expected = (*wanted, *self._expected), []
        if new := {place: self._stored(place) for place in asked if place not in self._sifted}:
            entries = list(new.values())
            for sift in self._sifts:
                entries = await sift(entries)
            left = {each.id: each for each in entries}
            self._sifted |= {place: left.get(each.id) for place, each in new.items()}
        return {place: entry for place in wanted if (entry := self._sifted[place])}

    async def first(self, among: Mask, limit: int | None = None) -> list[Entry]:
        """In order of id."""
        return list((await self.entries(among.nonzero()[0][:limit].tolist())).values())

    def _stored(self, place: int) -> Entry:
        number = bisect_right(self._starts, place) - 1
        return self._shelves[number].entry(place - self._starts[number])


def highest(scores: NDArray[np.float64], among: Mask, limit: int) -> Places:
    """The places of the highest scores, the highest first. Ties go to the lower place."""
    places = among.nonzero()[0]
    if len(places) > 2 * limit:
        places = places[scores[places] >= np.partition(scores[places], -limit)[-limit]]
    return places[(-scores[places]).argsort(kind="stable")[:limit]]
