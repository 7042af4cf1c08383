"""Intake: decode, check and redact the platform's events, and key them by scope."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from afterword import metrics
from afterword.errors import Rejected
from afterword.records import Boundary, Command, DeadLetter, Erasure, Said, Scope
from afterword.text import digest
from streams import slices
from streams.commands import send_commands
from streams.dead_letters import send_dead_letters
from streams.formats.event import Event, prepare, skip_reason
from streams.formats.items import MAX_CLOCK_LEAD_US, to_item
from streams.formats.limits import MAX_ID_CHARACTERS
from streams.formats.records import Input
from streams.lease import Lease
from streams.log import Batch, Checkpoint, Outgoing, Record, partition_of
from streams.stages.context import Context

Item = Said | Boundary | Command | Erasure | DeadLetter

_PLAIN = Input()
_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class _Sorted:
    """What one batch of a topic's partition gives."""

    topic: str
    partition: int
    log_partitions: int
    log: list[Outgoing] = field(default_factory=list)
    commands: list[Command | Erasure] = field(default_factory=list)
    dead: dict[str, DeadLetter] = field(default_factory=dict)
    """By id, so a record gets one letter for each reason."""
    turns: int = 0
    tally: Counter[str] = field(default_factory=Counter)
    _places: dict[Scope, tuple[int, bytes]] = field(default_factory=dict)

    def send(self, item: Said | Boundary) -> None:
        """As `addressed` would, but a scope's key is worked out once in a batch."""
        if not (place := self._places.get(item.scope)):
            place = self._places[item.scope] = partition_of(item.scope, self.log_partitions), item.scope.key
        self.log.append(Outgoing(place[0], place[1], _encode(item)))


class Intake:
    def __init__(self, context: Context, inputs: Mapping[str, Input] | None = None) -> None:
        """`inputs` names the topics that are bound to a tenant or have a field mapping."""
        self._context, self._inputs = context, inputs or {}

    async def __call__(self, lease: Lease) -> None:
        while not lease.draining:
            await lease.wait()
            for topic in lease.checkpoints:
                if batch := lease.take(topic):
                    await self._handle(lease, topic, batch)

    def admit(self, item: Item, topic: str, partition: int, offset: int) -> str | None:
        """Asked before each item is written. A subclass may give a reason, a fixed word, to leave it out."""
        return None

    async def _handle(self, lease: Lease, topic: str, batch: Batch) -> None:
        context = self._context
        await context.erasures.refresh()
        out = _Sorted(topic, lease.partition, context.partitions)
        async for records in slices.in_slices(batch.records, slices.TURNS):
            self._sort(records, out)
        out.tally["turns"] = out.turns
        out.tally.update(f"dead_letters:{letter.reason}" for letter in out.dead.values())
        await context.log.append(context.topics.log, out.log)
        await send_commands(context.log, context.topics, context.partitions, out.commands)
        await send_dead_letters(context.log, context.topics, list(out.dead.values()))
        counts = dict(out.tally + Counter(lease.checkpoints[topic].counts))
        await lease.commit(topic, Checkpoint(batch.end, batch.end, counts))
        metrics.publish(out.tally)

    def _sort(self, records: Sequence[Record], out: _Sorted) -> None:
        read, now_us = self._inputs.get(out.topic, _PLAIN).read, self._context.clock()
        for record in records:
            offset, record_us = record.offset, record.timestamp * 1000
            if not 0 <= record_us <= now_us + MAX_CLOCK_LEAD_US:  # A producer may set any time, or none.
                record_us = now_us
            events = read(record)
            if not events:
                out.tally["skipped:no_turn"] += 1
            for event in events:
                if isinstance(event, Event):
                    self._take(event, record_us, offset, out)
                else:
                    self._refuse(event, None, record_us, offset, out)

    def _take(self, event: Event, record_us: int, offset: int, out: _Sorted) -> None:
        try:
            prepare(event)
        except Rejected as error:
            self._refuse(error, event, record_us, offset, out)
            return
        if event.type == "turn" and not event.content:
            out.tally[f"skipped:{skip_reason(event)}"] += 1
            return
        item, erased = to_item(event, record_us, offset), self._context.erasures.cover
        if isinstance(item, Said):
            if erased(item.scope, item.turn.said_us, item.turn.sent_us):
                out.tally["skipped:erased"] += 1
            elif reason := self.admit(item, out.topic, out.partition, offset):
                out.tally[f"skipped:{reason}"] += 1
            else:
                out.turns += 1
                out.send(item)
        elif isinstance(item, Command) and erased(item.scope, item.said_us, item.sent_us):
            return
        elif not self.admit(item, out.topic, out.partition, offset):
            if isinstance(item, Boundary):
                out.send(item)
            else:
                out.commands.append(item)

    def _refuse(
        self, error: Rejected, event: Event | None, record_us: int, offset: int, out: _Sorted
    ) -> None:
        letter = bad_input(error, out.topic, out.partition, offset, record_us, event)
        if letter.id not in out.dead and not self.admit(letter, out.topic, out.partition, offset):
            out.dead[letter.id] = letter


def bad_input(
    error: Rejected, topic: str, partition: int, offset: int, sent_us: int, event: Event | None
) -> DeadLetter:
    """It holds the reason and the position, but no text: text without a known owner could never be erased."""
    scope: Scope | None = None
    if event and len(event.tenant_id or "") <= MAX_ID_CHARACTERS >= len(event.user_id or ""):
        with contextlib.suppress(ValueError):
            scope = event.scope
    id = digest(topic, str(partition), str(offset), error.reason)
    return DeadLetter(id, "intake", error.reason, str(error), topic, partition, offset, sent_us, scope)
