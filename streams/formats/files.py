"""Reading events from a file of any known kind, a piece at a time. The kind is told from the bytes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from afterword.errors import Rejected
from streams.formats.archives import CHUNK_BYTES, documents
from streams.formats.dates import Dates
from streams.formats.encodings import as_utf8, lines, peek
from streams.formats.events import Event, decode_plain, read_list, read_object
from streams.formats.limits import MAX_CONVERSATION_BYTES, MAX_EVENT_BYTES, too_large
from streams.formats.mapping import Field, Mapping
from streams.formats.shapes import Found, to_events
from streams.formats.splitting import split_items
from streams.formats.tables import HEADER_WITHIN_LINES, Header, find_header, read_rows
from streams.formats.values import parse_json

UNNAMED_SESSION = "(unnamed)"
"""Of the rows of a table that has no column for sessions."""

_STARTS_AS_JSON = re.compile(rb'\s*(?:\{|\[\s*(?:[\[\]{"]|\d+\s*[,\]]|$))')
_OBJECT_LINE = re.compile(rb"^\{.*\}[ \t]*$", re.MULTILINE)


class Place(NamedTuple):
    line: int
    """0 for the document as a whole."""
    member: str = ""
    """The document's name in a zip."""
    item: int = 0
    """In an array, whose items may share a line."""

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.member, self.line) if part)


_Placed = Iterator[tuple[Place, Event | Rejected]]


@dataclass
class Reading:
    """What a person may have to say about a file."""

    encoding: str | None = None
    dates: Dates = field(default_factory=Dates)
    fields: dict[Field, str] = field(default_factory=dict)
    """Column names, or paths into JSON."""
    on_guess: Callable[[str], None] = lambda encoding: None


def read_events(file: BinaryIO, reading: Reading | None = None) -> Iterator[tuple[Place, Event | Rejected]]:
    """Each event of a seekable file, not yet checked, or why that place is bad."""
    reading = reading or Reading()
    try:
        for member, chunks in documents(file):
            try:
                for place, event in _read_document(
                    as_utf8(chunks, reading.encoding, reading.on_guess), reading
                ):
                    yield place._replace(member=member) if member else place, event
            except Rejected as error:
                yield Place(0, member), error
    except Rejected as error:
        yield Place(0), error


def _read_document(chunks: Iterator[bytes], reading: Reading) -> _Placed:
    head, chunks = peek(chunks, CHUNK_BYTES)
    if _STARTS_AS_JSON.match(head):
        return _read_items(chunks, reading) if _spans_lines(head) else _read_lines(chunks, reading)
    if header := find_header(head, reading.fields):
        return _read_table(chunks, header, reading)
    if not head.strip() or _OBJECT_LINE.search(head):
        return _read_lines(chunks, reading)
    raise Rejected(
        "unknown_format",
        f"the file is not JSON, and none of its first {HEADER_WITHIN_LINES} lines is a header with columns for"
        " `role` and `content`; name other columns with --field, as in --field content=Body",
    )


def _spans_lines(head: bytes) -> bool:
    """Whether it is an array or indented JSON, rather than JSON Lines whose first line may be broken."""
    first, _, rest = head.strip().partition(b"\n")
    if first.startswith(b"["):
        return not (first.rstrip().endswith(b"]") and rest.lstrip().startswith((b"[", b"{")))
    return bool(rest) and not first.rstrip().endswith(b"}") and not _OBJECT_LINE.search(rest)


def _read_lines(chunks: Iterator[bytes], reading: Reading) -> _Placed:
    for number, line in lines(chunks, MAX_CONVERSATION_BYTES):
        if line is None:
            yield Place(number), too_large("the line", MAX_CONVERSATION_BYTES, "bytes")
        elif line := line.strip(b" \t\x0c\x1a,"):
            for event in _decode(line, reading):
                yield Place(number), event


def _read_items(chunks: Iterator[bytes], reading: Reading) -> _Placed:
    """An export is one long line, so a problem also names its item."""
    for number, (line, item) in enumerate(split_items(chunks), 1):
        for event in [item] if isinstance(item, Rejected) else _decode(item, reading):
            yield (
                Place(line, item=number),
                event if isinstance(event, Event) else Rejected(event.reason, f"item {number}: {event}"),
            )


def _read_table(chunks: Iterator[bytes], header: Header, reading: Reading) -> _Placed:
    implied = {} if header.columns.keys() & {"session_id", "messages"} else {"session_id": UNNAMED_SESSION}
    for line, row in read_rows(lines(chunks, MAX_EVENT_BYTES), header, reading.fields):
        found: Found
        try:
            found = [row] if isinstance(row, Rejected) else to_events(implied | row, reading.dates)
        except Rejected as error:
            found = [error]
        for event in found:
            yield Place(line), event


def _decode(data: bytes, reading: Reading) -> Found:
    if not reading.fields and (event := decode_plain(data)):
        return [event]
    mapping = Mapping(reading.fields) if reading.fields else None
    try:
        value = parse_json(data)
        if _is_bare_conversation(value):
            value = {"messages": value}
        found = (read_list if isinstance(value, list) else read_object)(value, reading.dates, mapping)
    except Rejected as error:
        return [error]
    if len(data) > MAX_EVENT_BYTES and isinstance(value, dict) and "role" in value:
        return [too_large("the event", MAX_EVENT_BYTES, "bytes")]
    return found or ([Rejected("not_an_object", "the event is not a JSON object")] if value == [] else [])


def _is_bare_conversation(value: Any) -> bool:
    """A list of messages with nothing around it."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return not value[0].keys() & {"session_id", "user_id", "messages", "specversion"}
