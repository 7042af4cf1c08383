"""Files that hold a conversation's tree as one message a row or a record. Only one branch of it stands."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, TypeVar

from afterword.errors import Rejected
from afterword_streams.intake.formats.branches import LEFT_BEHIND, last_branch
from afterword_streams.intake.formats.values import Object, field_of, parse_json

_Place = TypeVar("_Place")
_Rows = Iterator[tuple[int, Object | Rejected]]

_PARENT = "parentMessageId"


def standing_rows(rows: _Rows) -> _Rows:
    """Of the adjacent rows of each conversation, those that stand, and a `delete` for those left behind."""

    def owner(numbered: tuple[int, Object | Rejected]) -> list[Any]:
        row = numbered[1]
        if isinstance(row, dict):
            last[:] = map(row.get, ("tenant_id", "user_id", "session_id"))
        return list(last)

    last: list[Any] = []
    for _, group in groupby(rows, owner):
        conversation = list(group)
        rows_of = [row | {"line": line} if isinstance(row, dict) else row for line, row in conversation]
        kept = {row["line"]: row for row in last_branch(rows_of, _PARENT) if isinstance(row, dict)}
        for line, row in conversation:
            if isinstance(row, Rejected):
                yield line, row
            elif line in kept:
                yield line, row | {"type": "delete"} if LEFT_BEHIND in kept[line] else row


def standing_records(
    records: Iterator[tuple[_Place, bytes | Rejected]],
) -> Iterator[tuple[_Place, bytes | Rejected]]:
    """LibreChat's lone messages are held to the end of the file, since its database interleaves conversations."""
    conversations: dict[str, list[Object]] = defaultdict(list)
    for place, record in records:
        if isinstance(record, bytes) and (node := _node(record)):
            conversations[str(node["conversationId"])].append(node | {"record": (place, record)})
        else:
            yield place, record
    for nodes in conversations.values():
        for each in last_branch(nodes, _PARENT):
            place, data = each["record"]
            yield (
                place,
                json.dumps(parse_json(data) | {"type": "delete"}).encode() if LEFT_BEHIND in each else data,
            )


def _node(record: bytes) -> Object | None:
    """What places a lone message in its tree."""
    if b'"isCreatedByUser"' in record:
        with contextlib.suppress(Rejected):
            if field_of(message := parse_json(record), "isCreatedByUser") is not None:
                names = "conversationId", "messageId", _PARENT, "isCreatedByUser", "createdAt"
                return {name: message.get(name) for name in names}
    return None
