"""A generation's topics as look-up tables. They are unnamed temporary files, so memory stays flat."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import msgspec

from afterword.records import Claim, Scope
from afterword_core import released
from afterword_core.entries import Entry
from afterword_streams.log.items import decode_entry, decode_extraction
from afterword_streams.log.protocol import Log, Record, encode
from afterword_streams.log.tables import Table

_SCHEMA = """
CREATE TABLE rows (
    rowid INTEGER PRIMARY KEY AUTOINCREMENT, scope BLOB, id TEXT, value BLOB, partition INTEGER, at_ms INTEGER,
    UNIQUE (scope, id)
);
"""
# After partitions were added to a topic a key can lie on two of them, and then time decides which is the newest.
_PUT = """
INSERT OR REPLACE INTO rows (scope, id, value, partition, at_ms) SELECT ?1, ?2, ?3, ?4, ?5
WHERE NOT EXISTS (SELECT 1 FROM rows WHERE scope = ?1 AND id = ?2 AND partition != ?4 AND at_ms > ?5)
"""


class _View(ABC):
    def __init__(self, log: Log, topic: str) -> None:
        self._log, self._topic, self._table = log, topic, Table(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._table.close()

    async def load(self, partition: int, start: int = 0) -> None:
        """Add what the partition has gained since the last call."""

        def add(record: Record) -> None:
            for scope, id, value in self._rows(record):
                self._table.rows(_PUT, scope.name, id, value, partition, record.timestamp)

        await self._table.follow(self._log, self._topic, [partition], add, start)

    @abstractmethod
    def _rows(self, record: Record) -> Iterator[tuple[Scope, str, bytes]]: ...


class Snapshot(_View):
    """The latest entries of `memories`."""

    @property
    def version(self) -> int:
        """It rises with every record that is loaded."""
        return int(self._table.rows("SELECT coalesce(max(rowid), 0) FROM rows")[0][0])

    async def load_all(self) -> None:
        ends = await self._log.ends(self._topic, range(await self._log.partitions(self._topic)))
        for partition, end in ends.items():
            if end > self._table.reached.get((self._topic, partition), 0):
                await self.load(partition)

    def put(self, entries: Iterable[Entry]) -> None:
        """Entries from the store, or that this process has just written and the log may not show yet."""
        with self._table.transaction():
            for each in entries:
                self._table.rows(_PUT, each.scope.name, each.id, encode(each), None, None)

    def scopes(self, since: int = 0) -> Iterator[Scope]:
        """Those that have changed since a `version`."""
        for (key,) in self._table.rows("SELECT DISTINCT scope FROM rows WHERE rowid > ?", since):
            yield Scope(*msgspec.json.decode(key))

    def entries(self, scope: Scope) -> list[Entry]:
        rows = self._table.rows("SELECT value FROM rows WHERE scope = ?", scope.name)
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


class TurnResults(_View):
    """`extractions`, by turn."""

    def of(self, scope: Scope, turn_id: str) -> TurnResult | None:
        rows = self._table.rows("SELECT value FROM rows WHERE scope = ? AND id = ?", scope.name, turn_id)
        return msgspec.msgpack.decode(rows[0][0], type=TurnResult) if rows else None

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
