"""`transfer`, and the sources and targets that several operations share."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple, TypeVar, cast

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.ports import Store
from afterword_core.records import Command
from afterword_core.rules import changes
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.commands import Decided, Moved, append_commands, decode_command
from afterword_streams.log.generations import Generations
from afterword_streams.log.items import Inner
from afterword_streams.log.protocol import (
    Checkpoint,
    FencedWriter,
    Log,
    Outgoing,
    encode,
    partition_of,
)
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.transfer.tables import Snapshot

LOT = 256
"""How many entries or records are checked against the ledger and written at once."""

InFlight = Command | Decided | Moved
"""The commands that carry a change of memories. The others only repeat the ledger, or are upkeep's."""


class Holding(NamedTuple):
    """All the entries of one scope."""

    scope: Scope
    entries: Sequence[Entry]


Item = TypeVar("Item", bound=Holding | Inner)
Target = Callable[[list[Item]], Awaitable[None]]


class Pace:
    """Spaces work out to a rate, or lets all through if there is none."""

    def __init__(self, per_second: float | None = None) -> None:
        self._per_second, self._free_at = per_second, 0.0

    async def take(self, amount: int) -> None:
        now = asyncio.get_running_loop().time()
        start = max(now, self._free_at)
        self._free_at = start + (amount / self._per_second if self._per_second else 0)
        await asyncio.sleep(start - now if amount else 0)

    @property
    def lot(self) -> int:
        """At most a second's worth."""
        return max(1, min(LOT, int(self._per_second or LOT)))


async def transfer(
    source: AsyncIterable[Item], ledger: LogLedger, target: Target[Item], pace: Pace | None = None
) -> None:
    """Give the target what stands of each item, in order. The ledger is read afresh just before each write."""
    pace = pace or Pace()
    async for lot, size in _lots(source, pace.lot):
        await pace.take(size)
        await ledger.refresh()
        await target([found for each in lot if (found := _standing(ledger, each))])


async def _lots(source: AsyncIterable[Item], most: int) -> AsyncIterator[tuple[list[Item], int]]:
    lot, size = [], 0
    async for item in source:
        lot.append(item)
        size += len(item.entries) if isinstance(item, Holding) else 1
        if max(size, len(lot)) >= most:
            yield lot, size
            lot, size = [], 0
    if lot:
        yield lot, size


def _standing(ledger: LogLedger, item: Item) -> Item | None:
    if not isinstance(item, Holding):
        return ledger.standing(item)
    return cast(Item, Holding(item.scope, ledger.rederived(item.scope, item.entries)))


async def each_of(items: Iterable[Item]) -> AsyncIterator[Item]:
    for item in items:
        yield item


async def in_snapshot(snapshot: Snapshot, since: int = 0) -> AsyncIterator[Holding]:
    """The scopes that have changed since one of its versions."""
    for scope in snapshot.scopes(since):
        yield Holding(scope, snapshot.entries(scope))


async def in_store(
    store: Store, tenant_id: str | None = None, is_wanted: Callable[[Scope], bool] | None = None
) -> AsyncIterator[Holding]:
    for scope in filter(is_wanted, await store.scopes(tenant_id)):
        yield Holding(scope, await store.entries(scope))


async def offsets(log: Log, topics: Topics, stage: StageName, topic: str) -> list[int]:
    """For each partition, the first record that the stage still needs."""
    checkpoints = await log.checkpoints(topics.group(stage), topic)
    return [
        max(checkpoints.get(partition, Checkpoint()).offset, (await log.span(topic, partition)).start)
        for partition in range(await log.partitions(topic))
    ]


async def unapplied(log: Log, generations: Generations, starts: Sequence[int]) -> AsyncIterator[InFlight]:
    """The live generation's commands that neither `memories` nor the ledger may show yet.

    Take its `offsets` as `starts`, then read `memories`, and then call this, so that nothing falls between.
    """
    topic, live = generations.topics().commands, generations.builds[generations.live.generation]
    for partition, start in enumerate(starts):
        async for found in decode_command.all_in(log, topic, partition, start):
            if isinstance(found, Command | Decided) or (isinstance(found, Moved) and found.is_for(live)):
                yield found


def to_consolidators(log: Log, generations: Generations) -> Target[InFlight]:
    """Commands from elsewhere become the live generation's own, and every kept generation applies them."""

    def adopted(each: InFlight) -> InFlight:
        if isinstance(each, Command):
            return each
        each = replace(each, generation=generations.live.generation)
        return replace(each, built=[]) if isinstance(each, Moved) else each

    return lambda commands: append_commands(log, generations, [*map(adopted, commands)])


class Replica:
    """A generation's `memories` as a target: it writes the difference, so doing it again changes nothing."""

    def __init__(
        self, own: Snapshot, partitions: int, write: Callable[[int, list[Entry]], Awaitable[None]]
    ) -> None:
        self._own, self._partitions, self._write = own, partitions, write

    async def take(self, holdings: list[Holding]) -> None:
        writes: dict[int, list[Entry]] = defaultdict(list)
        for scope, entries in holdings:
            wanted = [replace(each, version=0) for each in entries if each.mentions or each.moved_to]
            writes[partition_of(scope, self._partitions)] += changes.difference(
                self._own.entries(scope), wanted
            )
        for partition, changed in writes.items():
            if changed:
                await self._write(partition, changed)
                self._own.put(changed)

    async def keep_only(self, is_wanted: Callable[[Scope], object]) -> None:
        """Empty the scopes that the source does not have."""
        for scope in [each for each in self._own.scopes() if not is_wanted(each)]:
            await self.take([Holding(scope, [])])


@asynccontextmanager
async def rewriting(log: Log, topic: str) -> AsyncIterator[Replica]:
    """`memories` alone, with no worker running. Its entries get new versions, so its store must start empty."""
    writers: dict[int, FencedWriter] = {}
    ends: dict[int, int] = {}

    async def write(partition: int, entries: list[Entry]) -> None:
        if partition not in writers:
            writers[partition] = await log.fence(topic, partition)
            stack.push_async_callback(writers[partition].close)
            ends[partition] = await log.end(topic, partition)
        versioned = (replace(each, version=ends[partition] + 1) for each in entries)
        ends[partition] = await writers[partition].append(
            [Outgoing(partition, each.id.encode(), encode(each)) for each in versioned]
        )

    async with AsyncExitStack() as stack:
        own = stack.enter_context(Snapshot(log, topic))
        await own.load_all()
        yield Replica(own, await log.partitions(topic), write)
