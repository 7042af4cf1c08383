"""The `trace` topic: the arbiter's refusals, and where a session's records lie, for each block of a thousand.

The stage that reads a topic indexes it on the way. The index only saves reading. Whatever it does not cover, such as
the newest records, or a block whose owner crashed, is read in full.
"""

import asyncio
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
import structlog

from afterword.errors import AfterwordError
from afterword.records import Scope
from afterword.trace import ArbiterAnswer
from afterword_streams.log.protocol import Batch, Log, Outgoing, Record, Span, encode
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease, Stage

logger = structlog.get_logger()

BLOCK_RECORDS = 1000
BLOCK_BYTES = 2**20
_LAST_WRITE_SECONDS = 1
_ROW = struct.Struct("<4sHH")
"""The hash of a label, and its first and last offset, counted from the start of the block."""

Label = tuple[bytes, str]
"""A record's key, with the id of its session or, for an extraction, of its window."""
ANY_SESSION = ""


class Block(msgspec.Struct, tag="trace-index.v1"):
    topic: str
    partition: int
    start: int
    end: int
    rows: bytes
    by_user: bool = False
    """Whether each key also has a row for `ANY_SESSION`."""


class _Labelled(msgspec.Struct, gc=False):
    session_id: str = ""
    window_id: str = ""
    skipped: "_Labelled | None" = None


_decode_labelled = msgspec.json.Decoder(_Labelled).decode


def label_of(record: Record) -> Label:
    try:
        found = _decode_labelled(record.value or b"")
    except (ValueError, RecursionError):
        return b"", ""
    return record.key or b"", found.window_id or (found.skipped or found).session_id


def _hash(label: Label) -> bytes:
    return zlib.crc32(label[0] + label[1].encode()).to_bytes(4)


class Indexer:
    """Cuts the batches of one partition, given in order from `start`, into blocks."""

    def __init__(self, topic: str, partition: int, start: int, by_user: bool = False) -> None:
        self._topic, self._partition, self._by_user = topic, partition, by_user
        self._start = self._end = start
        self._bytes = 0
        self._first: dict[Label, int] = {}
        self._last: dict[Label, int] = {}

    def add(self, batch: Batch) -> list[Block]:
        """Returns the blocks that it filled."""
        full = []
        for record in batch.records:
            offset = record.offset
            if offset - self._start >= BLOCK_RECORDS or self._bytes >= BLOCK_BYTES:
                self._end = offset
                full += self.close()
            label = label_of(record)
            self._first.setdefault(label, offset)
            self._last[label] = offset
            self._bytes += len(record.value or b"")
        self._end = batch.end
        return full

    def close(self) -> list[Block]:
        """The block so far, unless it is empty."""
        start, first, last = self._start, self._first, self._last
        for (key, id), offset in list(first.items()) if self._by_user else ():
            user = key, ANY_SESSION
            first[user], last[user] = (
                min(offset, first.get(user, offset)),
                max(last[key, id], last.get(user, 0)),
            )
        rows = b"".join(_ROW.pack(_hash(each), first[each] - start, n - start) for each, n in last.items())
        self._start, self._bytes, self._first, self._last = self._end, 0, {}, {}
        return (
            [Block(self._topic, self._partition, start, self._end, rows, self._by_user)]
            if self._end > start
            else []
        )


def indexing(stage: Stage, log: Log, topics: Topics) -> Stage:
    """The stage, which also indexes what it takes from `log`, `windows` or `extractions`. It never waits for that."""

    async def run(lease: Lease) -> None:
        topic = next((each for each in lease.checkpoints if each in topics.traced), None)
        if topic is None:
            return await stage(lease)
        indexer = Indexer(topic, lease.partition, lease.checkpoints[topic].resume, topic == topics.log)
        writes: set[asyncio.Task[None]] = set()

        def write(blocks: Sequence[Block]) -> None:
            if blocks:
                writes.add(task := asyncio.create_task(_write(log, topics, blocks)))
                task.add_done_callback(writes.discard)

        lease.on_take[topic] = lambda batch: write(indexer.add(batch))
        try:
            await stage(lease)
            write(indexer.close())
            if writes:
                await asyncio.wait(writes, timeout=_LAST_WRITE_SECONDS)
        finally:
            for task in writes:
                task.cancel()

    return run


async def _write(log: Log, topics: Topics, blocks: Sequence[Block]) -> None:
    try:
        await append_to_trace(log, topics, blocks[0].partition, [(b"", each) for each in blocks])
    except AfterwordError as error:
        logger.warning("records stay out of the trace's index", topic=blocks[0].topic, cause=str(error))


async def trace_partition(log: Log, topics: Topics, partition: int) -> int:
    """All generations share `trace`, and one may have more partitions than it."""
    return partition % (await log.partitions(topics.trace) or 1)


async def append_to_trace(
    log: Log, topics: Topics, partition: int, records: Sequence[tuple[bytes, msgspec.Struct]]
) -> None:
    place = await trace_partition(log, topics, partition)
    await log.append(topics.trace, [Outgoing(place, key, encode(each)) for key, each in records])


def spans_to_read(blocks: Iterable[Block], labels: Collection[Label], kept: Span) -> list[Span]:
    """The parts of a partition that may hold these labels. Near ones are joined, since each read has a price."""
    hashes, spans, covered = set(map(_hash, labels)), [], kept.start
    for block in sorted((each for each in blocks if each.end <= kept.end), key=lambda each: each.start):
        spans += [Span(covered, block.start), *_hits(block, hashes)]
        covered = max(covered, block.end)
    joined: list[Span] = []
    for start, end in sorted([*spans, Span(covered, kept.end)]):
        if max(start, kept.start) >= end:
            continue
        if joined and start - joined[-1].end < BLOCK_RECORDS // 4:
            joined[-1] = Span(joined[-1].start, max(end, joined[-1].end))
        else:
            joined.append(Span(max(start, kept.start), end))
    return joined


def _hits(block: Block, hashes: Collection[bytes]) -> Iterator[Span]:
    if any(each in block.rows for each in hashes):
        for hash, first, last in _ROW.iter_unpack(block.rows):
            if hash in hashes:
                yield Span(block.start + first, block.start + last + 1)


class Doubt(msgspec.Struct, array_like=True):
    """A claim that the arbiter did not clear. A refused one leaves nothing in the store, hence this note."""

    mention_id: str
    answer: ArbiterAnswer
    refused: str = ""
    """Why, as a fixed word. Empty if it was kept in the user's own words."""


class Doubts(msgspec.Struct, tag="trace-doubts.v1"):
    generation: int
    doubts: list[Doubt]


async def note_doubts(context: Context, partition: int, found: Sequence[tuple[Scope, list[Doubt]]]) -> None:
    """Most rounds have none, and then nothing is written."""
    number = context.topics.generation.number
    if records := [(scope.key, Doubts(number, doubts)) for scope, doubts in found if doubts]:
        await append_to_trace(context.log, context.topics, partition, records)
