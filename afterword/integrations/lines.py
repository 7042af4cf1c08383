"""A memory as one line of Markdown, and back. Its words cannot start a line, a tag, a link or a comment."""

import re
import unicodedata
from typing import NamedTuple

from afterword.memory import Memory
from afterword.records import USER

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_CHARACTERS = {entity: character for character, entity in _ENTITIES.items()}
_SIGNS = "\\[]`*#"
_SPECIAL = re.compile(r"[^ -~]|[<>\\\[\]`*]|&(?=#?\w+;)|^#")
_ESCAPED = re.compile(rf"\\([{re.escape(_SIGNS)}])|{'|'.join(_CHARACTERS)}")
_BULLET = re.compile(r"(?:[-*+]|\d{1,3}[.)])(?:\s+|$)")
_HEADING = re.compile(r"#{1,6}(?:\s|$)")
_NOTES = re.compile(r"<!--([^<>]*)>?")
_ID = re.compile(r"\bid ([0-9a-f-]{36}) --$")


class Line(NamedTuple):
    text: str
    id: str | None


def to_line(memory: Memory) -> str:
    notes = [memory.valid_from.date().isoformat()]
    if memory.valid_to:
        notes.append(f"until {memory.valid_to.date()}")
    if memory.subject != USER:
        notes.append(f"said by {escaped(memory.subject)}")
    if memory.happened_on:
        notes.append(f"event on {escaped(memory.happened_on)}")
    if memory.status != "current":
        notes.append(memory.status)
    return f"- {escaped(memory.text)} <!-- {', '.join(notes)}, id {memory.id} -->"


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
        plain = _ESCAPED.sub(lambda match: match[1] or _CHARACTERS[match[0]], text)
        if any(map(str.isalnum, plain)):
            found.append(Line(plain, ids[0] if ids else None))
    return found


def escaped(text: str) -> str:
    visible = "".join(each for each in text if each.isprintable() or each.isspace() or each in "\u200c\u200d")
    return _SPECIAL.sub(_escape, " ".join(visible.split()))


def _escape(match: re.Match[str]) -> str:
    """A wide or small bracket counts as the one that a tokeniser may fold it to."""
    folded = unicodedata.normalize("NFKC", match[0])
    return _ENTITIES.get(folded) or ("\\" + folded if folded in _SIGNS else match[0])
