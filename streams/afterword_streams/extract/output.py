"""What the stage remembers of an extraction that it has written."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from afterword.records import Window
from afterword_core.records import Extraction
from afterword_streams.log.items import decode_extraction
from afterword_streams.log.protocol import Record
from afterword_streams.runtime.outputs import Output

MOVED = -1
"""The offset that a record gives for its origin, if that lies in the log of another partition count."""
MAX_COUNT = 10**15
"""Far above any real figure of one window, its cost in nanodollars included."""


class Written(NamedTuple):
    window_offset: int
    counts: dict[str, int]

    def counts_at(self, offset: int, window: Window) -> dict[str, int]:
        """Nothing for a second copy of the window. One that moved here brought turns that are not counted yet."""
        moved = not window.attempt and all(turn.offset == MOVED for turn in window.turns)
        return self.counts if moved or offset == self.window_offset else {}


decode_written = msgspec.msgpack.Decoder(Written).decode


def window_key(window_id: str, attempt: int) -> str:
    return f"{window_id}-{attempt}"


def plausible(counts: Mapping[str, int]) -> dict[str, int]:
    """Some counts are a model server's word, and the log may hold any number that one has reported."""
    return {key: amount for key, amount in counts.items() if 0 < amount <= MAX_COUNT}


def output_of(extraction: Extraction) -> Output:
    written = Written(extraction.window_offset, plausible(extraction.counts))
    return Output(window_key(extraction.window_id, extraction.attempt), "", msgspec.msgpack.encode(written))


def output_in(record: Record) -> Output | None:
    """None for a damaged record, or a copy from another layout or user id. Its window is counted by the original."""
    found = decode_extraction.unless_damaged(record)
    return output_of(found) if found and found.window_offset != MOVED and not found.moved_to else None
