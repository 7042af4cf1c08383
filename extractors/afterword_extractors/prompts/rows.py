"""The short form of a reply: a row of strings for each item, with whatever is usual left out.

Reply tokens cost several times what prompt tokens do, and in an object the keys outweigh the fact.
A list of lists of strings is also the most that every server's strict mode can enforce without keys.
"""

import re
from typing import Any, get_args

from afterword.records import Kind
from afterword_extractors.llm.dialect import Question

_FLAGS = ("retracts", "adds", "forgets")
_CELLS = ("turn", "quote", "text", "tags", "attribute", "value")
_REQUIRED_CELLS = 3
_DATE = re.compile(r"\d{4}(?:-\d\d){0,2}(?:/\d{4}(?:-\d\d){0,2})?")
_TAG = re.compile(rf"{_DATE.pattern}|\w+")


class RowsQuestion(Question):
    """A question whose items are rows."""

    @property
    def schema(self) -> dict[str, Any]:
        row = {"type": "array", "items": {"type": "string"}}
        return {**super().schema, "properties": {self.key: {"type": "array", "items": row}}}


def fields_of(row: list[Any]) -> dict[str, Any] | None:
    """A claim's row under the names of the long form. None if it is no row."""
    if not _REQUIRED_CELLS <= len(row) <= len(_CELLS):
        return None
    fields = dict(zip(_CELLS, row, strict=False))
    tags = _TAG.findall(str(fields.pop("tags", None) or "").lower())
    meanings = [_meaning(tag) for tag in tags]
    if len(row) == len(_CELLS) - 1 and not all(meanings):
        # The model left out an empty cell of tags, so the attribute and its value came early.
        return fields | {"attribute": row[-2], "value": row[-1]}
    return fields | dict(filter(None, meanings))


def _meaning(tag: str) -> tuple[str, Any] | None:
    if tag in get_args(Kind):
        return "kind", tag
    if tag in _FLAGS:
        return tag, True
    if tag in ("1", "2", "3", "4", "5"):
        return "importance", int(tag)
    return ("date", tag) if _DATE.fullmatch(tag) else None
