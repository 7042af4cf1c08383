"""When a call may start. All times are the event loop's."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from afterword_core.backoff import Backoff

_LONGEST_GAP_SECONDS = 0.005


def now() -> float:
    return asyncio.get_running_loop().time()


class Limiter:
    """Admits calls in order of arrival, up to a limit that halves under pressure and grows with success."""

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._in_flight = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._gap_seconds = self._next_start = 0.0
        self.cuts = 0
        """How often the limit was halved."""
        self._set(ceiling)

    @property
    def limit(self) -> int:
        return int(self._limit)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        self._waiters.append(admitted)
        self._admit()
        try:
            await admitted
            started = await self._spaced()
            yield
            self._gap_seconds = min((now() - started) / self._limit / 2, _LONGEST_GAP_SECONDS)
        finally:
            if not admitted.cancelled():
                self._in_flight -= 1
                self._admit()

    def grow(self) -> None:
        self._set(self._limit + max(1 / self._limit, 0.1))

    def cut(self, cuts_at_start: int) -> None:
        """Halve the limit, unless it was halved since this call began: a burst of failures is one signal."""
        if cuts_at_start == self.cuts:
            self.cuts += 1
            self._set(min(self._limit, max(self._in_flight, self._limit / 2)) / 2)

    async def _spaced(self) -> float:
        """Wait until a short gap has passed since the previous call's start, and return the time.

        Without the gap, replies arrive in bursts, and each waits for the CPU while the others are parsed.
        """
        start = max(now(), self._next_start)
        self._next_start = start + self._gap_seconds
        if (wait := start - now()) > 0:
            await asyncio.sleep(wait)
        return now()

    def _set(self, limit: float) -> None:
        self._limit: float = min(max(limit, 1), self._ceiling)

    def _admit(self) -> None:
        while self._waiters and self._in_flight < int(self._limit):
            if not (waiter := self._waiters.popleft()).cancelled():
                self._in_flight += 1
                waiter.set_result(None)


@dataclass(frozen=True)
class Pause:
    reason: str
    detail: str
    since: float


class Breaker:
    """Stops calls to one model while it cannot answer, and lets one through now and then as a probe.

    Each call takes a ticket, a number that tells the order in which calls began. A call that began
    before the latest pause or resumption says nothing about the present, so its result is ignored.
    """

    def __init__(self, backoff: Backoff) -> None:
        self.pause: Pause | None = None
        self.pauses = 0
        """How many pauses there have been."""
        self.last_ticket = 0
        self.last_answered_ticket = 0
        self._backoff = backoff
        self._changed_at_ticket = 0
        self._failed_probes = 0
        self._limited_rounds = 0
        self._limited_at_ticket = 0
        self._not_before = 0.0
        self._probing = False
        self._changed = asyncio.Event()

    @property
    def admits_calls(self) -> bool:
        return self.pause is None and now() >= self._not_before

    @asynccontextmanager
    async def passage(self) -> AsyncIterator[bool]:
        """Wait until a call may start. Gives True to the probe."""
        while (wait := self._not_before - now()) > 0 or (self.pause and self._probing):
            with suppress(TimeoutError):
                async with asyncio.timeout(wait if wait > 0 else None):
                    await self._changed.wait()
        if self.pause is None:
            yield False
            return
        self._probing = True
        try:
            yield True
        finally:
            self._probing = False
            if self.pause:
                self._failed_probes += 1
                self.hold(self._backoff.seconds(self._failed_probes))
            self._wake()

    def ticket(self) -> int:
        self.last_ticket += 1
        return self.last_ticket

    def hold(self, seconds: float) -> None:
        """Let no call start for so long."""
        self._not_before = max(self._not_before, now() + seconds)

    def rate_limited(self, ticket: int) -> int:
        """How many rounds of calls in a row have met a rate limit."""
        if ticket > self._limited_at_ticket:
            self._limited_rounds, self._limited_at_ticket = self._limited_rounds + 1, self.last_ticket
        return self._limited_rounds

    def answered(self, ticket: int) -> None:
        self._limited_rounds = 0
        self.last_answered_ticket = max(self.last_answered_ticket, ticket)
        if self.pause and ticket > self._changed_at_ticket:
            self.pause, self._changed_at_ticket = None, self.last_ticket
            self._wake()

    def trip(self, ticket: int, reason: str, detail: str) -> None:
        """Begin a pause, or give the present one a newer cause."""
        if ticket <= self._changed_at_ticket:
            return
        if self.pause is None:
            self.pauses += 1
            self._failed_probes, self._changed_at_ticket = 0, self.last_ticket
            self.hold(self._backoff.seconds(0))
        self.pause = Pause(reason, detail, self.pause.since if self.pause else now())

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
