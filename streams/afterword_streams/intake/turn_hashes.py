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

from afterword.memory import Entry
from afterword.records import Scope, Turn, Window
from afterword_streams.log.protocol import Codec, Outgoing, Span, encode
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease

_HASH_BYTES = 8
_KEEP_EARLIEST = "INSERT INTO turns VALUES (?1, ?2) ON CONFLICT DO UPDATE SET first_us = min(first_us, ?2)"


class TurnHashes(msgspec.Struct, tag="turn-hashes.v1"):
    first_us: dict[str, int]


_codec = Codec(msgspec.json.Decoder(TurnHashes))


def hashes_of(scope: Scope, partition: int, turns: Iterable[tuple[str, int, int]]) -> Outgoing:
    """Each turn is its id, and the times at which it was said and sent."""
    key = scope.name
    value = encode(TurnHashes({_hash(key, id): min(said_us, sent_us) for id, said_us, sent_us in turns}))
    # Keyed by its content, so that compaction drops copies and never lets a later time replace an earlier one.
    return Outgoing(partition, blake2b(value, digest_size=12).hexdigest().encode(), value)


def hashes_of_sources(entries: Iterable[Entry], partition: int) -> list[Outgoing]:
    """For an erasure. A memory may cite a turn from before the topic existed, which only it still knows of."""
    return [
        hashes_of(entry.scope, partition, [(each.event_id, each.said_us, each.sent_us) for each in sources])
        for entry in entries
        if (sources := [claim.evidence for claim in entry.claims if claim.evidence.session_id])
    ]


def _hash(scope_key: bytes, turn_id: str) -> str:
    """The parts of a split turn have ids such as "a/0", and count as the turn "a"."""
    return blake2b(scope_key + turn_id.partition("/")[0].encode(), digest_size=_HASH_BYTES).hexdigest()


class ErasedTurns:
    """One partition of the topic, in a temporary file. It is read only once an erased user speaks again."""

    def __init__(self, context: Context, lease: Lease) -> None:
        self._context, self._lease = context, lease
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE turns (hash TEXT PRIMARY KEY, first_us INTEGER) WITHOUT ROWID")
        self._position = 0

    def close(self) -> None:
        self._db.close()

    async def blank(self, windows: Iterable[Window]) -> None:
        """Take the text out of erased turns. A resent one also gets back its first time, for later stages to see."""
        erasures = self._context.erasures
        await erasures.refresh()
        windows = [each for each in windows if erasures.until(each.scope) != erasures.NEVER]
        if any(not erasures.cover(w.scope, each.said_us, each.sent_us) for w in windows for each in w.turns):
            await self._catch_up()
        for window in windows:
            window.turns = [
                erasures.blank(window.scope, self._redated(window.scope, t)) for t in window.turns
            ]

    def _redated(self, scope: Scope, turn: Turn) -> Turn:
        row = self._db.execute(
            "SELECT first_us FROM turns WHERE hash = ?", (_hash(scope.name, turn.id),)
        ).fetchone()
        if row and row[0] <= self._context.erasures.until(scope):
            return replace(turn, said_us=min(row[0], turn.said_us))
        return turn

    async def _catch_up(self) -> None:
        log, topic, partition = self._context.log, self._context.topics.turn_hashes, self._lease.partition
        async for batch in log.read(topic, partition, Span(self._position, await log.end(topic, partition))):
            self._lease.beat()
            with self._db:
                rows = (row for record in batch.records for row in _codec(record).first_us.items())
                self._db.executemany(_KEEP_EARLIEST, rows)
            self._position = batch.end
