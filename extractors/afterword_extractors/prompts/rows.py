"""The form of a reply: a row of strings for each item, with whatever is usual left out.

Reply tokens cost several times what prompt tokens do, so a row has no keys, no quote, and nothing else that code
can work out. A list of lists of strings is also the most that every server's strict mode can enforce without keys.
"""

import re
from typing import Any, NamedTuple

from afterword.records import Claim, Window
from afterword_core.rules.off_record import ATTRIBUTE as OFF_RECORD
from afterword_extractors.language.dates import written_dates
from afterword_extractors.llm.dialect import Question

_CELLS = ("line", "tags", "text", "attribute", "value")
_KINDS: dict[str, dict[str, Any]] = {
    "f": {"kind": "fact"},
    "p": {"kind": "preference"},
    "e": {"kind": "episode"},
    "i": {"kind": "instruction"},
    "a": {"kind": "episode", "recap": "reply"},
    "s": {"kind": "episode", "recap": "chat"},
}
_TAGS: dict[str, dict[str, Any]] = {
    **_KINDS,
    **{kind: {"kind": kind} for kind in ("fact", "preference", "episode", "instruction")},
    **{str(level): {"importance": level / 5} for level in range(1, 6)},
    "off": {"forgets": True, "attribute": OFF_RECORD},
    "also": {"adds": True},
    "ended": {"retracts": True},
    "forget": {"forgets": True},
    "order": {"held": "planted_action"},
}
_TAG = re.compile(r"[a-z]+|\d")
_USUAL_IMPORTANCE = 0.6


class RowsQuestion(Question):
    """A question whose items are rows."""

    @property
    def schema(self) -> dict[str, Any]:
        row = {"type": "array", "items": {"type": "string"}}
        return {**super().schema, "properties": {self.key: {"type": "array", "items": row}}}


class Row(NamedTuple):
    """A claim as the model gave it. Nothing in it has been checked."""

    line: int
    tags: tuple[str, ...]
    text: str
    attribute: str = ""
    value: str = ""

    def claim(self, window: Window) -> Claim:
        """With no quote yet: the guards find that."""
        fields: dict[str, Any] = {
            "importance": _USUAL_IMPORTANCE,
            "attribute": self.attribute,
            "value": self.value,
        }
        for tag in self.tags:
            fields |= _TAGS.get(tag, {})
        periods = [period for _, period in written_dates(self.text)]
        is_state = self.attribute and self.value and not (periods or "recap" in fields)
        if is_state and fields.get("kind") == "episode":
            fields["kind"] = "fact"  # It has a value and no date, so the next value must be able to end it.
        if "off" in self.tags:
            fields["value"] = self.text.strip().lower()
        return Claim(
            self.text,
            window.cite(min(max(self.line, 0), len(window.turns) - 1), ""),
            happened_on=max(periods, key=lambda each: each.last).iso if periods else None,
            **fields,
        )


def read_row(item: object) -> Row | None:
    """None if it is no row. Servers that do not enforce the schema give nulls, numbers, and objects for rows."""
    if isinstance(item, dict):
        item = [item.get(name) for name in _CELLS]
    if not isinstance(item, list) or not 3 <= len(item) <= len(_CELLS):
        return None
    if item[2] is None or not all(isinstance(cell, str | int | float | None) for cell in item):
        return None
    line, tags, *cells = ("" if cell is None else str(cell) for cell in item)
    number = re.match(r"\d{1,6}", line)
    return Row(int(number[0]), tuple(_TAG.findall(tags.lower())), *cells) if number else None
