"""Cutting a JSON document into its items without decoding it.

A streaming parser would stop at the first fault and could not name its line. Here each item is decoded
alone, so a bad one costs only itself, and one past the limit is never held whole.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from afterword.errors import Rejected
from afterword_streams.files.archives import CHUNK_BYTES
from afterword_streams.intake.formats.limits import MAX_CONVERSATION_BYTES, MAX_DEPTH, too_large

Piece = tuple[int, bytes | Rejected]

_HOPELESS_DEPTH = 100_000
"""An item nested deeper than this ends the reading of its file."""

_IN_STRING = rb'(?:[^"\\\n]++|\\.)*+'
_REST_OF_STRING = re.compile(_IN_STRING)
_NO_BRACKET = rb'[^"\[\]{}\n]++|\n(?![ \t]*+(?:\{|\Z))|"' + _IN_STRING + b'"'
_TO_BRACKET = re.compile(rb"(?:%s|[\[{](?:%s)*+[\]}])*+" % (_NO_BRACKET, _NO_BRACKET))
"""Skips to the next bracket, passing innermost pairs whole. It also stops before a line that may open with `{`."""
_BLANKS = re.compile(rb"[ \t]*+")
_SEPARATORS = re.compile(rb"[\s,]*+")
_SCALAR = re.compile(rb'(?:[^",\[\]{}\n]++|"' + _IN_STRING + rb'"?)++|.')


def split_lines(chunks: Iterable[bytes], limit: int) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines without their ends. One past the limit is None, and is never held whole."""
    number, start, too_long = 0, bytearray(), False
    for chunk in chain(chunks, [b"\n"]):
        if len(chunk) >= CHUNK_BYTES and chunk.isspace() and not (start or too_long):
            number += chunk.count(b"\n")
            continue
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            number += 1
            if start:
                line, start = bytes(start) + line, bytearray()
            yield number, None if too_long or len(line) > limit else line.removeprefix(codecs.BOM_UTF8)
            too_long = False
        start += rest
        if too_long or len(start) > limit:
            start, too_long = bytearray(), True


def split_items(chunks: Iterable[bytes]) -> Iterator[Piece]:
    """The elements of top-level arrays, and top-level objects, each with the line on which it starts."""
    splitter = _Splitter()
    for chunk in chunks:
        yield from splitter.feed(chunk)
    if splitter.brackets or splitter.in_array:
        line = splitter.item_line if splitter.brackets else splitter.line
        yield line, Rejected("not_json", "the JSON is cut short, or a bracket here is never closed")


class _Splitter:
    def __init__(self) -> None:
        self.line = self.item_line = 1
        self.brackets = bytearray()
        """The brackets that are open within the current item."""
        self._column = self._item_column = 0
        self._indent: int | None = None
        """The indentation read so far on an item's current line, or None once its text has begun."""
        self._last_mark = b""
        self.in_array = self._in_string = self._escaped = self._too_large = False
        self._item = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Piece]:
        at = 0
        while at < len(chunk):
            start = at
            if self.brackets:
                at = self._scan(chunk, at)
                self._keep(chunk[start:at])
                if not self.brackets:
                    yield self.item_line, self._finish()
            elif (at := _end(_SEPARATORS, chunk, at)) == start:
                if self._open_or_close(chunk[at]):
                    at += 1
                else:
                    at = _end(_SCALAR, chunk, at)
                    yield self.line, Rejected("not_an_object", "the event is not a JSON object")
            self.line += chunk.count(b"\n", start, at)
            line_start = chunk.rfind(b"\n", start, at) + 1
            self._column = at - line_start if line_start else self._column + at - start

    def _open_or_close(self, byte: int) -> bool:
        if byte == b"[]"[self.in_array]:
            self.in_array = not self.in_array
        elif byte in b"[{":
            self.item_line, self._item_column, self._last_mark = self.line, self._column, bytes([byte])
            self.brackets.append(byte)
            self._item.append(byte)
        else:
            return False
        return True

    def _scan(self, chunk: bytes, at: int) -> int:
        """To the end of the item or of the chunk. A line end closes a string that was left open."""
        while self.brackets and at < len(chunk):
            if self._indent is not None:
                at = self._start_line(chunk, at, self._indent)
                continue
            if self._in_string:
                at = _end(_REST_OF_STRING, chunk, at + self._escaped)
                stop = chunk[at : at + 1]
                self._escaped, self._in_string = stop == b"\\", stop in (b"\\", b"")
            else:
                start, at = at, _end(_TO_BRACKET, chunk, at)
                stop = chunk[at : at + 1]
                self._in_string = stop == b'"'
                self._last_mark = chunk[start : at + 1].rstrip()[-1:] or self._last_mark
                self._nest(stop)
            self._indent = 0 if stop == b"\n" else None
            at += len(stop)
        return at

    def _nest(self, mark: bytes) -> None:
        if mark in (b"]", b"}"):
            self.brackets.pop()
        elif mark in (b"[", b"{"):
            self.brackets += mark
            if len(self.brackets) > _HOPELESS_DEPTH:
                raise Rejected(
                    "too_deep", f"line {self.item_line} is nested more than {MAX_DEPTH} levels deep"
                )

    def _start_line(self, chunk: bytes, at: int, indent: int) -> int:
        """An item that was left open ends before a `{` that is indented like it and cannot be part of it.

        Indentation alone would cut valid JSON: PostgreSQL indents the elements of all arrays alike.
        """
        end = _end(_BLANKS, chunk, at)
        indent += end - at
        self._indent = indent if end == len(chunk) else None
        value_may_follow = self._last_mark in ((b"[", b",") if self.brackets.endswith(b"[") else (b":",))
        if chunk.startswith(b"{", end) and indent <= self._item_column and not value_may_follow:
            self.brackets.clear()
        return end

    def _keep(self, part: bytes) -> None:
        self._item += part
        if len(self._item) > MAX_CONVERSATION_BYTES:
            self._item, self._too_large = bytearray(), True

    def _finish(self) -> bytes | Rejected:
        item, dropped = self._item, self._too_large
        self._item, self._too_large = bytearray(), False
        return too_large("the item", MAX_CONVERSATION_BYTES, "bytes") if dropped else bytes(item)


def _end(pattern: re.Pattern[bytes], chunk: bytes, at: int) -> int:
    match = pattern.match(chunk, at)
    return match.end() if match else at
