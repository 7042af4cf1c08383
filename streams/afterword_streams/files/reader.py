"""Reading events from a file of any known kind, a piece at a time. The kind is told from the bytes."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import msgspec

from afterword.errors import Rejected
from afterword_streams.files.archives import CHUNK_BYTES, documents
from afterword_streams.files.forks import standing_records, standing_rows
from afterword_streams.files.records import with_usual_names
from afterword_streams.files.speakers import Speakers
from afterword_streams.files.splitting import split_items, split_lines
from afterword_streams.files.tables import HEADER_WITHIN_LINES, OTHER_COLUMNS, Header, find_header, read_rows
from afterword_streams.intake.formats.chat_exports import is_open_webui
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.decoding import decode_plain, read_list, read_object
from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.limits import MAX_CONVERSATION_BYTES, MAX_EVENT_BYTES, too_large
from afterword_streams.intake.formats.mapping import Field, Mapping
from afterword_streams.intake.formats.names import is_opted_out
from afterword_streams.intake.formats.shapes import Found, joined
from afterword_streams.intake.formats.values import Object, field_of, parse_json
from afterword_streams.runtime.containment import rejection

UNNAMED_SESSION = "(unnamed)"
"""The session id given to the rows of a table that has no column for sessions."""

_ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32
    cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp932 gb18030 cp949 cp950"""
# Long runs of ASCII, such as the keys of JSON, would outweigh the few letters that show an encoding.
_INSIDE_LONG_ASCII = re.compile(rb"(?<=[ -~\s]{16})[ -~\s]+(?=[ -~\s]{16})")
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_STARTS_AS_JSON = re.compile(rb'\s*(?:\{|\[\s*(?:[\[\]{"]|\d+\s*[,\]]|$))')
_OBJECT_LINE = re.compile(rb"^\{.*\}[ \t]*$", re.MULTILINE)
_EVENT_FIELDS = frozenset(Event.__struct_fields__)
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Place(NamedTuple):
    line: int
    """0 for the document as a whole."""
    member: str = ""
    """The document's name in a zip."""
    item: int = 0
    """The position in a JSON array, whose items may share a line."""

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.member, self.line) if part)


_Records = Iterator[tuple[Place, bytes | Rejected]]
_Placed = Iterator[tuple[Place, Event | Rejected]]


@dataclass
class ReadOptions:
    encoding: str | None = None
    dates: Dates = field(default_factory=Dates)
    fields: dict[Field, str] = field(default_factory=dict)
    """Column names, or paths into JSON."""
    on_guess: Callable[[str], None] = lambda encoding: None
    roles: dict[str, str] = field(default_factory=dict)
    """The role for each of the file's own names."""
    accounts: set[str] | None = None
    """If given, the ids of Open WebUI's accounts are gathered here, and name no user."""
    speakers: Speakers = field(init=False)

    def __post_init__(self) -> None:
        self.speakers = Speakers(self.fields.values(), self.roles)


def read_events(
    file: BinaryIO, options: ReadOptions | None = None
) -> Iterator[tuple[Place, Event | Rejected]]:
    """Each event of a seekable file, not yet checked, or why that place is bad."""
    options = options or ReadOptions()
    try:
        for member, chunks in documents(file):
            try:
                for place, event in joined(_read_document(_as_utf8(chunks, options), options)):
                    yield place._replace(member=member) if member else place, event
            except Rejected as error:
                yield Place(0, member), error
    except Rejected as error:
        yield Place(0), error


def read_json(file: BinaryIO) -> Iterator[Any]:
    """Each top-level object of a seekable file, or element of an array. One that is bad is a `Rejected`."""
    for _, chunks in documents(file):
        head, rest = _take(_as_utf8(chunks, ReadOptions()), CHUNK_BYTES)
        for _, item in split_items(chain([head.removeprefix(codecs.BOM_UTF8)], rest)):
            try:
                yield item if isinstance(item, Rejected) else parse_json(item)
            except Rejected as error:
                yield error


def _as_utf8(chunks: Iterator[bytes], options: ReadOptions) -> Iterator[bytes]:
    """The document in UTF-8, with LF at the end of its lines."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    return (newlines.decode(text).encode(errors="surrogateescape") for text in _as_text(chunks, options))


def _as_text(chunks: Iterator[bytes], options: ReadOptions) -> Iterator[str]:
    """ASCII reads alike in every encoding, so chardet is asked at the first chunk that is not ASCII."""
    for chunk in chunks:
        if options.encoding or not chunk.isascii() or b"\0" in chunk:
            head, rest = _take(chain([chunk], chunks), 2 * CHUNK_BYTES)
            encoding = codecs.lookup(options.encoding or _guess_encoding(head)).name
            # Bytes that are not valid are kept, so that their line is refused and not altered.
            errors = "surrogateescape" if encoding.startswith(("utf-8", "cp", "gb")) else "replace"
            pieces: Iterator[bytes] = chain([head], rest)
            if not (options.encoding or encoding.startswith("utf")):
                pieces = (_unless_ambiguous(each, encoding, options) for each in pieces)
            yield from codecs.iterdecode(pieces, encoding, errors)
            return
        yield chunk.decode()


def _guess_encoding(head: bytes) -> str:
    import chardet

    sample = _INSIDE_LONG_ASCII.sub(b"", head)
    found = chardet.detect(sample, max_bytes=4096, include_encodings=_ENCODINGS.split(), compat_names=False)
    return found["encoding"] or "utf-8"


def _unless_ambiguous(chunk: bytes, code_page: str, options: ReadOptions) -> bytes:
    """A code page reads any bytes, so damaged UTF-8 would pass for it and be garbled without an error."""
    mostly_utf8 = [
        2 * len(run.decode(errors="ignore").encode()) > len(run) for run in _NOT_ASCII.findall(chunk)
    ]
    if mostly_utf8 and 2 * sum(mostly_utf8) >= len(mostly_utf8):
        raise Rejected(
            "ambiguous_encoding",
            f"it may be UTF-8 with a damaged byte, or {code_page}; give --encoding utf-8, which refuses only the"
            f" damaged lines, or --encoding {code_page}",
        )
    options.on_guess(code_page)
    return chunk


def _take(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """The first `size` bytes or more, and the rest. An error in reading them is raised by the rest."""
    head = bytearray()
    try:
        while len(head) < size and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Rejected as error:
        chunks = _failing(error)
    return bytes(head), chunks


def _failing(error: Rejected) -> Iterator[bytes]:
    yield b""
    raise error


def _read_document(chunks: Iterator[bytes], options: ReadOptions) -> _Placed:
    head, rest = _take(chunks, CHUNK_BYTES)
    head = head.removeprefix(codecs.BOM_UTF8)
    chunks = chain([head], rest)
    if _STARTS_AS_JSON.match(head):
        return _read_records(_items(chunks) if _spans_lines(head) else _lines(chunks), options)
    if header := find_header(head, options.fields):
        return _read_table(chunks, header, options)
    if not head.strip() or _OBJECT_LINE.search(head):
        return _read_records(_lines(chunks), options)
    raise Rejected(
        "unknown_format",
        f"the file is not JSON, and none of its first {HEADER_WITHIN_LINES} lines is a header with columns for"
        " `role` and `content`, or for `prompt` and `response`; name other columns with --field, as in"
        " --field content=Body",
    )


def _spans_lines(head: bytes) -> bool:
    """Whether it is an array or indented JSON, rather than JSON Lines whose first line may be broken."""
    first, _, rest = head.strip().partition(b"\n")
    if first.startswith(b"["):
        return not (first.rstrip().endswith(b"]") and rest.lstrip().startswith((b"[", b"{")))
    return bool(rest) and not first.rstrip().endswith(b"}") and not _OBJECT_LINE.search(rest)


def _lines(chunks: Iterator[bytes]) -> _Records:
    for number, line in split_lines(chunks, MAX_CONVERSATION_BYTES):
        if line is None:
            yield Place(number), too_large("the line", MAX_CONVERSATION_BYTES, "bytes")
        elif line := line.strip(b" \t\x0c\x1a,"):
            yield Place(number), line


def _items(chunks: Iterator[bytes]) -> _Records:
    for number, (line, item) in enumerate(split_items(chunks), 1):
        yield Place(line, item=number), item


def _read_records(records: _Records, options: ReadOptions) -> _Placed:
    """An export is one long line, so a problem also names its item."""
    for place, record in standing_records(records):
        for event in [record] if isinstance(record, Rejected) else _decode(record, options):
            if isinstance(event, Rejected) and place.item:
                event = Rejected(event.reason, f"item {place.item}: {event}")
            yield place, event


def _read_table(chunks: Iterator[bytes], header: Header, options: ReadOptions) -> _Placed:
    implied = {} if header.columns.keys() & {"session_id", "messages"} else {"session_id": UNNAMED_SESSION}
    mapping = Mapping(roles=options.roles, keeps_type=True) if options.roles else None
    rows = read_rows(split_lines(chunks, MAX_EVENT_BYTES), header, options.fields)
    for line, row in standing_rows(rows) if "parentMessageId" in header.columns else rows:
        if isinstance(row, dict) and row.get("type", "").lower() not in ("erase", "merge"):
            row = implied | row
        for event in [row] if isinstance(row, Rejected) else _read_row(row, options, mapping):
            yield Place(line), event


def _read_row(row: Object, options: ReadOptions, mapping: Mapping | None) -> Found:
    try:
        others = row.pop(OTHER_COLUMNS, {})
        found = read_object(row | {"memory": False} if is_opted_out(row) else row, options.dates, mapping)
        options.speakers.name(others, found)
        return found
    except Exception as error:
        return [rejection(error)]


def _decode(data: bytes, options: ReadOptions) -> Found:
    fields, roles, dates = options.fields, options.roles, options.dates
    mapping = Mapping(fields, roles, keeps_type=not fields) if fields or roles else None
    try:
        # An event with no `timestamp` may have its time under another name.
        if (
            not mapping
            and (event := decode_plain(data))
            and event.timestamp
            and _fields_of(data).keys() <= _EVENT_FIELDS
        ):
            return [event]
        value = parse_json(data)
        if _is_bare_conversation(value):
            value = {"messages": value}
        if isinstance(value, list):
            found = read_list([_usual(each, options) for each in value], dates, mapping)
        else:
            found = read_object(_usual(value, options), dates, mapping)
            if isinstance(value, dict) and "messages" not in value:
                options.speakers.name(value, found)
    except Exception as error:
        return [rejection(error)]
    if len(data) > MAX_EVENT_BYTES and isinstance(value, dict) and "role" in value:
        return [too_large("the event", MAX_EVENT_BYTES, "bytes")]
    return found or ([Rejected("not_an_object", "the event is not a JSON object")] if value == [] else [])


def _usual(record: Any, options: ReadOptions) -> Any:
    record = with_usual_names(record, options.dates, mapped=bool(options.fields))
    if options.accounts is not None and field_of(record, "user_id") and is_open_webui(record):
        options.accounts.add(str(record.pop("user_id")))
    return options.speakers.named(record) if isinstance(field_of(record, "messages"), list) else record


def _is_bare_conversation(value: Any) -> bool:
    """A list of messages with nothing around it."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return not value[0].keys() & {"session_id", "user_id", "messages", "specversion"}
