"""Telling a broken decoder or mapping from some records that it cannot read.

Intake's self-test has no record in a topic's own format, so it cannot try that code. Instead, once the code has
failed for many senders in a row, intake writes and commits nothing more for the partition. It still reads on. The
first record that it understands shows that the code works, and those before it become dead letters after all. So
a bug drains no topic, and bad records hold up no good one.
"""

from collections.abc import Iterable, Sequence

from afterword_core.records import DeadLetter
from afterword_streams.log.protocol import Record
from afterword_streams.runtime.containment import INTERNAL_ERROR, PLUGIN_FAILED

MAX_SENDERS = 25


class FailureRun:
    """The senders whose records the code has failed on, since it last understood one."""

    def __init__(self) -> None:
        self._senders: set[object] = set()
        self.cause = ""
        """Set once they are too many."""

    def note(self, letters: Iterable[DeadLetter], records: Sequence[Record]) -> None:
        """A sender is a user if that is known, or else a record's key, or else the record."""
        failed = {each.offset: each for each in letters if each.reason in (INTERNAL_ERROR, PLUGIN_FAILED)}
        for record in records:
            if not self.cause and (letter := failed.get(record.offset)):
                self._senders.add(letter.scope or record.key or record.offset)
                if len(self._senders) >= MAX_SENDERS:
                    self.cause = f"every record of {letter.topic} fails, and is kept: {letter.detail}"[:300]

    def end(self) -> None:
        self._senders.clear()
        self.cause = ""
