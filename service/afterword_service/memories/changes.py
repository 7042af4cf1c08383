"""The `changes` topic outside the consolidator: following it page by page, and telling it of a promotion."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property

import msgspec

from afterword.changes import Change, ChangePage
from afterword.errors import Rejected
from afterword.records import Scope
from afterword.times import wall_clock
from afterword_core.entries import Entry
from afterword_service.app.runtime import Runtime
from afterword_streams.consolidate.changes import Cause, records_of, stands
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.generations import Told
from afterword_streams.log.items import decode_change
from afterword_streams.log.protocol import Log, Outgoing, Span, partition_of
from afterword_streams.transfer.copying import LOT
from afterword_streams.transfer.tables import Snapshot

LATEST = "latest"
"""A cursor that passes over all changes so far."""
RECORDS_PER_PAGE = 20_000


@dataclass(frozen=True)
class Followed:
    """Whose changes are asked for."""

    tenant_id: str
    user_id: str | None
    groups: Collection[str]
    """With neither a user nor a group, the whole tenant."""
    namespace: str | None
    """None stands for all."""

    @cached_property
    def owners(self) -> dict[bytes, Scope]:
        """By the key of their records."""
        user = [Scope(self.tenant_id, self.user_id)] if self.user_id else []
        return {
            each.key: each
            for each in (*user, *(Scope.of_group(self.tenant_id, name) for name in self.groups))
        }

    def wants(self, key: bytes) -> bool:
        """By a record's key, so that other people's records are not decoded."""
        if self.owners:
            return key in self.owners
        return key.startswith(b"[" + msgspec.json.encode(self.tenant_id) + b",")


async def change_page(runtime: Runtime, followed: Followed, cursor: str | None, limit: int) -> ChangePage:
    """With no cursor, it begins at the oldest change that is kept. Raises `Rejected` for a bad one."""
    log, topic = await runtime.log(), runtime.topics.changes
    count = await log.partitions(topic)
    ends = await log.ends(
        topic, sorted({partition_of(each, count) for each in followed.owners.values()} or range(count))
    )
    known = ends if cursor == LATEST else _offsets(cursor, ends)
    ledger, reached = await runtime.ledger(), dict(known)
    found: list[Change] = []
    missed, unread = False, RECORDS_PER_PAGE
    # Furthest behind first, so that a busy partition cannot keep the others from being read.
    for partition in sorted(ends, key=lambda each: known.get(each, 0) - ends[each]):
        start = reached.setdefault(partition, 0)
        if start < ends[partition] and len(found) < limit and unread > 0:
            oldest = (await log.span(topic, partition)).start
            missed |= 0 < start < oldest
            start = max(start, oldest)
            span = Span(start, min(ends[partition], start + unread))
            reached[partition] = await _gather(log, topic, partition, span, followed, ledger, found, limit)
            unread -= reached[partition] - start
    more = any(reached[each] < end for each, end in ends.items())
    return ChangePage(found, urlsafe_b64encode(msgspec.msgpack.encode(reached)).decode(), more, missed)


async def _gather(
    log: Log,
    topic: str,
    partition: int,
    span: Span,
    followed: Followed,
    ledger: Ledger,
    found: list[Change],
    limit: int,
) -> int:
    """Adds to `found`, and returns the offset to read next."""
    async with aclosing(log.read(topic, partition, span)) as batches:
        async for batch in batches:
            for record in batch.records:
                change = decode_change.unless_damaged(record) if followed.wants(record.key or b"") else None
                if change and followed.namespace in (None, change.namespace) and stands(change, ledger):
                    found.append(change)
                    if len(found) == limit:
                        return record.offset + 1
    return span.end


def _offsets(cursor: str | None, ends: dict[int, int]) -> dict[int, int]:
    try:
        offsets = msgspec.msgpack.decode(urlsafe_b64decode(cursor), type=dict[int, int]) if cursor else {}
    except ValueError:
        raise Rejected("bad_cursor", "that is not the `cursor` of a page of changes") from None
    if cursor and (
        offsets.keys() != ends.keys() or not all(0 <= offsets[n] <= end for n, end in ends.items())
    ):
        raise Rejected(
            "bad_cursor", f"that cursor is of other users or another log; begin again at `{LATEST}`"
        )
    return offsets


async def tell_promotion(runtime: Runtime) -> None:
    """Tell how the live generation differs from the one before, unless that was done to its end."""
    log, generations = await runtime.log(), await runtime.generations()
    live, topic = generations.live, runtime.topics.changes
    told = Told(live.generation, live.previous)
    if live.previous not in generations.kept or generations.told == told:
        return
    count, records = await log.partitions(topic), list[Outgoing]()
    with (
        Snapshot(log, generations.topics(live.previous).memories) as old,
        Snapshot(log, generations.topics().memories) as new,
    ):
        await old.load_all()
        await new.load_all()
        ledger = await runtime.ledger(None)
        for scope in sorted({*old.scopes(), *new.scopes()}):
            before, after = (
                {e.id: e for e in map(ledger.visible, side.entries(scope)) if e} for side in (old, new)
            )
            after = {id: Entry(id, scope, "removed") for id in before} | after
            steps = {id: ((Cause("replay"), entry),) for id, entry in after.items()}
            records += records_of(before, steps, wall_clock(), count)
            if len(records) >= LOT:
                await log.append(topic, records)
                records = []
    await log.append(topic, records)
    await generations.write(told)
