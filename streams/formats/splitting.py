"""Cutting a JSON document into its items without decoding it.

A streaming parser would stop at the first fault and could not name its line. Here each item is decoded
alone, so a bad one costs only itself, and one past the limit is never held whole.
"""

import re
from collections.abc import Iterable, Iterator

from afterword.errors import Rejected
from streams.formats.limits import MAX_CONVERSATION_BYTES, MAX_DEPTH, too_large

Piece = tuple[int, bytes | Rejected]

_HOPELESS_DEPTH = 100_000
"""Past it, the end of the item is not looked for."""

_IN_STRING = rb'(?:[^"\\\n]++|\\.)*+'
_REST_OF_STRING = re.compile(_IN_STRING)
_NO_BRACKET = rb'[^"\[\]{}]++|"' + _IN_STRING + b'"'
_TO_BRACKET = re.compile(rb"(?:%s|[\[{](?:%s)*+[\]}])*+" % (_NO_BRACKET, _NO_BRACKET))
"""It also passes pairs of brackets that hold no others."""
_SEPARATORS = re.compile(rb"[\s,]*+")
_SCALAR = re.compile(rb'(?:[^",\[\]{}\n]++|"' + _IN_STRING + rb'"?)++|.')


def split_items(chunks: Iterable[bytes]) -> Iterator[Piece]:
    """The elements of top-level arrays, and top-level objects, each with the line on which it starts."""
    splitter = _Splitter()
    for chunk in chunks:
        yield from splitter.feed(chunk)
    if splitter.depth or splitter.in_array:
        line = splitter.item_line if splitter.depth else splitter.line
        yield line, Rejected("not_json", "the JSON is cut short, or a bracket here is never closed")


class _Splitter:
    def __init__(self) -> None:
        self.line = self.item_line = 1
        self.depth = 0
        """Within the current item."""
        self.in_array = self._in_string = self._escaped = self._too_large = False
        self._item = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Piece]:
        at = 0
        while at < len(chunk):
            start = at
            if self.depth:
                at = self._scan(chunk, at)
                self._keep(chunk[start:at])
                if not self.depth:
                    yield self.item_line, self._finish()
            elif (at := _end(_SEPARATORS, chunk, at)) == start:
                if self._open_or_close(chunk[at]):
                    at += 1
                else:
                    at = _end(_SCALAR, chunk, at)
                    yield self.line, Rejected("not_an_object", "the event is not a JSON object")
            self.line += chunk.count(b"\n", start, at)

    def _open_or_close(self, byte: int) -> bool:
        if byte == b"[]"[self.in_array]:
            self.in_array = not self.in_array
        elif byte in b"[{":
            self.depth, self.item_line = 1, self.line
            self._item.append(byte)
        else:
            return False
        return True

    def _scan(self, chunk: bytes, at: int) -> int:
        """To the end of the item or of the chunk. A line end closes a string that was left open."""
        while self.depth and at < len(chunk):
            if self._in_string:
                at = _end(_REST_OF_STRING, chunk, at + self._escaped)
                stop = chunk[at : at + 1]
                self._escaped, self._in_string = stop == b"\\", stop in (b"\\", b"")
            else:
                at = _end(_TO_BRACKET, chunk, at)
                stop = chunk[at : at + 1]
                self._in_string = stop == b'"'
                self.depth += (stop in (b"[", b"{")) - (stop in (b"]", b"}"))
                if self.depth > _HOPELESS_DEPTH:
                    raise Rejected(
                        "too_deep", f"line {self.item_line} is nested more than {MAX_DEPTH} levels deep"
                    )
            at += len(stop)
        return at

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
