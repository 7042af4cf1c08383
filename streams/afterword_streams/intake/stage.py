"""The intake stage, on one partition of the input topics."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core import metrics, tracing
from afterword_core.records import (
    Amendment,
    Boundary,
    Command,
    DeadLetter,
    Erasure,
    Merge,
    Said,
    Skipped,
    Withheld,
)
from afterword_streams.intake import amending
from afterword_streams.intake.failure_run import FailureRun
from afterword_streams.intake.formats.event import (
    AMENDMENTS,
    Event,
    event_rejection,
    harmless_turn,
    prepare,
    skip_reason,
)
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS
from afterword_streams.intake.formats.shapes import Found
from afterword_streams.ledger.merges import Merges
from afterword_streams.log.commands import send_commands
from afterword_streams.log.protocol import (
    Batch,
    Checkpoint,
    Outgoing,
    Record,
    Span,
    encode,
    partition_of,
)
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.containment import (
    Position,
    dead_letter,
    rejection,
    self_test,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.runtime.tally import NOBODY, Tally
from afterword_streams.runtime.tasks import SLICE_TURNS, in_slices

Item = Said | Boundary | Command | Erasure | DeadLetter | Amendment | Merge

IDS_PER_BOUNDARY = 8
"""A session may go on under the account, so its `close` or `flush` also goes to so many of the user's newest ids."""

COPIES_IN_LOG = 3
"""Of one turn. The first repeats go on, for a trace to show and in case the turn itself failed."""
_REMEMBERED_TURNS = 50_000

_PLAIN = Input()
_NAMES_AN_ERASURE = re.compile(rb'"type"\s*:\s*"\s*erase', re.IGNORECASE)
"""Quotes inside a JSON string are escaped, so a user's words cannot match."""


class _HarmlessRecord(NamedTuple):
    value: bytes
    key: bytes | None = None
    offset: int = 0
    timestamp: int = 0
    headers: Sequence[tuple[str, bytes]] = ()


@dataclass(slots=True)
class _Sorted:
    """What one batch of a topic's partition gives."""

    topic: str
    partition: int
    log_partitions: int
    log: list[Outgoing] = field(default_factory=list)
    commands: list[Command | Erasure | Merge] = field(default_factory=list)
    merges: Merges = field(default_factory=Merges)
    """Those of this batch, which the `erasures` topic does not have yet."""
    acts: list[Amendment | Withheld] = field(default_factory=list)
    swept_us: int = 0
    """When the last erasure, or delete of a whole session, was sent."""
    copies: Counter[bytes] = field(default_factory=Counter)
    """Of each turn that goes to `log`."""
    dead: dict[str, DeadLetter] = field(default_factory=dict)
    """By id, so a record gets one letter for each reason."""
    understood: bool = False
    """Whether any record gave a turn or a command."""
    tally: Tally = field(default_factory=Tally)
    _places: dict[Scope, tuple[int, bytes]] = field(default_factory=dict)

    def send(self, item: Said | Boundary | Skipped | Amendment) -> None:
        """Queue a record for `log`. A scope's partition and key are worked out once in a batch, for speed."""
        if not (place := self._places.get(item.scope)):
            place = self._places[item.scope] = partition_of(item.scope, self.log_partitions), item.scope.key
        self.log.append(Outgoing(place[0], place[1], encode(item)))

    def note(self, skipped: Skipped | None) -> None:
        """Queue the note of a turn that is left out."""
        if skipped:
            self.send(skipped)
            if skipped.reason == "opted_out":
                self.acts.append(amending.opt_out_of(skipped))


class _Written:
    """The turns that this process has lately written to `log`, so that a history that is resent is not written anew."""

    def __init__(self) -> None:
        self._new: Counter[bytes] = Counter()
        self._old: Counter[bytes] = Counter()

    def has_had(self, item: Said | Skipped, unwritten: Counter[bytes]) -> bool:
        """If not, it is added to the `unwritten` ones."""
        what = (
            (item.turn.id, item.turn.content)
            if isinstance(item, Said)
            else (item.turn_id, item.role, item.reason, item.author)
        )
        key = blake2b(msgspec.msgpack.encode((item.scope, item.session_id, what)), digest_size=12).digest()
        waiting = unwritten.get(key, 0)  # A counter's own default is a Python call.
        if self._new.get(key, 0) + self._old.get(key, 0) + waiting >= COPIES_IN_LOG:
            return True
        unwritten[key] = waiting + 1
        return False

    def note(self, written: Counter[bytes]) -> None:
        if len(self._new) > _REMEMBERED_TURNS:
            self._new, self._old = Counter(), self._new
        self._new.update(written)


class Intake:
    def __init__(self, context: Context, inputs: Mapping[str, Input] | None = None) -> None:
        """`inputs` names the topics that are bound to a tenant or have a field mapping."""
        self._context, self._inputs = context, inputs or {}
        self._written = _Written()

    async def __call__(self, lease: Lease) -> None:
        failures = {topic: FailureRun() for topic in lease.checkpoints}
        while not lease.draining:
            await lease.wait(None)
            for topic in lease.checkpoints:
                if batch := lease.take(topic):
                    await self._handle(lease, topic, batch, failures[topic])
                    await _end_waits(lease, failures)

    def admit(self, item: Item, topic: str, partition: int, offset: int) -> str | None:
        """Asked before each item is written. A subclass may give a reason, a fixed word, to leave it out."""
        return None

    async def _handle(self, lease: Lease, topic: str, batch: Batch, failures: FailureRun) -> None:
        out = await self._sorted(lease, topic, batch)
        if not out.understood:
            failures.note(out.dead.values(), batch.records)
        elif not failures.cause or await self._go_back(lease, topic, batch.records[0].offset):
            failures.end()
        if failures.cause:
            await lease.report(topic, failures.cause)
        else:
            await self._write(lease, out, batch.end)

    async def _go_back(self, lease: Lease, topic: str, end: int) -> bool:
        """Handle the records that were kept during a run of failures. False if the lease ends first."""
        log, start = self._context.log, lease.checkpoints[topic].offset
        if (oldest := min(end, (await log.span(topic, lease.partition)).start)) > start:
            lease.note_expired(topic, oldest - start)
        async with contextlib.aclosing(
            log.read(topic, lease.partition, Span(max(start, oldest), end))
        ) as batches:
            async for batch in batches:
                if lease.draining:
                    return False
                lease.beat()
                await self._write(lease, await self._sorted(lease, topic, batch), batch.end)
        return True

    async def _sorted(self, lease: Lease, topic: str, batch: Batch) -> _Sorted:
        context = self._context
        read = await self._inputs.get(topic, _PLAIN).reader_for(batch.records)
        await context.ledger.refresh(())
        out = _Sorted(topic, lease.partition, context.partitions)
        async for records in in_slices(batch.records, SLICE_TURNS):
            self._sort(records, read, out)
        if out.dead:
            self._test_itself()
        return out

    async def _write(self, lease: Lease, out: _Sorted, end: int) -> None:
        context, committer = self._context, Committer("intake", self._context, lease)
        for letter in out.dead.values():
            out.tally[letter.scope.tenant_id if letter.scope else NOBODY].update(committer.give_up(letter))
        # Erasures go first, so that the windower knows of them when it reads the turns of the same batch.
        await send_commands(context.log, context.generations, out.commands)
        await context.ledger.send(out.acts, through=context.log)
        await context.log.append(context.topics.log, out.log)
        self._written.note(out.copies)
        await committer.commit(Finished(out.topic, Checkpoint(end, end), out.tally))
        metrics.publish(out.tally.total())

    def _test_itself(self) -> None:
        with self_test("intake"):
            for event in _PLAIN.read(_HarmlessRecord(encode(harmless_turn()))):
                if isinstance(event, Rejected):
                    raise event
                self._take(event, self._context.clock(), 0, 0, _Sorted("", 0, 1))

    def _sort(self, records: Sequence[Record], read: Callable[[Record], Found], out: _Sorted) -> None:
        now_us, traced = self._context.clock(), tracing.is_on()
        for record in records:
            offset, record_us = record.offset, record.timestamp * 1000
            if not 0 <= record_us <= now_us:  # A producer may set any time, or none.
                record_us = now_us
            if record_us == out.swept_us:  # Within one millisecond, the order tells what came after.
                record_us += 1
            try:
                events = read(record)
            except Exception as error:
                if _NAMES_AN_ERASURE.search(record.value or b""):
                    raise
                events = [rejection(error)]
            if not events:
                out.tally[NOBODY]["skipped:no_turn"] += 1
            for event in events:
                if isinstance(event, Rejected):
                    self._refuse(event, None, record_us, offset, out)
                    continue
                if traced and (header := dict(record.headers).get("traceparent")):
                    event.memory_traceparent = tracing.traceparent(header)
                try:
                    self._take(event, record_us, record.timestamp * 1000, offset, out)
                except Exception as error:
                    self._refuse(event_rejection(event, error), event, record_us, offset, out)

    def _take(self, event: Event, record_us: int, stamped_us: int, offset: int, out: _Sorted) -> None:
        prepare(event)
        if event.type in AMENDMENTS:
            self._amend(event, record_us, stamped_us, offset, out)
            return
        if event.type == "turn" and not event.content:
            self._skip(event, skip_reason(event) or "", record_us, offset, out)
            return
        item, erased = to_item(event, record_us, offset, stamped_us), self._context.ledger.erased
        out.understood |= not isinstance(item, Boundary)
        if isinstance(item, Said):
            if erased(item.scope, item.turn.said_us, item.turn.sent_us, event.author):
                self._skip(replace(event, turn_id=item.turn.turn_id), "erased", record_us, offset, out)
            elif reason := self.admit(item, out.topic, out.partition, offset):
                self._skip(event, reason, record_us, offset, out)
            elif item.turn.form != "alone" and self._written.has_had(item, out.copies):
                out.tally[item.scope.tenant_id]["skipped:repeat"] += 1
            else:
                item.cuts = self._context.changed_cuts.get(item.scope.tenant_id)
                out.send(item)
                out.tally[item.scope.tenant_id]["turns"] += 1
                if event.memory_unread and not event.memory_namespace:
                    out.tally[item.scope.tenant_id]["unread_namespace"] += 1
        elif isinstance(item, Command) and erased(item.scope, item.said_us, item.sent_us, item.author):
            return
        elif not self.admit(item, out.topic, out.partition, offset):
            if isinstance(item, Boundary):
                self._seal(item, out)
            else:
                encode(item)  # Fails here, for this event alone, if it cannot be written.
                out.commands.append(item)
            if isinstance(item, Merge):
                out.merges.note(item)
            elif isinstance(item, Erasure):
                out.swept_us = record_us

    def _seal(self, boundary: Boundary, out: _Sorted) -> None:
        out.send(boundary)
        scope = boundary.scope
        for merges in (out.merges, self._context.ledger.merges):
            if merges.is_merged(scope) or merges.has_former(scope):
                for other in sorted(set(merges.family(scope)[:IDS_PER_BOUNDARY]) - {scope}):
                    out.send(replace(boundary, scope=other))

    def _amend(self, event: Event, record_us: int, stamped_us: int, offset: int, out: _Sorted) -> None:
        """An edit also counts as a turn."""
        out.understood = True
        tally, place = out.tally[event.scope.tenant_id], (out.topic, out.partition, offset)
        if amending.changes_nothing(event):
            tally["skipped:role"] += event.type == "edit"
            return
        amendment = amending.amendment_of(event, record_us, offset, stamped_us)
        encode(amendment)  # Fails here, for this event alone, if it cannot be written.
        edit = amending.said_of(event, record_us, offset, stamped_us) if event.content else None
        reason = skip_reason(event) if event.type == "edit" else None
        if edit and self._context.ledger.erased(
            edit.scope, edit.turn.said_us, edit.turn.sent_us, event.author
        ):
            reason = "erased"
        elif edit:
            reason = self.admit(edit, *place)
        if reason:
            tally[f"skipped:{reason}"] += 1
            note = amending.skipped_of(event, reason, record_us, offset)
            out.note(note and replace(note, version=amendment.version))
        if edit and not reason:
            edit.cuts = self._context.changed_cuts.get(edit.scope.tenant_id)
            out.send(edit)
            tally["turns"] += 1
        elif amendment.turns:
            out.send(amendment)
        else:
            out.swept_us = record_us
        if not self.admit(amendment, *place):
            out.acts.append(amendment)

    def _skip(self, event: Event, reason: str, record_us: int, offset: int, out: _Sorted) -> None:
        out.tally[event.scope.tenant_id][f"skipped:{reason}"] += 1
        note = amending.skipped_of(event, reason, record_us, offset)
        if note and not self._written.has_had(note, out.copies):
            out.note(note)

    def _refuse(
        self, error: Rejected, event: Event | None, record_us: int, offset: int, out: _Sorted
    ) -> None:
        letter = bad_input(error, out.topic, out.partition, offset, record_us, event)
        if event and event.type == "turn" and letter.scope:
            out.note(amending.skipped_of(event, letter.reason, record_us, offset, letter.id))
        if letter.id not in out.dead and not self.admit(letter, out.topic, out.partition, offset):
            out.dead[letter.id] = letter


async def _end_waits(lease: Lease, failures: Mapping[str, FailureRun]) -> None:
    """The wait for a service is noted on one of the input topics, which may never get another record."""
    for topic, checkpoint in list(lease.checkpoints.items()):
        if checkpoint.waiting_on and not failures[topic].cause:
            await lease.report(topic, "")


def bad_input(
    error: Rejected, topic: str, partition: int, offset: int, sent_us: int, event: Event | None
) -> DeadLetter:
    """A dead letter with the reason and the position. It holds no text, which could not be erased without an owner."""
    scope: Scope | None = None
    if event and len(event.tenant_id or "") <= MAX_ID_CHARACTERS >= len(event.user_id or ""):
        with contextlib.suppress(ValueError, Rejected):
            scope = event.scope
    return dead_letter("intake", error, Position(topic, partition, offset), sent_us, scope)
