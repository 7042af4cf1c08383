"""Keeps readers from a store that was restored to an earlier state, or lost. It needs no running worker."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from afterword.errors import Unavailable
from afterword.records import Scope
from afterword_service.app.waiting import Lately
from afterword_sinks.qdrant.catalog import Catalog
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.position import Position
from afterword_streams.consolidate.agreement import Reached, StoreBehind, reached_by
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, partition_of
from afterword_streams.log.topics import Topics

KAFKA_CACHE_SECONDS = 0.25
"""How long a process goes by what Kafka last said. A call that takes something back waits this out."""
_PROMOTION_POLLS, _PROMOTION_POLL_SECONDS = 20, 0.05
_BY_A_WORKER = "a running worker fills it again from the log (`afterword worker`)"


class _Expected(NamedTuple):
    """What the log says of the store."""

    live: int
    partitions: dict[int, int]
    """By kept generation."""
    reached: dict[int, dict[int, Reached]]
    """By kept generation, and then by partition."""


class StoreCheck:
    def __init__(
        self, connect: Callable[[], Awaitable[Log]], topics: Topics, catalog: Catalog, cache_seconds: float
    ) -> None:
        self._connect, self._topics, self._catalog = connect, topics, catalog
        self._cache_seconds = cache_seconds
        self._generations: Generations | None = None
        self._known: Lately[_Expected] = Lately()

    async def close(self) -> None:
        await self._known.close()

    @contextlib.asynccontextmanager
    async def __call__(
        self, collection: Collection | None, scope: Scope | None
    ) -> AsyncIterator[dict[int, Position]]:
        """Encloses a read of one scope, or of all. Raises `StoreBehind` if it cannot be trusted."""
        try:
            reached, found = await self._admit(collection, scope, await self._expected(self._cache_seconds))
        except StoreBehind:
            if not self._cache_seconds:
                raise
            reached, found = await self._admit(collection, scope, await self._expected(0))
        yield found
        if collection:
            await _require(collection, reached)

    async def test_of(self, generation: int, partition: int) -> Callable[[Position], bool]:
        expected = await self._expected(self._cache_seconds)
        reached = expected.reached.get(generation, {}).get(partition, Reached())
        return lambda position: generation == expected.live and reached.held_by(position)

    async def _admit(
        self, collection: Collection | None, scope: Scope | None, expected: _Expected
    ) -> tuple[dict[int, Reached], dict[int, Position]]:
        if collection is None:
            if await self._has_memories(expected):
                raise StoreBehind(f"not ready: the store is missing, and {_BY_A_WORKER}")
            return {}, {}
        if collection.generation != expected.live:
            expected = await self._after_promotion(collection.generation)
        reached = expected.reached.get(collection.generation, {})
        if scope is not None and reached:
            partition = partition_of(scope, expected.partitions[collection.generation])
            reached = {partition: reached.get(partition, Reached())}
        return reached, await _require(collection, reached)

    async def _has_memories(self, expected: _Expected) -> bool:
        reached = expected.reached.get(expected.live, {})
        if not reached or any(each.lineage for each in reached.values()):
            return any(each.applied for each in reached.values())
        # These checkpoints are from a version that noted no positions.
        assert self._generations
        log, topic = await self._connect(), self._generations.topics().memories
        return any([await log.end(topic, each) for each in range(await log.partitions(topic))])

    async def _after_promotion(self, generation: int) -> _Expected:
        """A promotion changes `control` and then the alias. If they stay apart, the alias was restored."""
        for _ in range(_PROMOTION_POLLS):
            expected = await self._expected(0)
            if generation in expected.reached and await self._catalog.live_generation() == expected.live:
                return expected
            await asyncio.sleep(_PROMOTION_POLL_SECONDS)
        raise StoreBehind(
            f"not ready: the store serves generation {generation} and the live one is {expected.live};"
            " a running worker switches it (`afterword worker`)"
        )

    async def _expected(self, max_age: float) -> _Expected:
        if not self._cache_seconds:
            return await self._read_log()
        try:
            return await self._known.get(self._read_log, max_age)
        except Unavailable as error:
            raise Unavailable(f"not ready: the store cannot be compared with the log: {error}") from None

    async def _read_log(self) -> _Expected:
        """Creates no topic, so that reading changes nothing."""
        log = await self._connect()
        if not await log.partitions(self._topics.control):
            return _Expected(1, {}, {})
        generations = self._generations = self._generations or Generations(log, self._topics)
        await generations.refresh()
        live, kept = (
            generations.live.generation,
            {each: generations.topics(each) for each in generations.kept},
        )
        partitions = {number: await log.partitions(each.commands) for number, each in kept.items()}
        reached = {number: await reached_by(log, each) for number, each in kept.items() if partitions[number]}
        return _Expected(live, partitions, reached)


async def _require(collection: Collection, reached: dict[int, Reached]) -> dict[int, Position]:
    partitions = [partition for partition, each in reached.items() if each.applied]
    found = await collection.positions_of(partitions) if partitions else {}
    if not all(reached[partition].held_by(position) for partition, position in found.items()):
        raise StoreBehind(f"not ready: the store has gone back to an earlier state, and {_BY_A_WORKER}")
    return found
