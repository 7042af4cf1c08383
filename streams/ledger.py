"""The checkpoint of a stage that finishes its records out of order."""

from collections import Counter, deque
from collections.abc import Mapping

from streams.log import Checkpoint


class Ledger:
    """The checkpoint never passes an unfinished record, and counts each record once."""

    def __init__(self, start: Checkpoint) -> None:
        self._counts = Counter(start.counts)
        self._ahead: Counter[str] = Counter()
        self._begun: deque[int] = deque()
        self._finished: dict[int, Mapping[str, int]] = {}
        self._end = start.offset

    @property
    def unfinished(self) -> int:
        return len(self._begun) - len(self._finished)

    def begin(self, offsets: list[int], end: int) -> None:
        self._begun.extend(offsets)
        self._end = end

    def finish(self, offset: int, counts: Mapping[str, int]) -> None:
        self._finished[offset] = counts
        self._ahead.update(counts)
        while self._begun and self._begun[0] in self._finished:
            passed = self._finished.pop(self._begun.popleft())
            self._counts.update(passed)
            self._ahead.subtract(passed)

    def count(self, counts: Mapping[str, int]) -> None:
        """Add work that belongs to no one record."""
        self._counts.update(counts)

    def checkpoint(self, waiting_on: str = "") -> Checkpoint:
        offset = self._begun[0] if self._begun else self._end
        ahead = {key: amount for key, amount in self._ahead.items() if amount}
        return Checkpoint(offset, offset, dict(self._counts), ahead, waiting_on)
