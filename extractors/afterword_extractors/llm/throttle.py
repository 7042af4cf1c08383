"""When a call may start. All times are the event loop's."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from afterword_core.backoff import Backoff

_LONGEST_GAP_SECONDS = 0.005


def now() -> float:
    return asyncio.get_running_loop().time()


class Priority:
    """Whether the calls of one piece of work go behind all others. Live work that comes to depend on them ends that."""

    def __init__(self, backfill: bool = False) -> None:
        self.backfill = backfill
        self.on_hurry: Callable[[], None] = lambda: None

    def hurry(self) -> None:
        self.backfill = False
        self.on_hurry()


class Slots:
    """Admits calls in order of arrival, up to a limit. Backfill comes last, and only while half the slots are free.

    So a live call finds a slot at once, however long those of backfill take.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.in_flight = limit, 0
        self._live: deque[asyncio.Future[None]] = deque()
        self._behind: dict[asyncio.Future[None], None] = {}

    async def acquire(self, priority: Priority | None = None) -> None:
        admitted = asyncio.get_running_loop().create_future()
        if priority and priority.backfill:
            self._behind[admitted], priority.on_hurry = None, partial(self._hurry, admitted)
        else:
            self._live.append(admitted)
        self._admit()
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.in_flight -= 1
        self._admit()

    def _hurry(self, waiter: asyncio.Future[None]) -> None:
        if waiter in self._behind:
            del self._behind[waiter]
            self._live.append(waiter)
            self._admit()

    def _admit(self) -> None:
        while self._live and self.in_flight < self.limit:
            self._give(self._live.popleft())
        while self._behind and 2 * self.in_flight < self.limit:
            del self._behind[waiter := next(iter(self._behind))]
            self._give(waiter)

    def _give(self, waiter: asyncio.Future[None]) -> None:
        if not waiter.cancelled():
            self.in_flight += 1
            waiter.set_result(None)


class Limiter(Slots):
    """Its limit halves under pressure and grows with success."""

    def __init__(self, ceiling: int) -> None:
        super().__init__(ceiling)
        self._ceiling = ceiling
        self._gap_seconds = self._next_start = 0.0
        self.cuts = 0
        """How often the limit was halved."""
        self._set(ceiling)

    @asynccontextmanager
    async def slot(self, priority: Priority | None = None) -> AsyncIterator[None]:
        await self.acquire(priority)
        try:
            started = await self._spaced()
            yield
            self._gap_seconds = min((now() - started) / self._limit / 2, _LONGEST_GAP_SECONDS)
        finally:
            self.release()

    def grow(self) -> None:
        self._set(self._limit + max(1 / self._limit, 0.1))

    def cut(self, cuts_at_start: int) -> None:
        """Halve the limit, unless it was halved since this call began: a burst of failures is one signal."""
        if cuts_at_start == self.cuts:
            self.cuts += 1
            self._set(min(self._limit, max(self.in_flight, self._limit / 2)) / 2)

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
        self.limit = int(self._limit)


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
