"""Reading events from a file, a line at a time."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

from afterword.errors import Rejected
from streams.formats.events import MAX_EVENT_BYTES, Event, decode_event


def read_events(file: BinaryIO) -> Iterator[tuple[int, Event | Rejected]]:
    """Each event of a JSON Lines file with its line number, or why that line is bad."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_EVENT_BYTES + 1), b""), 1):
        if len(line) > MAX_EVENT_BYTES:
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_EVENT_BYTES)
            yield number, Rejected("too_large", f"the line is longer than {MAX_EVENT_BYTES:,} bytes")
        elif line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield number, decode_event(line)
            except Rejected as error:
                yield number, error
