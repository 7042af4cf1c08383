"""Dead letters: listing them, and sending their records through again.

A letter holds a reason and the position of its record, which a retry reads again. Only a window that the extractor
gave up on travels inside its letter.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword_core.records import DeadLetter, Retried, Said
from afterword_streams.log.commands import Moved
from afterword_streams.log.items import Inner, decode_letter, for_another_log
from afterword_streams.log.protocol import (
    Batch,
    Checkpoint,
    Codec,
    Outgoing,
    Record,
    encode,
    partition_of,
    read_records,
    record_at,
)
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.containment import (
    Position,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease, Stage
from afterword_streams.status import Status

SWEEP = "sweep"
"""Stands for the topic in the letter of a sweep of expired memories, which comes from no record."""

_inner: Codec[Inner] = Codec(msgspec.json.Decoder(Inner))


class Letter(NamedTuple):
    """A dead letter without its window, so that many fit in memory."""

    offset: int
    content: DeadLetter
    turns: int


async def open_letters(context: Context, newest: int | None = None) -> list[Letter]:
    """Those that were neither retried nor erased, oldest first. `newest` bounds how many records are read."""
    log, topic = context.log, context.topics.dead_letters
    start, end = await log.span(topic, 0)
    await context.ledger.refresh()
    letters: dict[str, Letter] = {}
    async for record in read_records(log, topic, 0, max(start, end - (newest or end)), end):
        found = decode_letter.unless_damaged(record)
        if isinstance(found, Retried):
            if found.id in letters and letters[found.id].offset <= found.offset:
                del letters[found.id]
        elif found and not _erased(context, found):
            turns = found.window.turn_count if found.window else 0
            letters[found.id] = Letter(record.offset, replace(found, window=None), turns)
    return list(letters.values())


async def retry(
    context: Context, letters: Sequence[Letter], make_intake: Callable[[Context], Stage]
) -> list[Letter]:
    """Returns those that cannot be retried: their input is gone, or was a file. One that fails again comes back."""
    left = []
    for letter in letters:
        if await _resend(context, letter, make_intake):
            retried = encode(Retried(letter.content.id, letter.offset))
            await context.log.append(context.topics.dead_letters, [Outgoing(0, b"", retried)])
        else:
            left.append(letter)
    return left


async def _resend(context: Context, letter: Letter, make_intake: Callable[[Context], Stage]) -> bool:
    topics, dead = context.topics, letter.content
    if dead.stage == "extract":
        return await _resend_window(context, letter)
    if dead.stage == "consolidate" and dead.topic == SWEEP:
        return True  # Every hour's sweep tries it again.
    if (topic := _topic_now(context, dead.topic)) is None:
        return False
    if (record := await _record(context, Position(dead.topic, dead.partition, dead.offset))) is None:
        return False
    if dead.stage == "intake":
        batch = Batch([record], dead.offset + 1)
        # A record with no usable time keeps that of its first reading, so an erasure made since covers it.
        then = dataclasses.replace(context, clock=lambda: dead.sent_us or context.clock())
        await run_once(make_intake(then), dead.topic, dead.partition, dead.offset, batch)
        return True
    if (found := _inner.unless_damaged(record)) is None:
        return False
    if isinstance(found, Said):
        found = replace(found, attempt=found.attempt + 1)
    elif isinstance(found, Moved) and topic != dead.topic:
        found = replace(found, generation=topics.generation.number)
    return await _append(context, dead, topic, found)


def _topic_now(context: Context, topic: str) -> str | None:
    """The live generation's topic for the same work, if it reads this one or took over from its layout."""
    live, generations = context.topics, context.generations
    others = [each for each in map(generations.topics, generations.kept) if each.commands != live.commands]
    now = {name: name for name in live.inputs("intake")}
    for each in (*others, live):
        now |= {each.log: live.log, each.extractions: live.extractions, each.commands: live.commands}
    return now.get(topic)


async def _resend_window(context: Context, letter: Letter) -> bool:
    record = await _record(context, Position(context.topics.dead_letters, 0, letter.offset))
    whole = decode_letter(record) if record else None
    if not (isinstance(whole, DeadLetter) and whole.window):
        return False
    again = replace(whole.window, attempt=whole.window.attempt + 1)
    topic = context.topics.windows
    return await _append(context, whole, topic, again if whole.topic == topic else for_another_log(again))


async def _record(context: Context, position: Position) -> Record | None:
    record = await record_at(context.log, *position)
    return record if record and record.offset == position.offset else None


async def _append(context: Context, dead: DeadLetter, topic: str, found: Inner) -> bool:
    if (again := context.ledger.standing(found)) is None:
        return True
    try:
        value = encode(again)
    except Rejected:
        return False
    partition = dead.partition
    if topic != dead.topic:
        if (scope := found.account if isinstance(found, Moved) else dead.scope) is None:
            return False
        partition = partition_of(scope, context.partitions)
    await context.log.append(topic, [Outgoing(partition, dead.scope.key if dead.scope else b"", value)])
    return True


def _erased(context: Context, letter: DeadLetter) -> bool:
    if letter.scope is None:
        return False
    times = [(t.said_us, t.sent_us, t.author) for t in letter.window.turns] if letter.window else []
    return all(
        context.ledger.erased(letter.scope, *each) for each in times or [(letter.sent_us, letter.sent_us, "")]
    )


async def run_once(stage: Stage, topic: str, partition: int, start: int, batch: Batch) -> Checkpoint:
    """Run intake on chosen records, outside any consumer group. The checkpoint that it reaches is not stored."""

    async def commit(*_: object) -> None:
        lease.draining = True

    lease = Lease(partition, {topic: Checkpoint(start, start)}, commit, lambda: None)
    lease.offer(topic, start, batch)
    await stage(lease)
    return lease.checkpoints[topic]


def with_letters(status: Status, letters: Sequence[Letter], topics: Topics) -> Status:
    """The status with the open dead letters counted, and those of files, which no checkpoint counts, in its totals."""
    read = topics.inputs("intake")
    refused = (each.content for each in letters if each.content.stage == "intake")
    of_files = Counter(each.reason for each in refused if each.topic not in read)
    return replace(
        status,
        dead_letters_open=len(letters),
        rejected=status.rejected + of_files.total(),
        dead_letters=status.dead_letters + of_files.total(),
        dead_letters_by_reason=dict(Counter(status.dead_letters_by_reason) + of_files),
    )
