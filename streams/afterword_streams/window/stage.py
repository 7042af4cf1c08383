"""The window stage: feeds one partition of `log` to a `Windower`, and publishes what it seals."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import count

import msgspec
from msgspec.structs import asdict, replace

from afterword.errors import Rejected
from afterword.policy import Policies
from afterword.records import Scope, Turn, Window
from afterword.text import digest
from afterword.times import SECOND
from afterword_core import metrics
from afterword_core.records import Amendment, Boundary, LogItem, Merge, Said, Tick
from afterword_core.turns import TurnId
from afterword_streams.log import late
from afterword_streams.log.items import decode_item, decode_window, read_item
from afterword_streams.log.protocol import (
    Batch,
    Checkpoint,
    Outgoing,
    Record,
    encode,
    format_of,
    record_at,
)
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.containment import (
    SELF_TEST_SCOPE,
    contained,
    self_test,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.runtime.outputs import Output, Outputs
from afterword_streams.runtime.tally import NOBODY, Tally
from afterword_streams.runtime.tasks import SLICE_TURNS, in_slices
from afterword_streams.window.amendable import AmendableWindower
from afterword_streams.window.editor import Editor
from afterword_streams.window.hearing import Listener
from afterword_streams.window.windower import Seen, Session, Windower

_seen = msgspec.msgpack.Decoder(Seen).decode

_GAUGES = {
    "open_windows": metrics.OPEN_WINDOWS,
    "open_turns": metrics.OPEN_TURNS,
    "open_bytes": metrics.OPEN_BYTES,
}
_TICK, _SAID = Tick(), Said.__struct_config__.tag
_TICK_INTERVAL_SECONDS = 1
_LONGEST_WAIT_SECONDS = 30
"""With windows open. The wall clock may be set forward meanwhile."""


class WindowStage:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def __call__(self, lease: Lease) -> None:
        await _Partition(self._context, lease).run()


class _Partition:
    def __init__(self, context: Context, lease: Lease) -> None:
        self._context, self._lease, self._topics = context, lease, context.topics
        self._listener = Listener(context, lease)
        self._windower = self._new_windower()
        sealed = partial(_sealed_windows, context.outputs, context.topics.windows)
        self._editor = Editor(context, self._windower, sealed, self._said_at)
        self._committer = Committer("window", context, lease, self._test_itself)
        self._recovered = False
        self._tallies, self._read_again = Tally(), Tally()
        """By tenant, since the last commit. Records that are read a second time were counted the first time."""
        self._gauges: Counter[str] = Counter()
        self._now = asyncio.get_running_loop().time
        self._fed_at = self._ticked_at = self._now()

    def _new_windower(self) -> AmendableWindower:
        return AmendableWindower(
            self._context.policies, partial(sealed_ids, self._context.outputs, self._topics.windows)
        )

    async def run(self) -> None:
        try:
            while not self._lease.draining:
                await self._lease.wait(self._seconds_to_wait())
                if batch := self._lease.take(self._topics.log):
                    await self._handle(batch)
                else:
                    await self._tick_if_due()
        finally:
            self._show(Counter())

    async def _handle(self, batch: Batch) -> None:
        context, windower = self._context, self._windower
        if batch.records and not self._recovered:
            first_us = batch.records[0].timestamp * 1000
            describe = partial(output_in, context, self._lease.partition)
            await context.outputs.read_back(
                context.log, self._topics.windows, self._lease, first_us, describe
            )
            self._recovered = True
        before = self._lease.checkpoints[self._topics.log]
        items = [(each, self._read(each, each.offset < before.through)) for each in batch.records]
        await self._listener.hear(items)
        async for some in in_slices(items, SLICE_TURNS):
            for record, item in some:
                again = record.offset < before.through
                if self._feed(record, item, again):
                    await self._amend(item, record, again)
        self._fed_at = self._now()

        await self._publish(windower.collect())
        tally = self._counted(caught_up=batch.end >= before.through)
        held = windower.held_offset
        now_open = Counter({name: getattr(windower, name) for name in _GAUGES})
        checkpoint = Checkpoint(
            offset=batch.end if held is None else held,
            through=max(batch.end, before.through),
            snapshot=dict(now_open) if batch.end >= before.through else before.snapshot,
        )
        await self._committer.commit(Finished(self._topics.log, checkpoint, tally))
        metrics.publish(tally.total())
        self._show(now_open)

    def _counted(self, caught_up: bool) -> Tally:
        """The counts since the last call, and what is open of each tenant that it may have changed for."""
        counted, self._tallies = self._tallies, Tally()
        if not caught_up:
            self._read_again.update({tenant_id: Counter() for tenant_id in counted})
            return counted
        changed, self._read_again = {*counted, *self._read_again} - {NOBODY}, Tally()
        for tenant_id in changed:
            counted[tenant_id].update(asdict(self._windower.by_tenant[tenant_id]))
        return counted

    def _read(self, record: Record, again: bool) -> LogItem:
        """A damaged record still moves the clock."""
        try:
            return decode_item.read(record)
        except Rejected as error:
            if not again:
                self._give_up(error, record, None, self._tallies[NOBODY])
            return _TICK

    def _tally(self, item: LogItem, again: bool) -> Counter[str]:
        by_tenant = self._read_again if again else self._tallies
        return by_tenant[item.scope.tenant_id if isinstance(item, Said) else NOBODY]

    def _feed(self, record: Record, item: LogItem, again: bool) -> bool:
        """Returns whether the editor has work to do on it."""
        tally, fed, amends = self._tally(item, again), item, isinstance(item, Amendment | Merge)
        if isinstance(item, Said):
            turn, rows = item.turn, self._context.ledger.rows
            tally["turns_retried" if item.attempt else "received"] += turn.counts
            if item.attempt:
                tally["received_again"] += turn.counts
            if turn.gone == "repeat":
                tally["skipped:repeat"] += 1
                fed = _TICK
            elif TurnId.of(turn.id).version:
                fed, amends = _TICK, True
            else:
                amends = rows.has_acts(item.scope) and turn.id in rows.acts(item.scope, item.session_id)
        repeats = tally["skipped:repeat"]
        try:
            self._windower.feed(fed, record.offset, record.timestamp * 1000, tally)
        except Rejected as error:
            if not again:
                self._give_up(error, record, item, tally)
            return False
        if isinstance(fed, Said) and fed.turn.backfill and tally["skipped:repeat"] == repeats:
            tally["backfill_turns"] += 1
        return amends

    async def _amend(self, item: LogItem, record: Record, again: bool) -> None:
        await self._publish(self._windower.collect())
        editor, tally = self._editor, self._tally(item, again)
        is_edit = isinstance(item, Said) and bool(TurnId.of(item.turn.id).version)
        try:
            with contained():
                if isinstance(item, Said):
                    await (editor.edit(item, record, tally) if is_edit else editor.heard(item, record))
                elif isinstance(item, Amendment):
                    await editor.amend(item, record)
                elif isinstance(item, Merge):
                    await editor.merged(item, record)
        except Rejected as error:
            if isinstance(item, Said) and not (is_edit or again):  # The turn itself is in its window by now.
                self._set_aside(error, record.offset, item.turn.sent_us, item.scope, tally)
            elif not again:
                self._give_up(error, record, item, tally)
        await self._publish(self._windower.collect())

    async def _said_at(self, offset: int) -> Turn | None:
        record = await record_at(self._context.log, self._topics.log, self._lease.partition, offset)
        item = decode_item.unless_damaged(record) if record and record.offset == offset else None
        return replace(self._listener.recognised(item), offset=offset) if isinstance(item, Said) else None

    def _give_up(self, error: Rejected, record: Record, item: object, tally: Counter[str]) -> None:
        is_turn = item.turn.counts if isinstance(item, Said) else format_of(record) == _SAID
        tally["received"] += is_turn and item is None
        tally["turns_dead"] += is_turn
        scope, sent_us = (item.scope, item.turn.sent_us) if isinstance(item, Said) else (None, None)
        self._set_aside(error, record.offset, sent_us or record.timestamp * 1000, scope, tally)

    def _set_aside(
        self, error: Rejected, offset: int, sent_us: int, scope: Scope | None, tally: Counter[str]
    ) -> None:
        letter = self._committer.letter(error, self._topics.log, offset, scope, sent_us)
        tally.update(self._committer.give_up(letter))

    async def _publish(self, sealed: list[Window]) -> None:
        context, partition = self._context, self._lease.partition
        sealed = [late.since_the_return(each, context.generations, self._topics) for each in sealed]
        sealed = [context.ledger.standing(each) or each for each in sealed]
        writable = [(window, record) for window in sealed if (record := self._encoded(window))]
        await self._committer.send_letters()
        if not writable:
            return
        windows, records = zip(*writable, strict=True)
        await context.log.append(self._topics.windows, records)
        context.outputs.add(self._topics.windows, partition, map(as_output, windows), self._windower.clock_us)
        context.outputs.prune(self._topics.windows, partition, self._windower.clock_us)
        metrics.publish(Counter(f"sealed:{window.trigger}" for window in windows))

    def _encoded(self, window: Window) -> Outgoing | None:
        """If the window cannot be written, each of its turns gets a dead letter."""
        tally = self._tallies[window.scope.tenant_id]  # Also marks the tenant as changed.
        try:
            return Outgoing(self._lease.partition, window.scope.key, encode(window))
        except Rejected as error:
            tally["turns_dead"] += window.turn_count
            for turn in window.turns:
                if turn.counts:
                    self._set_aside(error, turn.offset, turn.sent_us, window.scope, tally)
            return None

    async def _test_itself(self, _: object) -> None:
        with self_test("window"):
            windower, turn = self._new_windower(), Turn("t", "t", "user", "I live in Leeds.", 0, 0)
            windower.feed(read_item(encode(Said(SELF_TEST_SCOPE, "s", turn))), 0, 0, Counter())
            windower.feed(Boundary(SELF_TEST_SCOPE, "s", "b", "close"), 1, 0, Counter())
            for window in windower.collect():
                encode(window)

    def _seconds_until_due(self) -> float | None:
        """By the wall clock, or by the log's if that is ahead. None while no window is open."""
        if (due_us := self._windower.next_deadline_us) is None:
            return None
        log_now_us = self._windower.clock_us + (self._now() - self._fed_at) * SECOND
        return (due_us - max(log_now_us, self._context.clock())) / SECOND

    def _seconds_to_wait(self) -> float | None:
        left = self._seconds_until_due()
        return None if left is None else min(max(left, _TICK_INTERVAL_SECONDS / 2), _LONGEST_WAIT_SECONDS)

    async def _tick_if_due(self) -> None:
        """Append a tick if a window seems due. The tick's own append time then decides whether it is."""
        left, quiet = self._seconds_until_due(), self._now() - max(self._fed_at, self._ticked_at)
        if left is not None and left <= 0 and quiet >= _TICK_INTERVAL_SECONDS:
            tick = Outgoing(self._lease.partition, b"", encode(Tick()))
            await self._context.log.append(self._topics.log, [tick])
            self._ticked_at = self._now()

    def _show(self, now_open: Counter[str]) -> None:
        for name, gauge in _GAUGES.items():
            gauge.inc(now_open[name] - self._gauges[name])
        self._gauges = now_open


class DryWindower:
    """Cuts the windows that the stage would, for an estimate. It needs no log, and its clock stands still."""

    def __init__(self, policies: Policies) -> None:
        self._outputs, self._offsets = Outputs(), count()
        self._windower = Windower(policies, partial(sealed_ids, self._outputs, ""))

    def close(self) -> None:
        self._outputs.close()

    def cut(self, items: Iterable[LogItem], at_us: int = 0) -> list[Window]:
        for item in items:
            self._windower.feed(item, next(self._offsets), at_us, Counter())
        sealed = self._windower.collect()
        self._outputs.add("", 0, map(as_output, sealed), 0)
        return sealed

    def cut_the_rest(self) -> list[Window]:
        return self.cut([_TICK], 2**62)


def sealed_ids(outputs: Outputs, topic: str, session: Session) -> Seen:
    seen: Seen = {}
    for window in _sealed_windows(outputs, topic, session):
        seen |= window
    return seen


def _sealed_windows(outputs: Outputs, topic: str, session: Session) -> list[Seen]:
    return list(map(_seen, outputs.get(topic, _session_key(session))))


def _session_key(session: Session) -> str:
    scope, session_id = session
    return digest(*scope.salt, session_id)


def output_in(context: Context, partition: int, record: Record) -> Output | None:
    if not (window := decode_window.unless_damaged(record)):
        return None
    window = late.marked(window, context.generations, context.topics, partition, record.offset)
    return None if late.is_late(window) else as_output(window)


def as_output(window: Window) -> Output:
    seen = {turn.id: turn.offset for turn in window.turns} | (
        {window.boundary_id: -1} if window.boundary_id else {}
    )
    return Output(_session_key((window.scope, window.session_id)), window.id, msgspec.msgpack.encode(seen))
