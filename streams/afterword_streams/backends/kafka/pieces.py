"""A record that is larger than its topic allows travels as several, and is whole again before any stage sees it.

Each piece is a line of JSON and then a slice of the value. The last piece has the record's key, and stands for the
record: it gives it its offset and time, and says where the first piece lies. Readers pass over the others, as over
transaction markers. So other writers may come between pieces, a checkpoint may fall between them, and the pieces
of a writer that died are never read.
"""

import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from afterword_streams.log.protocol import MAX_RECORD_BYTES, Batch, Record, Span

_MARK = b'{"type":"piece.v1",'
_HEADER_BYTES = 256

Read = Callable[[Span], AsyncGenerator[Batch]]
"""Reads one partition as the broker has it."""


class _Header(msgspec.Struct, tag="piece.v1", omit_defaults=True):
    id: str
    index: int
    first: int | None = None
    """Only on the last piece: the offset of the first."""


class _Whole(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


_decode_header = msgspec.json.Decoder(_Header).decode


async def send_in_pieces(
    key: bytes, value: bytes, room: int, send: Callable[[bytes, bytes], Awaitable[int]]
) -> int:
    """`send` writes a key and a value of `room` bytes at most, and returns their offset. So does this."""
    id, size = secrets.token_hex(8), room - len(key) - _HEADER_BYTES
    *slices, last = (value[start : start + size] for start in range(0, len(value), size))
    # Each has a key of its own, so that compaction keeps them all.
    offsets = [await send(b"%s/%d" % (key, n), _piece(_Header(id, n), each)) for n, each in enumerate(slices)]
    return await send(key, _piece(_Header(id, len(slices), offsets[0]), last))


async def joined(batch: Batch, read: Read) -> Batch:
    """With whole records in place of pieces. One whose first pieces have been deleted counts as expired."""
    if not [record for record in batch.records if (value := record.value) and value.startswith(_MARK)]:
        return batch
    records, expired = list[Record](), batch.expired
    for record in batch.records:
        if (header := _header(record)) is None:
            records.append(record)
        elif header.first is not None:
            if whole := await _join(record, header, Span(max(0, header.first), record.offset), read):
                records.append(whole)
            else:
                expired += 1
    return Batch(records, batch.end, expired)


async def _join(last: Record, header: _Header, span: Span, read: Read) -> Record | None:
    value, count = bytearray(), 0
    async with aclosing(read(span)) as batches:
        async for batch in batches:
            for record in batch.records:
                if _header(record) == _Header(header.id, count):
                    value += _slice(record)
                    count += 1
                if not count or len(value) > MAX_RECORD_BYTES:
                    return None
                if count == header.index:
                    return _Whole(last.offset, last.timestamp, last.key, bytes(value + _slice(last)))
    return None


def _piece(header: _Header, data: bytes) -> bytes:
    return b"%s\n%s" % (msgspec.json.encode(header), data)


def _header(record: Record) -> _Header | None:
    if not (record.value and record.value.startswith(_MARK)):
        return None
    try:
        return _decode_header(record.value[:_HEADER_BYTES].partition(b"\n")[0])
    except ValueError:
        return None


def _slice(record: Record) -> bytes:
    return (record.value or b"").partition(b"\n")[2]
