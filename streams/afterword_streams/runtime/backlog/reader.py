"""Hands a stage the records of one partition that it can work on now, and goes back for the others."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Protocol

import msgspec
from msgspec.structs import replace

from afterword.records import Scope
from afterword_core import metrics
from afterword_core.tenant_series import OTHER_TENANTS
from afterword_streams.log.protocol import Log, Owned, Record, Span, Whose
from afterword_streams.log.topics import StageName
from afterword_streams.runtime.backlog.lanes import Lane, Lanes
from afterword_streams.runtime.context import Wait
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.runtime.tasks import SLICE_WINDOWS, Background, Interval, in_slices

REVIEW_SECONDS = 0.25
HEAVY_SHARE = 1 / 8
"""Of a full read-ahead. If no tenant holds as much, the stage is simply busy, and reading stops."""
BATCHES_PER_PASS = 64
"""After so many, the lanes that lie elsewhere in the partition get their turn."""
BACKFILL_LANES = 8
"""So many tenants' backfills take turns in a partition. The rest share one lane, since a checkpoint has little room."""

MAX_REPORT_BYTES = 768
"""The report's share of the 4,096 bytes that Kafka keeps with a committed offset."""
_MAX_DETAIL_CHARS = 300


class Handler(Protocol):
    """The stage's side. For each record that it accepts, it calls `Backlog.finish` or gives it back."""

    def wait_of(self, scope: Scope, backfill: bool) -> Wait | None: ...

    def weigh(self, record: Record) -> int:
        """In the unit of the read-ahead limit."""

    async def prepare(self, first: Record, going_back: bool) -> None:
        """Runs before the records of a batch are accepted."""

    def accept(self, record: Record) -> None: ...

    def give_back(self, whose: Whose) -> Iterable[int]:
        """Forget their records on which no work has begun, and return the offsets."""


_decode_owned = msgspec.json.Decoder(Owned).decode
_UNKNOWN = Whose("(unknown)", "(unknown)")


def _whose(record: Record) -> Whose:
    """What to do about an unreadable record is for the stage to say, once it is handed that record."""
    try:
        owned = _decode_owned(record.value or b"")
    except (ValueError, RecursionError):
        return _UNKNOWN
    return Whose.of(owned.scope, owned.backfill)


class Backlog:
    """The main lane holds up to `limit` in memory, and each other lane half that.

    Together, the other live lanes hold twice the limit, and those of backfill the limit.
    """

    def __init__(
        self, stage: StageName, log: Log, lease: Lease, topic: str, limit: int, handler: Handler
    ) -> None:
        self._log, self._lease, self._topic, self._limit, self._handler = log, lease, topic, limit, handler
        self._lanes = Lanes(lease.checkpoints[topic])
        lease.workable[topic] = self._lanes.workable
        self._gauge = WaitGauge(stage)
        self._reviews = Interval(REVIEW_SECONDS)
        self._catching_up: set[Lane] = set()
        """The lanes that the present pass of the second reader serves."""
        self._served_last: set[Lane] = set()
        self._waiting_loads: Counter[bool] = Counter()
        """Work that had begun when its lane came to wait. It cannot end, so it must not use up the others' room."""
        self._weighed = False
        """Whether the main lane was searched for a heavy tenant since the last batch or review."""
        self._changed = asyncio.Event()

    @property
    def load(self) -> int:
        """The weight of the unfinished records in memory."""
        return self._lanes.loads.total()

    @property
    def any_aside(self) -> bool:
        return bool(self._lanes.aside)

    @asynccontextmanager
    async def running(self, background: Background) -> AsyncIterator[None]:
        self._review()
        background.start(self._keep_catching_up())
        try:
            yield
        finally:
            self._gauge.show([])

    async def read(self) -> None:
        """Set aside whoever must wait, and take the host's next batch if there is room."""
        if not self._reviews.seconds_left:
            self._review()
        self._changed.set()
        if self._make_room() and (batch := self._lease.take(self._topic)):
            if batch.records:
                await self._handler.prepare(batch.records[0], going_back=False)
            async for records in in_slices(batch.records, SLICE_WINDOWS):
                for record in records:
                    self._route(record)
            self._lanes.end, self._weighed = batch.end, False

    def finish(self, offset: int, counts: Mapping[str, int]) -> None:
        self._lanes.finish(offset, counts)
        self._changed.set()

    def set_aside(self, user: Whose, wait: Wait) -> None:
        self._split_off(user if wait.one_user else user.tenant).wait = wait
        lane = self._lanes.of(user)
        lane.wait = lane.wait or wait

    def finished(self) -> Finished:
        """Each answer must be committed, since the next one leaves out what this one counts."""
        checkpoint, tally = self._lanes.checkpoint()
        waits = [
            (whose.tenant_id, lane.wait)
            for whose, lane in self._lanes.aside.items()
            if lane.wait and (lane.offsets or lane.skipped_from is not None)
        ]
        self._gauge.show(waits)
        return Finished(self._topic, replace(checkpoint, waiting_tenants=waiting_tenants(waits)), tally)

    def _review(self) -> None:
        self._reviews.begin()
        self._weighed = False
        for whose, lane in self._lanes.aside.items():
            wait = self._wait_of(whose)
            lane.wait = wait if wait and (whose.user_id or not wait.one_user) else None
        waiting = {
            user if wait.one_user else user.tenant: (user, wait)
            for user in sorted(self._lanes.users_in_memory())
            if (wait := self._wait_of(user))
        }
        for user, wait in waiting.values():
            self.set_aside(user, wait)

    def _wait_of(self, whose: Whose) -> Wait | None:
        if not whose.tenant_id:
            return None
        return self._handler.wait_of(
            Scope(whose.tenant_id, whose.user_id or _UNKNOWN.user_id), whose.backfill
        )

    def _make_room(self) -> bool:
        """Whether the main lane has room, if need be after its heaviest tenant has left it."""
        full = self._lanes.main.load >= self._limit
        if full and not self._weighed and not self._lease.wants(self._topic):
            self._weighed = True
            tenant_id, load = self._lanes.heaviest_in_main()
            if load >= self._limit * HEAVY_SHARE:
                self._split_off(Whose(tenant_id))
        return self._lanes.main.load < self._limit

    def _split_off(self, whose: Whose) -> Lane:
        lane = self._lanes.split_off(whose)
        if offsets := list(self._handler.give_back(whose)):
            self._lanes.drop(offsets)
            # The pass may be beyond the records that were dropped.
            self._catching_up.clear()
        return lane

    def _route(self, record: Record) -> None:
        user = _whose(record)
        if user.backfill and self._lanes.of(user) is self._lanes.main:
            few = sum(each.backfill for each in self._lanes.aside) < BACKFILL_LANES
            self._lanes.split_off(user.tenant if few else Whose(backfill=True))
        if self._lanes.of(user).skipped_from is None and (wait := self._wait_of(user)):
            self.set_aside(user, wait)
        lane = self._lanes.of(user)
        if lane is self._lanes.main or (lane.skipped_from is None and self._has_room(lane)):
            self._hand_over(record, user)
        else:
            lane.skip(record.offset)
        self._lanes.end = record.offset + 1

    def _hand_over(self, record: Record, user: Whose) -> None:
        if self._lanes.begin(record.offset, user, self._handler.weigh(record)):
            self._handler.accept(record)

    def _has_room(self, lane: Lane, share: float = 1) -> bool:
        limit, moving = (
            share * self._limit,
            self._lanes.loads[lane.backfill] - self._waiting_loads[lane.backfill],
        )
        together = moving < limit if lane.backfill else moving - self._lanes.main.load < 2 * limit
        return not lane.wait and lane.load < limit / 2 and together

    async def _keep_catching_up(self) -> None:
        while not self._lease.draining:
            self._changed.clear()
            self._waiting_loads.clear()
            for lane in self._lanes.aside.values():
                self._waiting_loads[lane.backfill] += lane.load if lane.wait else 0
            # Only lanes that are half empty, so that each pass has a good amount to fetch.
            ready = {
                lane: lane.skipped_from
                for lane in self._lanes.aside.values()
                if lane.skipped_from is not None and self._has_room(lane, share=0.5)
            }
            if not ready:
                await self._changed.wait()
                continue
            if ready.keys() <= self._served_last:
                self._served_last.clear()
            start = min(offset for lane, offset in ready.items() if lane not in self._served_last)
            self._catching_up = {lane for lane, offset in ready.items() if offset >= start}
            await self._pass(start)
            await asyncio.sleep(0)

    async def _pass(self, start: int) -> None:
        """Read from `start` for the lanes in `_catching_up`, until those that it has reached are full."""
        partition, end = self._lease.partition, max(lane.skipped_to for lane in self._catching_up)
        if (oldest := (await self._log.span(self._topic, partition)).start) > start:
            return self._pass_expired(oldest)
        batches, count = self._log.read(self._topic, partition, Span(start, end)), 0
        async with aclosing(batches):
            async for batch in batches:
                await self._catch_up(batch.records)
                for lane in self._catching_up:
                    lane.caught_up_to(batch.end)
                self._lease.wake()
                reached = {lane for lane in self._catching_up if lane.skipped_from == batch.end}
                self._served_last |= reached
                if (count := count + 1) == BATCHES_PER_PASS or not reached:
                    break
        return None

    async def _catch_up(self, records: Sequence[Record]) -> None:
        if records:
            await self._handler.prepare(records[0], going_back=True)
        async for part in in_slices(records, SLICE_WINDOWS):
            for record in part if self._catching_up else ():
                lane = self._lanes.of(user := _whose(record))
                if lane not in self._catching_up or not lane.missed(record.offset):
                    continue
                if self._has_room(lane):
                    self._hand_over(record, user)
                    lane.caught_up_to(record.offset + 1)
                    self._served_last.add(lane)
                else:
                    self._catching_up.remove(lane)

    def _pass_expired(self, oldest: int) -> None:
        """Whose records they were is no longer known, so the count may include some that were finished."""
        lanes = [lane for lane in self._lanes.aside.values() if lane.missed(oldest - 1)]
        first = min((lane.skipped_from or 0 for lane in lanes), default=oldest)
        last = max((min(lane.skipped_to, oldest) for lane in lanes), default=oldest)
        self._lease.note_expired(self._topic, last - first)
        for lane in lanes:
            lane.caught_up_to(oldest)
        self._lease.wake()


def waiting_tenants(waits: Sequence[tuple[str, Wait]]) -> dict[str, list[str]]:
    """The tenants under each cause. Those that do not fit are named together, as in the metrics."""
    report: dict[str, list[str]] = defaultdict(list)
    for tenant_id, detail in dict.fromkeys(
        (tenant, wait.detail[:_MAX_DETAIL_CHARS]) for tenant, wait in waits
    ):
        if len(msgspec.json.encode((report, detail * (detail not in report), tenant_id))) > MAX_REPORT_BYTES:
            report[detail if detail in report or not report else "Other causes."].append(OTHER_TENANTS)
            break
        report[detail].append(tenant_id)
    return dict(report)


class WaitGauge:
    """One partition's part of `afterword_tenant_waiting`."""

    def __init__(self, stage: StageName) -> None:
        self._stage = stage
        self._shown: set[tuple[str, str]] = set()

    def show(self, waits: Sequence[tuple[str, Wait]]) -> None:
        now = {(tenant_id, wait.reason) for tenant_id, wait in waits}
        for labels in now ^ self._shown:
            metrics.TENANTS.wait(self._stage, *labels, 1 if labels in now else -1)
        self._shown = now
