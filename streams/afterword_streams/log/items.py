"""Reading the topics that the stages write, in the formats of every release."""

import msgspec
from msgspec.structs import replace

from afterword.changes import Change
from afterword.records import Window
from afterword_core.entries import Entry
from afterword_core.records import Amendment, DeadLetter, Extraction, LogItem, Retried, Skipped, Tick
from afterword_streams.log.commands import AnyCommand
from afterword_streams.log.protocol import Codec, Record

Inner = LogItem | Window | Extraction | AnyCommand
"""What one stage passes to the next."""


class _TickV1(msgspec.Struct, tag="tick.v1"):
    """One format stood for three kinds of record."""

    replayed_until_us: int | None = None
    skipped: Skipped | None = None
    deleted: Amendment | None = None


class _Items(Codec[LogItem]):
    def read(self, record: Record) -> LogItem:
        found: LogItem | _TickV1 = super().read(record)
        if isinstance(found, _TickV1):
            return found.deleted or found.skipped or Tick(found.replayed_until_us)
        return found


decode_item = _Items(msgspec.json.Decoder(LogItem | _TickV1))
decode_window = Codec(msgspec.json.Decoder(Window))
decode_extraction = Codec(msgspec.json.Decoder(Extraction))
decode_entry = Codec(msgspec.json.Decoder(Entry))
decode_change = Codec(msgspec.json.Decoder(Change))
decode_letter: Codec[DeadLetter | Retried] = Codec(msgspec.json.Decoder(DeadLetter | Retried))
read_item = msgspec.json.Decoder(LogItem).decode


def for_another_log(window: Window) -> Window:
    """Its turns' offsets would name other turns there."""
    return replace(window, turns=[replace(turn, offset=-1) for turn in window.turns])
