"""Spacing out a step that costs the same for one record as for many."""

import asyncio

_SHORTEST_TIMER_SECONDS = 0.001


class Interval:
    """After a quiet spell nothing waits. Times are the event loop's."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._now = seconds, asyncio.get_running_loop().time
        self._ends_at = self._now()

    @property
    def seconds_left(self) -> float:
        left = self._ends_at - self._now()
        return left if left >= _SHORTEST_TIMER_SECONDS else 0

    def begin(self) -> None:
        self._ends_at = self._now() + self._seconds
