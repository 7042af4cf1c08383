"""When each turn was first seen, so that an erased turn is recognised if it is sent again.

An erasure covers what was said or sent before it. A history with no times of its own is dated anew whenever it is
sent, and would pass for new words. Its turns keep their ids, though. So the compacted topic `turn-hashes` holds a
hash of every turn's scope and id, with its first time. It holds no text and names no user. It outlives the other
topics' retention, and all generations share it.
"""

import sqlite3
from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from afterword.records import Scope, Turn, Window
from afterword_core.entries import Entry
from afterword_core.erasure import reached
from afterword_streams.log.protocol import Codec, Outgoing, Record, Span, encode
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease

_HASH_BYTES = 8
_SCHEMA = """
CREATE TABLE turns (hash TEXT PRIMARY KEY, first_us INTEGER, appended_ms INTEGER) WITHOUT ROWID;
CREATE TABLE namespaces (hash TEXT, namespace TEXT, PRIMARY KEY (hash, namespace)) WITHOUT ROWID;
"""
_KEEP_EARLIEST = (
    "INSERT INTO turns VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET first_us = min(first_us, ?2)"
)


class TurnHashes(msgspec.Struct, tag="turn-hashes.v1", omit_defaults=True):
    first_us: dict[str, int]
    namespace: str = ""
    by_user: list[str] = []
    """With a namespace: the same turns hashed without it, for an edit that names none."""


_codec = Codec(msgspec.json.Decoder(TurnHashes))


def hashes_of(scope: Scope, context: Context, turns: Iterable[tuple[str, int, int]]) -> Outgoing:
    """Each turn is its id, and the times at which it was said and sent."""
    key, times = scope.name, {id: min(said_us, sent_us) for id, said_us, sent_us in turns}
    by_user = [_hash(scope.key, id) for id in times] if scope.namespace else []
    value = encode(TurnHashes({_hash(key, id): at for id, at in times.items()}, scope.namespace, by_user))
    # Keyed by its content, so that compaction drops copies and never lets a later time replace an earlier one.
    return Outgoing(
        context.hashes_partition(scope), blake2b(value, digest_size=12).hexdigest().encode(), value
    )


def hashes_of_sources(entries: Iterable[Entry], context: Context) -> list[Outgoing]:
    """For an erasure. A memory may cite a turn from before the topic existed, which only it still knows of."""
    return [
        hashes_of(entry.scope, context, [(each.event_id, each.said_us, each.sent_us) for each in sources])
        for entry in entries
        if (sources := [claim.evidence for claim in entry.claims if claim.evidence.session_id])
    ]


def _hash(scope_key: bytes, turn_id: str) -> str:
    """The parts of a split turn have ids such as "a/0", and count as the turn "a"."""
    return blake2b(scope_key + turn_id.partition("/")[0].encode(), digest_size=_HASH_BYTES).hexdigest()


class ErasedTurns:
    """The topic, in a temporary file. A partition is read only when the first time of a turn in it is needed."""

    def __init__(self, context: Context, lease: Lease) -> None:
        self._context, self._lease = context, lease
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._positions: dict[int, int] = {}

    def close(self) -> None:
        self._db.close()

    async def blank(self, windows: Iterable[Window]) -> None:
        """Take the text out of erased turns. A resent one also gets back its first time, for later stages to see."""
        erasures = self._context.erasures
        await erasures.refresh()
        caught_up: set[int] = set()
        for window in windows:
            if (until_us := self._removed_until(window)) != erasures.NEVER:
                partition = self._context.hashes_partition(window.scope)
                covered = all(reached(t.said_us, t.sent_us, until_us) for t in window.turns)
                if not (covered or partition in caught_up):
                    await self._catch_up(window.scope)
                    caught_up.add(partition)
                redated = (self._redated(window.scope, each, until_us) for each in window.turns)
                window.turns = [erasures.blank(window.scope, each) for each in redated]
            if erasures.amendments.may_touch(window.session_id):
                window.turns = erasures.amendments.blanked(window).turns

    async def first_us(self, scope: Scope, turn_id: str, before: Record) -> int | None:
        """The turn's time, if it was sealed before that record was appended."""
        await self._catch_up(scope)
        query = "SELECT first_us FROM turns WHERE hash = ? AND appended_ms < ?"
        row = self._db.execute(query, (_hash(scope.name, turn_id), before.timestamp)).fetchone()
        return int(row[0]) if row else None

    async def namespaces(self, scope: Scope, turn_id: str) -> list[Scope]:
        """Those of the user, beside the default one, in which such a turn was sealed."""
        await self._catch_up(scope)
        rows = self._db.execute(
            "SELECT namespace FROM namespaces WHERE hash = ?", (_hash(scope.key, turn_id),)
        )
        return [replace(scope, namespace=namespace) for (namespace,) in rows]

    def _removed_until(self, window: Window) -> int:
        """By an erasure, or by a delete of its session."""
        erasures = self._context.erasures
        deletes = erasures.amendments.of_turn(window.scope, window.session_id)
        return max([erasures.until(window.scope), *(each.said_us for each in deletes)])

    def _redated(self, scope: Scope, turn: Turn, until_us: int) -> Turn:
        row = self._db.execute(
            "SELECT first_us FROM turns WHERE hash = ?", (_hash(scope.name, turn.id),)
        ).fetchone()
        if row and row[0] <= until_us:
            return replace(turn, said_us=min(row[0], turn.said_us))
        return turn

    async def _catch_up(self, scope: Scope) -> None:
        log, topic = self._context.log, self._context.topics.turn_hashes
        partition = self._context.hashes_partition(scope)
        unread = Span(self._positions.get(partition, 0), await log.end(topic, partition))
        async for batch in log.read(topic, partition, unread):
            self._lease.beat()
            with self._db:
                for record in batch.records:
                    found = _codec(record)
                    rows = [(*each, record.timestamp) for each in found.first_us.items()]
                    self._db.executemany(_KEEP_EARLIEST, rows)
                    homes = [(each, found.namespace) for each in found.by_user]
                    self._db.executemany("INSERT OR IGNORE INTO namespaces VALUES (?, ?)", homes)
            self._positions[partition] = batch.end
