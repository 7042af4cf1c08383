"""The checkpoint of an input that is finished a whole batch at a time."""

from collections import Counter
from collections.abc import Mapping

from afterword_streams.log.protocol import Checkpoint


class Ledger:
    def __init__(self, start: Checkpoint) -> None:
        self._counts = Counter(start.counts)
        self._offset = start.offset

    def count(self, counts: Mapping[str, int]) -> None:
        self._counts.update(counts)

    def advance(self, offset: int) -> None:
        """Every record below it is finished."""
        self._offset = offset

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._offset, self._offset, dict(self._counts))
