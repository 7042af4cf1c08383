"""CSV and TSV: one turn or one exchange a row, under a header that is found by its column names."""

import contextlib
import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from afterword.errors import Rejected
from afterword_streams.files.records import PROMPT_NAMES, RESPONSE_NAMES, SPEAKER_NAMES
from afterword_streams.intake.formats.limits import MAX_EVENT_BYTES, too_large
from afterword_streams.intake.formats.mapping import Field
from afterword_streams.intake.formats.messages import known_role
from afterword_streams.intake.formats.names import OPT_OUT_NAMES, TIME_NAMES, plain_name
from afterword_streams.intake.formats.unread import NAMESPACE_NAMES
from afterword_streams.intake.formats.values import Object, parse_embedded

HEADER_WITHIN_LINES = 50
OTHER_COLUMNS = "other columns"
"""Where a row keeps the cells that are no field of an event."""

Lines = Iterator[tuple[int, bytes | None]]

_SEPARATORS = ",;\t|"
_LINE_OVERHEAD_BYTES = 64
_NAMES = {
    "tenant_id": "tenantid tenant",
    "user_id": "userid user customerid",
    "type": "type",
    "session_id": "sessionid conversationid threadid chatid messagetreeid session conversation thread",
    "turn_id": "turnid messageid",
    "role": "role sender author from speaker",
    "name": f"name {SPEAKER_NAMES} speaker sender author",
    "content": "content text message messagetext body utterance",
    "messages": "messages",
    "timestamp": TIME_NAMES,
    "time_of_day": "time",
    "memory": "memory",
    "memory_id": "memoryid",
    "from_user_id": "fromuserid",
    "origin": "origin",
    "attribute": "attribute",
    "value": "value",
    "memory_all": "memoryall",
    **{name: name for name in NAMESPACE_NAMES if name != "memorynamespace"},
    "memory_namespace": "memorynamespace",
    "memory_group": "memorygroup",
    "memory_tags": "memorytags",
    "isCreatedByUser": "iscreatedbyuser",
    "parentMessageId": "parentmessageid parentmessageuuid",
    **{name: name for name in OPT_OUT_NAMES},
}
"""Column names, best first. A bare `id` may be the conversation's, and its turns would then be duplicates."""
_TEXTS = ("content", "prompt", "response")
_NEVER_CUT_OFF = ("memory", "memory_namespace", "memory_group", *OPT_OUT_NAMES)
_NULLS = ("", "NULL", "null", "\\N", "NaN", "nan", "N/A", "#N/A")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_WHOLE_NUMBER = re.compile(r"\d{1,15}\.0")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]


def find_header(head: bytes, named: dict[Field, str]) -> Header | None:
    """The row with the most known names, among those that could head a table of turns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_EVENT_BYTES))
    found = []
    rows = head.decode(errors="replace").split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    for line, text in enumerate(rows, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            columns = _columns(cells, named)
            if _holds_turns(columns) or {"prompt", "response"} <= columns.keys():
                found.append(Header(line, separator, cells, columns))
    return max(found, key=lambda header: len(header.columns), default=None)


def _holds_turns(columns: dict[str, int]) -> bool:
    says_who = columns.keys() & {"role", "type", "isCreatedByUser"}
    return "messages" in columns or ("content" in columns and bool(says_who))


def read_rows(
    lines: Lines, header: Header, named: dict[Field, str]
) -> Iterator[tuple[int, Object | Rejected]]:
    """Each row as the fields of an event."""
    for wanted, name in named.items():
        if wanted not in header.columns:
            raise Rejected(
                "unknown_format", f"the header lacks the column that --field {wanted}={name} names"
            )
    names = [plain_name(cell) for cell in header.cells]
    for field, index in header.columns.items():
        if names.count(names[index]) > 1:
            raise Rejected("unknown_format", f"two columns have the name of `{field}`; rename one")
    for line, cells in _Rows((each for each in lines if each[0] > header.line), header):
        if isinstance(cells, Rejected):
            yield line, cells
        elif cells != header.cells and not _is_blank_or_comment(cells):
            yield line, _fields(cells, header)


def _is_blank_or_comment(cells: list[str]) -> bool:
    filled = sum(bool(cell.strip()) for cell in cells)
    return filled == 0 or (filled == 1 and cells[0].startswith("#"))


def _columns(cells: list[str], named: dict[Field, str]) -> dict[str, int]:
    free = {plain_name(cell): index for index, cell in enumerate(cells)}
    columns: dict[str, int] = {
        field: free[plain_name(name)] for field, name in named.items() if plain_name(name) in free
    }
    turns = _with_known(columns, _NAMES, free, named)
    if "isCreatedByUser" in turns and "role" not in named:
        turns.pop("role", None)  # LibreChat's `sender` is a name.
    if "user_id" not in turns and "username" in free and "name" not in named:
        turns.setdefault("name", free["username"])
    if _holds_turns(turns) and not {"prompt", "response"} & named.keys():
        return turns
    # Beside a reply, a column such as `message` or `user` holds what the user said.
    sides = {"prompt": f"{PROMPT_NAMES} {_NAMES['content']} user customer", "response": RESPONSE_NAMES}
    others = {field: names for field, names in _NAMES.items() if field not in ("role", "type", "content")}
    return _with_known(columns, sides | others, free, named)


def _with_known(
    given: dict[str, int], known: dict[str, str], free: dict[str, int], named: dict[Field, str]
) -> dict[str, int]:
    columns = dict(given)
    for field, names in known.items():
        for name in names.split():
            if (
                field not in columns
                and field not in named
                and name in free
                and free[name] not in columns.values()
            ):
                columns[field] = free[name]
    return columns


def _fields(cells: list[str], header: Header) -> Object | Rejected:
    text_column = next(
        header.columns[each] for each in ("prompt", "content", "messages") if each in header.columns
    )
    if len(cells) <= text_column or any(cell.strip() for cell in cells[len(header.cells) :]):
        detail = f"the row has {len(cells)} cells and the header has {len(header.cells)}"
        return Rejected("bad_row", detail + "; text that holds the separator needs quotes")
    row: Object = {}
    for field, index in header.columns.items():
        if index >= len(cells) and (field.endswith("_id") or field in _NEVER_CUT_OFF):
            return Rejected("bad_row", f"the row ends before the column of `{field}`")
        cell = cells[index].strip() if index < len(cells) else ""
        if field.endswith("_id") and _ROUNDED_NUMBER.fullmatch(cell):
            return Rejected(
                "invalid_field", f"a spreadsheet has rounded `{field}`; format that column as text"
            )
        if field in _TEXTS:
            row[field] = _content(cell)
        elif cell not in _NULLS:
            # pandas writes 12 as 12.0 in a column that has gaps.
            row[field] = cell[:-2] if field.endswith("_id") and _WHOLE_NUMBER.fullmatch(cell) else cell
    if "timestamp" in row and ":" not in row["timestamp"] and _TIME_OF_DAY.match(row.get("time_of_day", "")):
        row["timestamp"] += " " + row["time_of_day"]
    if known_role(row.get("name")):
        del row["name"]
    others = {
        name: cell.strip()
        for n, (name, cell) in enumerate(zip(header.cells, cells, strict=False))
        if n not in header.columns.values() and cell.strip() not in _NULLS
    }
    is_act = row.get("type", "").lower() in (
        "erase",
        "delete",
        "merge",
    )  # Any column may be meant to narrow it.
    return others | row if is_act else row | {OTHER_COLUMNS: others}


def _content(cell: str) -> Any:
    """A database dump holds a list of parts as JSON."""
    if cell.startswith("[{"):
        with contextlib.suppress(Rejected):
            parts = parse_embedded(cell)
            if all(isinstance(part, dict) and "type" in part for part in parts):
                return parts
    return None if cell in ("", "\\N") else cell


class _Rows:
    """Rows of cells. A quote that is never closed costs its own line, and the lines it swallowed are read again."""

    def __init__(self, lines: Lines, header: Header) -> None:
        self._lines, self._header = lines, header
        self._again: deque[tuple[int, bytes | None]] = deque()
        self._taken: list[tuple[int, bytes | None]] = []
        self._size = 0
        self._allowance = 4 * MAX_EVENT_BYTES
        """Bytes that may be read again. It grows with the file, which keeps the work linear."""

    def __iter__(self) -> Iterator[tuple[int, list[str] | Rejected]]:
        reader = csv.reader(
            iter(self._next_line, None), delimiter=self._header.separator, skipinitialspace=True, strict=True
        )
        while True:
            self._taken, self._size = [], 0
            row: list[str] | Rejected
            try:
                row = next(reader)
            except StopIteration:
                return
            except (csv.Error, Rejected) as error:
                if isinstance(error, Rejected) and error.reason == "damaged":
                    raise
                row = self._recover(error)
                reader = csv.reader(iter(self._next_line, None), reader.dialect)
            else:
                if unquoted := self._unquoted_rows():
                    yield from unquoted
                    continue
            yield self._taken[0][0], row

    def _unquoted_rows(self) -> list[tuple[int, list[str]]]:
        """Stray quotes in two rows of TSV can pair up, and would make one cell of all between them."""
        if len(self._taken) == 1:
            return []
        filled = [(number, line) for number, line in self._taken if line and not line.isspace()]
        if not all(self._is_whole_tsv_row(line) for _, line in filled):
            return []
        return [(number, line.decode().split("\t")) for number, line in filled]

    def _is_whole_tsv_row(self, line: bytes) -> bool:
        return self._header.separator == "\t" and line.count(b"\t") == len(self._header.cells) - 1

    def _next_line(self) -> str | None:
        if self._again:
            number, line = self._again.popleft()
        elif (following := next(self._lines, None)) is None:
            return None
        else:
            number, line = following
            self._allowance += len(line or b"")
        self._taken.append((number, line))
        self._size += len(line or b"") + _LINE_OVERHEAD_BYTES
        if line is None or self._size > MAX_EVENT_BYTES:
            raise too_large("the row", MAX_EVENT_BYTES, "bytes")
        try:
            return line.decode() + "\n"
        except UnicodeDecodeError:
            raise Rejected("bad_row", "the row is not valid UTF-8") from None

    def _recover(self, error: csv.Error | Rejected) -> list[str] | Rejected:
        (_, first), *swallowed = self._taken
        self._allowance -= self._size
        if self._allowance < 0 and swallowed:
            return Rejected("bad_row", f"the quotes from here to line {swallowed[-1][0]} do not pair up")
        self._again.extendleft(reversed(swallowed))
        if isinstance(error, Rejected) and not swallowed:
            return error
        # Much TSV is written with no quoting, so its quotes are part of the text.
        if first and self._is_whole_tsv_row(first):
            return first.decode().split("\t")
        return Rejected(
            "bad_row", "a quote is not closed, or text follows it; write a quote inside a cell twice"
        )
