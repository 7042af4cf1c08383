"""The audit log: who asked to approve, correct, forget, export or erase, and when. It holds no text.

It is a topic, so every replica and command line shares it. An entry is written before its action is taken.
"""

import asyncio
import re
from collections.abc import Sequence
from uuid import uuid4

import msgspec

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.text import digest
from afterword.times import DAY, HOUR, to_datetime, to_us, wall_clock
from afterword.wire import AuditAction, AuditEntry, AuditPage
from afterword_core.records import Command, Erasure, Merge
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_sinks.qdrant.points import is_memory_id
from afterword_streams.log.commands import AnyCommand, decode_command, erasure_id
from afterword_streams.log.protocol import Codec, Log, Outgoing, Span, encode, read_records
from afterword_streams.log.topics import audit_spec

EVENT_ACTOR = "event"
"""The actor of a command that came on an input topic, whose sender is unknown."""
SCANNED_PER_PAGE = 20_000

_entry = Codec(msgspec.json.Decoder(AuditEntry))


class Audit:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._topic = f"{runtime.topics.prefix}.audit"
        self._ensured = False
        self._collected: dict[tuple[str, int], int] = {}
        self._collecting = asyncio.Lock()

    async def note(
        self,
        actor: str,
        action: AuditAction,
        tenant_id: str,
        user_id: str | None,
        target: str | None = None,
        namespace: str | None = None,
        author: str = "",
    ) -> None:
        """`user_id` may be that of a group's scope, and `author` is then the member whom it concerns."""
        at = to_datetime(wall_clock())
        entry = AuditEntry(uuid4().hex, at, actor, action, tenant_id, user_id, target, namespace)
        await self._append([_named(entry, author)])

    async def note_commands(self, actor: str, commands: Sequence[Command | Erasure | Merge]) -> None:
        now_us = wall_clock()
        await self._append([entry for each in commands if (entry := _entry_of(actor, each, now_us))])

    async def collect(self) -> None:
        """Note the commands that came as events on an input topic."""
        log, topics = await self._log(), await (await self._runtime.generations()).command_topics()
        async with self._collecting:
            for topic, partition in [(name, each) for name, count in topics.items() for each in range(count)]:
                span = Span(self._collected.get((topic, partition), 0), await log.end(topic, partition))
                found = {}
                async for record in read_records(log, topic, partition, *span):
                    if entry := _entry_of(
                        EVENT_ACTOR, decode_command.unless_damaged(record), record.timestamp * 1000
                    ):
                        found[entry.id] = entry
                await self._append_new(found)
                self._collected[topic, partition] = span.end

    async def page(
        self,
        tenant_id: str,
        user_id: str | None,
        cursor: str | None,
        limit: int,
        namespace: str | None = None,
    ) -> AuditPage:
        """A user's entries, or a whole tenant's. Raises `Rejected` for a bad cursor."""
        if cursor is None:
            await self.collect()
        elif not re.fullmatch(r"[0-9]{1,19}", cursor):
            raise Rejected("bad_cursor", "the cursor does not come from an earlier page")
        kept = await (await self._log()).span(self._topic, 0)
        end = kept.end if cursor is None else min(kept.end, int(cursor))
        start = max(kept.start, end - SCANNED_PER_PAGE)
        # Two replicas may collect an event at once, and a replay may send it again.
        found: dict[str, tuple[int, AuditEntry]] = {}
        async for record in read_records(await self._log(), self._topic, 0, start, end):
            entry = _entry(record)
            former_id = entry.target if entry.action == "merge" else None
            whose = entry.tenant_id == tenant_id and user_id in (None, entry.user_id, former_id)
            if whose and namespace in (None, entry.namespace):
                found.setdefault(entry.id, (record.offset, entry))
        shown = list(found.values())[-limit:]
        resume = shown[0][0] if len(found) > limit else start
        return AuditPage(
            [entry for _, entry in reversed(shown)], str(resume) if resume > kept.start else None
        )

    async def _append_new(self, entries: dict[str, AuditEntry]) -> None:
        if not entries:
            return
        log = await self._log()
        since_us = min(to_us(entry.at) for entry in entries.values()) - HOUR
        start = await log.offset_at(self._topic, 0, since_us)
        known = {record.key async for record in read_records(log, self._topic, 0, start)}
        await self._append([entry for id, entry in entries.items() if id.encode() not in known])

    async def _append(self, entries: Sequence[AuditEntry]) -> None:
        records = [Outgoing(0, entry.id.encode(), encode(entry)) for entry in entries]
        async with log_deadline():
            await (await self._log()).append(self._topic, records)

    async def _log(self) -> Log:
        log = await self._runtime.log()
        if not self._ensured:
            await log.ensure(
                [audit_spec(self._runtime.topics, int(self._runtime.settings.audit_retention_days * DAY))]
            )
            self._ensured = True
        return log


def _entry_of(actor: str, command: AnyCommand | None, received_us: int) -> AuditEntry | None:
    """None for a command that is not audited. The id is a hash of the command, so that it is noted only once."""
    if isinstance(command, Erasure):
        id, at = erasure_id(command), to_datetime(received_us)
        entry = AuditEntry(
            id, at, actor, "erase", command.tenant_id, command.user_id, None, command.namespace
        )
        return _named(entry, command.author)
    if isinstance(command, Merge):
        ids, at = (command.tenant_id, command.user_id, command.from_user_id), to_datetime(command.sent_us)
        return AuditEntry(digest("merge", *ids, str(command.sent_us)), at, actor, "merge", *ids)
    if not isinstance(command, Command) or command.action == "remember":
        return None
    tenant_id, user_id = command.scope.tenant_id, command.scope.user_id
    # An event may carry any text as its `memory_id`.
    target = command.memory_id if is_memory_id(command.memory_id) else None
    id, at = digest(*command.scope.salt, command.id, str(command.sent_us)), to_datetime(command.sent_us)
    entry = AuditEntry(id, at, actor, command.action, tenant_id, user_id, target, command.scope.namespace)
    return _named(entry, command.author)


def _named(entry: AuditEntry, author: str) -> AuditEntry:
    """With the group and its member in place of the id of a group's scope."""
    group = Scope(entry.tenant_id, entry.user_id).group if entry.user_id else ""
    return msgspec.structs.replace(entry, user_id=author or None, group=group) if group else entry
