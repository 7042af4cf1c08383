"""A generation's topics as look-up tables. They are unnamed temporary files, so memory stays flat."""

import asyncio
import sqlite3
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import msgspec

from afterword.records import Claim, Scope
from afterword_core import released
from afterword_core.entries import Entry
from afterword_streams.consolidate.agreement import decode_entry
from afterword_streams.extract.output import decode_extraction
from afterword_streams.log.protocol import Log, Record, Span, encode

_SCHEMA = """
CREATE TABLE rows (
    rowid INTEGER PRIMARY KEY AUTOINCREMENT, scope BLOB, id TEXT, value BLOB, partition INTEGER, at_ms INTEGER,
    UNIQUE (scope, id)
)
"""
# After partitions were added to a topic a key can lie on two of them, and then time decides which is the newest.
_PUT = """
INSERT OR REPLACE INTO rows (scope, id, value, partition, at_ms) SELECT ?1, ?2, ?3, ?4, ?5
WHERE NOT EXISTS (SELECT 1 FROM rows WHERE scope = ?1 AND id = ?2 AND partition != ?4 AND at_ms > ?5)
"""


class _Table(ABC):
    def __init__(self, log: Log, topic: str, tenant_id: str | None = None) -> None:
        """Given a tenant, it holds no other's rows."""
        self._log, self._topic, self._tenant_id = log, topic, tenant_id
        self._db = sqlite3.connect("")
        self._db.execute(_SCHEMA)
        self._read: dict[int, int] = {}
        self._reading: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    async def load(self, partition: int, start: int = 0) -> None:
        """Add what the partition has gained since the last call."""
        async with self._reading[partition]:
            span = Span(self._read.get(partition, start), await self._log.end(self._topic, partition))
            async for batch in self._log.read(self._topic, partition, span):
                with self._db:
                    rows = (
                        (scope.name, id, value, partition, record.timestamp)
                        for record in batch.records
                        for scope, id, value in self._rows(record)
                        if self._tenant_id in (None, scope.tenant_id)
                    )
                    self._db.executemany(_PUT, rows)
                self._read[partition] = batch.end
                await asyncio.sleep(0)

    @abstractmethod
    def _rows(self, record: Record) -> Iterator[tuple[Scope, str, bytes]]: ...


class Snapshot(_Table):
    """The latest entries of `memories`."""

    @property
    def version(self) -> int:
        """It rises with every record that is loaded."""
        return int(self._db.execute("SELECT coalesce(max(rowid), 0) FROM rows").fetchone()[0])

    async def load_all(self) -> None:
        ends = await self._log.ends(self._topic, range(await self._log.partitions(self._topic)))
        for partition, end in ends.items():
            if end > self._read.get(partition, 0):
                await self.load(partition)

    def put(self, entries: Iterable[Entry]) -> None:
        """Entries that this process has just written, and that the log may not show yet."""
        with self._db:
            self._db.executemany(
                _PUT, [(each.scope.name, each.id, encode(each), None, None) for each in entries]
            )

    def scopes(self, since: int = 0) -> Iterator[Scope]:
        """Those that have changed since a `version`."""
        for (key,) in self._db.execute("SELECT DISTINCT scope FROM rows WHERE rowid > ?", (since,)):
            yield Scope(*msgspec.json.decode(key))

    def entries(self, scope: Scope) -> list[Entry]:
        rows = self._db.execute("SELECT value FROM rows WHERE scope = ?", (scope.name,))
        return [released.decode(msgspec.json.Decoder(Entry).decode, value) for (value,) in rows]

    def _rows(self, record: Record) -> Iterator[tuple[Scope, str, bytes]]:
        entry = decode_entry(record)
        yield entry.scope, entry.id, record.value or b""


class TurnResult(NamedTuple):
    """What was extracted from one turn."""

    claims: list[Claim]
    fingerprint: str
    model: str
    prompt_version: str
    reused: bool
    refused: list[str]
    """The reason of each claim that a guard refused."""


class TurnResults(_Table):
    """`extractions`, by turn."""

    def of(self, scope: Scope, turn_id: str) -> TurnResult | None:
        row = self._db.execute(
            "SELECT value FROM rows WHERE scope = ? AND id = ?", (scope.name, turn_id)
        ).fetchone()
        return msgspec.msgpack.decode(row[0], type=TurnResult) if row else None

    def _rows(self, record: Record) -> Iterator[tuple[Scope, str, bytes]]:
        if (found := decode_extraction.unless_damaged(record)) is None:
            return
        for turn_id in found.turn_ids:
            claims = [claim for claim in found.claims if claim.evidence.event_id == turn_id]
            refused = [reason for id, reason in found.refusals if id == turn_id]
            given = TurnResult(
                claims, found.fingerprint, found.model, found.prompt_version, found.reused, refused
            )
            yield found.scope, turn_id, msgspec.msgpack.encode(given)
