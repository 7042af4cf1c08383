"""When a host lets records gather before it hands them to a stage. A batch costs as much as dozens of turns do."""

from collections import Counter

from afterword_streams.log.protocol import Batch

GATHER_SECONDS = 0.5
GATHER_BYTES = 128 * 2**10
STEADY_RECORDS_PER_SECOND = 10


class Traffic:
    """Tells steady traffic from a burst and from a backlog, neither of which should wait."""

    def __init__(self) -> None:
        self._by_second: Counter[int] = Counter()

    def note(self, batch: Batch, now: float) -> None:
        self._by_second[int(now)] += len(batch.records)
        if sum(len(each.value or b"") for each in batch.records) >= GATHER_BYTES // 2:
            self._by_second.clear()
        elif len(self._by_second) > 3:
            del self._by_second[min(self._by_second)]

    def is_steady(self, now: float) -> bool:
        return all(self._by_second[int(now) - ago] >= STEADY_RECORDS_PER_SECOND for ago in (1, 2))
