"""A memory as one line of Markdown, and back. Its words cannot start a line, a tag, a link or a comment."""

import html
import re
from typing import NamedTuple

from afterword.memory import RECAP_LABELS, Memory, label
from afterword.records import USER
from afterword.views.markdown import escape

_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])|&(?:lt|gt|#\d{1,6});")
_BULLET = re.compile(r"(?:[-*+]|\d{1,3}[.)])(?:\s+|$)")
_HEADING = re.compile(r"#{1,6}(?:\s|$)")
_NOTES = re.compile(r"<!--([^<>]*)>?")
_ID = re.compile(r"\bid ([0-9a-f-]{36}) --$")


class Line(NamedTuple):
    text: str
    id: str | None


def to_line(memory: Memory, label_first: bool = False) -> str:
    """A line that may be edited has only the memory's text outside its comment."""
    opening = f"{label(memory)}: ".removeprefix(": ") if label_first else ""
    notes = [memory.valid_from.date().isoformat()]
    if memory.recap and not label_first:
        notes.append(RECAP_LABELS[memory.recap].lower())
    if memory.times > 1:
        notes.append(f"{memory.times} times")
    if memory.valid_to:
        notes.append(f"until {memory.valid_to.date()}")
    if memory.group:
        notes.append(f"group {escape(memory.group)}")
    if memory.group and memory.user_id and memory.user_id != memory.subject:
        notes.append(f"member {escape(memory.user_id)}")
    if memory.subject != USER:
        notes.append(f"said by {escape(memory.subject)}")
    if memory.happened_on:
        notes.append(f"event on {escape(memory.happened_on)}")
    if memory.status != "current":
        notes.append(memory.status)
    return f"- {opening}{escape(memory.text)} <!-- {', '.join(notes)}, id {memory.id} -->"


def read_lines(markdown: str) -> list[Line]:
    """The lines that say something. Headings, rules and comments do not."""
    found = []
    for line in markdown.split("\n"):
        ids = [match[1] for notes in _NOTES.findall(line) if (match := _ID.search(notes))]
        text = " ".join(_NOTES.sub(" ", line).split())
        if _HEADING.match(text):
            continue
        if bullet := _BULLET.match(text):
            text = text[bullet.end() :]
        plain = _ESCAPED.sub(lambda match: match[1] or html.unescape(match[0]), text)
        if any(map(str.isalnum, plain)):
            found.append(Line(plain, ids[0] if ids else None))
    return found
