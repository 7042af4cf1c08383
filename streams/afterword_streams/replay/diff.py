"""How one generation's memories differ from another's."""

import math
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from itertools import chain
from typing import Literal

import msgspec

from afterword.memory import Memory
from afterword_core.entries import Entry
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics
from afterword_streams.transfer.tables import Snapshot

Fate = Literal["gained", "lost", "changed", "same"]


class Example(msgspec.Struct):
    fate: Fate
    before: Memory | None
    after: Memory | None


class Diff(msgspec.Struct):
    before: int
    after: int
    gained: int = 0
    lost: int = 0
    changed: int = 0
    same: int = 0
    examples: list[Example] = []


Sides = tuple[Sequence[Entry], Sequence[Entry]]
"""One scope's entries, before and after."""


async def compare(
    log: Log, ledger: Ledger, before: Topics, after: Topics, examples: int, now_us: int
) -> Diff:
    diff = Diff(before.generation.number, after.generation.number)
    return await counted(diff, _scopes(log, before, after), ledger, examples, now_us)


async def counted(
    diff: Diff, scopes: AsyncIterable[Sides], ledger: Ledger, examples: int, now_us: int
) -> Diff:
    """Gives up to `examples` of each fate but `same`."""
    async for sides in scopes:
        for example in pair(*(_memories(each, ledger, now_us) for each in sides)):
            setattr(diff, example.fate, count := getattr(diff, example.fate) + 1)
            if example.fate != "same" and count <= examples:
                diff.examples.append(example)
    return diff


async def _scopes(log: Log, before: Topics, after: Topics) -> AsyncIterator[Sides]:
    counts = await log.partitions(before.memories), await log.partitions(after.memories)
    step = math.gcd(*counts)  # A user's partitions under two counts are equal modulo this.
    for first in range(step):
        with Snapshot(log, before.memories) as old, Snapshot(log, after.memories) as new:
            for side, count in zip((old, new), counts, strict=True):
                for partition in range(first, count, step):
                    await side.load(partition)
            for scope in chain(old.scopes(), (each for each in new.scopes() if not old.entries(each))):
                yield old.entries(scope), new.entries(scope)


def pair(before: Sequence[Memory], after: Sequence[Memory]) -> Iterator[Example]:
    """Pairs memories by id, and then by first source: another model may quote the same turn differently."""
    new = {memory.id: memory for memory in after}
    unpaired = []
    for old in before:
        if match := new.pop(old.id, None):
            yield Example("same" if _essence(old) == _essence(match) else "changed", old, match)
        else:
            unpaired.append(old)
    for old in unpaired:
        renamed = next((each for each in new.values() if _turns(each)[0] == _turns(old)[0]), None)
        yield Example("changed", old, new.pop(renamed.id)) if renamed else Example("lost", old, None)
    for memory in new.values():
        yield Example("gained", None, memory)


def _memories(entries: Sequence[Entry], ledger: Ledger, now_us: int) -> list[Memory]:
    return [each.view(now_us) for each in map(ledger.visible, entries) if each and each.status != "removed"]


def _turns(memory: Memory) -> list[object]:
    return [(source.session_id, source.turn_id, source.timestamp) for source in memory.sources]


def _essence(memory: Memory) -> tuple[object, ...]:
    return memory.text, memory.kind, memory.status, memory.valid_to, memory.expires_at, _turns(memory)
