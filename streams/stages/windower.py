"""The window stage: feed one partition of `log` to a `Windower`, and publish what it seals."""

import asyncio
from collections import Counter
from functools import partial

import msgspec

from afterword import metrics
from afterword.records import Boundary, Said, Tick, Window
from afterword.text import digest
from afterword.times import SECOND
from streams import slices
from streams.lease import Lease
from streams.log import Batch, Checkpoint, Codec, Outgoing
from streams.outputs import Output, Outputs
from streams.stages.context import Context
from streams.windows import Seen, Session, Windower

_items: msgspec.json.Decoder[Said | Boundary | Tick] = msgspec.json.Decoder(Said | Boundary | Tick)
_item, read_item = Codec(_items), _items.decode
_seen = msgspec.msgpack.Decoder(Seen).decode
decode_window = Codec(msgspec.json.Decoder(Window))

_GAUGES = {
    "open_windows": metrics.OPEN_WINDOWS,
    "open_turns": metrics.OPEN_TURNS,
    "open_bytes": metrics.OPEN_BYTES,
}
_TICK_INTERVAL_SECONDS = 1


class WindowStage:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def __call__(self, lease: Lease) -> None:
        await _Partition(self._context, lease).run()


class _Partition:
    def __init__(self, context: Context, lease: Lease) -> None:
        self._context, self._lease, self._topics = context, lease, context.topics
        self._windower = Windower(
            context.policies, partial(sealed_ids, context.outputs, context.topics.windows)
        )
        self._recovered = False
        self._gauges: Counter[str] = Counter()
        self._now = asyncio.get_running_loop().time
        self._fed_at = self._ticked_at = self._now()

    async def run(self) -> None:
        try:
            while not self._lease.draining:
                await self._lease.wait(_TICK_INTERVAL_SECONDS / 2)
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
            await context.outputs.read_back(
                context.log,
                self._topics.windows,
                self._lease,
                first_us,
                lambda record: as_output(decode_window(record)),
            )
            self._recovered = True
        before = self._lease.checkpoints[self._topics.log]
        tally: Counter[str] = Counter()
        counted_before: Counter[str] = Counter()
        async for records in slices.in_slices(batch.records, slices.TURNS):
            for record in records:
                into = tally if record.offset >= before.through else counted_before
                windower.feed(_item(record), record.offset, record.timestamp * 1000, into)
        self._fed_at = self._now()

        await self._publish(windower.collect())
        held = windower.held_offset
        now_open = Counter({name: getattr(windower, name) for name in _GAUGES})
        checkpoint = Checkpoint(
            offset=batch.end if held is None else held,
            through=max(batch.end, before.through),
            counts=dict(tally + Counter(before.counts)),
            snapshot=dict(now_open) if batch.end >= before.through else before.snapshot,
        )
        await self._lease.commit(self._topics.log, checkpoint)
        metrics.publish(tally)
        self._show(now_open)

    async def _publish(self, windows: list[Window]) -> None:
        if not windows:
            return
        context, partition = self._context, self._lease.partition
        await context.erasures.refresh()
        records = [
            Outgoing(partition, each.scope.key, msgspec.json.encode(self._blank(each))) for each in windows
        ]
        await context.log.append(self._topics.windows, records)
        context.outputs.add(self._topics.windows, partition, map(as_output, windows), self._windower.clock_us)
        context.outputs.prune(self._topics.windows, partition, self._windower.clock_us)
        metrics.publish(Counter(f"sealed:{window.trigger}" for window in windows))

    def _blank(self, window: Window) -> Window:
        """An erased turn keeps its place and loses its text, so that cuts depend on the log alone."""
        erasures = self._context.erasures
        if erasures.until(window.scope) != erasures.NEVER:
            window.turns = [erasures.blank(window.scope, turn) for turn in window.turns]
        return window

    async def _tick_if_due(self) -> None:
        """The worker's clock only suggests a tick. The time at which the log appends it decides."""
        due_us = self._windower.next_deadline_us
        if due_us is None or self._now() - max(self._fed_at, self._ticked_at) < _TICK_INTERVAL_SECONDS:
            return
        log_now_us = self._windower.clock_us + (self._now() - self._fed_at) * SECOND
        if max(log_now_us, self._context.clock()) >= due_us:
            tick = Outgoing(self._lease.partition, b"", msgspec.json.encode(Tick()))
            await self._context.log.append(self._topics.log, [tick])
            self._ticked_at = self._now()

    def _show(self, now_open: Counter[str]) -> None:
        for name, gauge in _GAUGES.items():
            gauge.inc(now_open[name] - self._gauges[name])
        self._gauges = now_open


def sealed_ids(outputs: Outputs, topic: str, session: Session) -> Seen:
    seen: Seen = {}
    for value in outputs.get(topic, _session_key(session)):
        seen |= _seen(value)
    return seen


def _session_key(session: Session) -> str:
    scope, session_id = session
    return digest(scope.tenant_id, scope.user_id, session_id)


def as_output(window: Window) -> Output:
    seen = {turn.id: turn.offset for turn in window.turns} | (
        {window.boundary_id: -1} if window.boundary_id else {}
    )
    return Output(_session_key((window.scope, window.session_id)), window.id, msgspec.msgpack.encode(seen))
