"""Intake: decode, check and redact the platform's events, and key them by scope."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from afterword import metrics
from afterword.errors import Rejected
from afterword.records import Boundary, Command, DeadLetter, Erasure, Said, Scope
from afterword.text import digest
from streams.commands import send_commands
from streams.dead_letters import send_dead_letters
from streams.formats.events import MAX_ID_CHARACTERS, Event, check, clean, decode_event, skip_reason
from streams.formats.items import to_item
from streams.lease import Lease
from streams.log import Batch, Checkpoint, Outgoing, Record, addressed
from streams.stages.context import Context


@dataclass
class _Sorted:
    log: list[Outgoing] = field(default_factory=list)
    commands: list[Command | Erasure] = field(default_factory=list)
    dead: list[DeadLetter] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def __call__(self, lease: Lease) -> None:
        while not lease.draining:
            await lease.wait()
            for topic in lease.checkpoints:
                if batch := lease.take(topic):
                    await self._handle(lease, topic, batch)

    async def _handle(self, lease: Lease, topic: str, batch: Batch) -> None:
        context, out = self._context, _Sorted()
        await context.erasures.refresh()
        for record in batch.records:
            self._sort(record, topic, lease.partition, out)
        await context.log.append(context.topics.log, out.log)
        await send_commands(context.log, context.topics, context.partitions, out.commands)
        await send_dead_letters(context.log, context.topics, out.dead)
        counts = dict(out.tally + Counter(lease.checkpoints[topic].counts))
        await lease.commit(topic, Checkpoint(batch.end, batch.end, counts))
        metrics.publish(out.tally)

    def _sort(self, record: Record, topic: str, partition: int, out: _Sorted) -> None:
        event = None
        try:
            event = decode_event(record.value)
            check(event)
        except Rejected as error:
            where = topic, partition, record.offset
            out.dead.append(bad_input(error, *where, record.timestamp * 1000, event))
            out.tally[f"dead_letters:{error.reason}"] += 1
            return
        clean(event)
        if event.type == "turn" and (reason := skip_reason(event)):
            out.tally[f"skipped:{reason}"] += 1
            return
        item = to_item(event, record.timestamp * 1000)
        if isinstance(item, Said):
            if self._context.erasures.cover(item.scope, item.turn.said_us, item.turn.sent_us):
                out.tally["skipped:erased"] += 1
                return
            out.tally["turns"] += 1
        if isinstance(item, Said | Boundary):
            out.log.append(addressed(item.scope, self._context.partitions, item))
        elif isinstance(item, Erasure) or not self._context.erasures.cover(
            item.scope, item.said_us, item.sent_us
        ):
            out.commands.append(item)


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
