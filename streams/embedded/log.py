"""The log in one SQLite file. Any number of processes may append and read; one runs the stages."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec

from afterword.errors import Misconfigured, Unavailable
from afterword.times import Clock, wall_clock
from streams.log import Batch, Checkpoint, FencedWriter, Outgoing, Span, TopicSpec

FORMAT_VERSION = 1
BATCH_RECORDS = 2000
BATCH_BYTES = 2**20

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS partitions (
    id INTEGER PRIMARY KEY, topic TEXT, partition INTEGER, retention_us INTEGER,
    start INTEGER DEFAULT 0, end INTEGER DEFAULT 0, UNIQUE (topic, partition)
);
CREATE TABLE IF NOT EXISTS records (
    place INTEGER, offset INTEGER, timestamp INTEGER, key BLOB, value BLOB, UNIQUE (place, offset)
);
CREATE TABLE IF NOT EXISTS checkpoints (
    name TEXT, topic TEXT, partition INTEGER, offset INTEGER, value BLOB, PRIMARY KEY (name, topic, partition)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Row(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class SqliteLog:
    def __init__(self, path: Path, clock: Clock = wall_clock) -> None:
        self.changed = asyncio.Event()
        """Set by each append of this process."""
        self._clock = clock
        self._durable: bool | None = None
        try:
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            self._db.execute("PRAGMA secure_delete = ON")
            if version == 0:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise Misconfigured(f"cannot open {path}: {error}") from None
        if version > FORMAT_VERSION:
            raise Misconfigured(
                f"{path} has format version {version}, and this Afterword reads {FORMAT_VERSION}"
            )

    def close(self) -> None:
        self._db.close()

    async def ensure(self, specs: Sequence[TopicSpec]) -> None:
        for spec in specs:
            if not await self.partitions(spec.name):
                with self._transaction():
                    self._db.executemany(
                        "INSERT OR IGNORE INTO partitions (topic, partition, retention_us) VALUES (?, ?, ?)",
                        [(spec.name, partition, spec.retention_us) for partition in range(spec.partitions)],
                    )

    async def delete(self, topics: Collection[str], groups: Collection[str]) -> None:
        with self._transaction():
            for topic in topics:
                places = "SELECT id FROM partitions WHERE topic = ?"
                self._db.execute(f"DELETE FROM records WHERE place IN ({places})", (topic,))
                self._db.execute("DELETE FROM partitions WHERE topic = ?", (topic,))
            self._db.executemany("DELETE FROM checkpoints WHERE name = ?", [(group,) for group in groups])

    async def partitions(self, topic: str) -> int:
        return int(
            self._db.execute("SELECT count(*) FROM partitions WHERE topic = ?", (topic,)).fetchone()[0]
        )

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        if not records:
            return
        with self._transaction():
            now_ms = self._clock() // 1000
            for partition, run in groupby(records, key=lambda record: record.partition):
                place, _, end = self._place(topic, partition)
                rows = [(place, offset, now_ms, each.key, each.value) for offset, each in enumerate(run, end)]
                self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
                self._db.execute("UPDATE partitions SET end = ? WHERE id = ?", (end + len(rows), place))
        self.changed.set()

    async def fence(self, topic: str, partition: int) -> FencedWriter:
        return _Writer(self, topic, partition)

    async def span(self, topic: str, partition: int) -> Span:
        return Span(*self._place(topic, partition)[1:])

    async def end(self, topic: str, partition: int) -> int:
        return self._place(topic, partition)[2]

    async def offset_at(self, topic: str, partition: int, at_us: int) -> int:
        place, _, end = self._place(topic, partition)
        query = "SELECT offset FROM records WHERE place = ? AND timestamp >= ? ORDER BY offset LIMIT 1"
        return int((self._db.execute(query, (place, at_us // 1000)).fetchone() or (end,))[0])

    async def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        place, position = self._place(topic, partition)[0], span.start
        while position < span.end:
            batch = self._batch(place, Span(position, span.end))
            position = batch.end
            yield batch

    async def members(self, group: str) -> list[str]:
        """There are no groups: file locks decide who runs a stage."""
        return []

    async def checkpoints(self, group: str, topic: str) -> dict[int, Checkpoint]:
        rows = self._db.execute(
            "SELECT partition, value FROM checkpoints WHERE name = ? AND topic = ?", (group, topic)
        )
        return {partition: msgspec.json.decode(value, type=Checkpoint) for partition, value in rows}

    async def commit(self, group: str, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        with self._transaction(durable=False):
            row = group, topic, partition, checkpoint.offset, msgspec.json.encode(checkpoint)
            self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?)", row)

    async def trim(self) -> None:
        """Compact, and drop what is past its retention. Unlike Kafka, keep what a stage has yet to read."""
        partitions = self._db.execute("SELECT id, topic, partition, retention_us FROM partitions").fetchall()
        for place, topic, partition, retention_us in partitions:
            if retention_us is None:
                newest = "SELECT max(offset) FROM records WHERE place = ?1 GROUP BY key"
                self._db.execute(
                    f"DELETE FROM records WHERE place = ?1 AND offset NOT IN ({newest})", (place,)
                )
                continue
            query = "SELECT offset FROM checkpoints WHERE topic = ? AND partition = ?"
            needed = [offset for (offset,) in self._db.execute(query, (topic, partition))]
            start = min([await self.offset_at(topic, partition, self._clock() - retention_us), *needed])
            with self._transaction():
                self._db.execute("DELETE FROM records WHERE place = ? AND offset < ?", (place, start))
                self._db.execute("UPDATE partitions SET start = max(start, ?) WHERE id = ?", (start, place))

    def _batch(self, place: int, span: Span) -> Batch:
        query = (
            "SELECT offset, timestamp, key, value FROM records WHERE place = ? AND offset >= ? AND offset < ?"
        )
        cursor = self._db.execute(query + " ORDER BY offset", (place, *span))
        rows, size = [], 0
        for row in cursor:
            rows.append(Row(*row))
            size += len(row[3])
            if len(rows) >= BATCH_RECORDS or size >= BATCH_BYTES:
                cursor.close()
                return Batch(rows, row[0] + 1)
        return Batch(rows, span.end)

    def _place(self, topic: str, partition: int) -> tuple[int, int, int]:
        query = "SELECT id, start, end FROM partitions WHERE topic = ? AND partition = ?"
        row: tuple[int, int, int] | None = self._db.execute(query, (topic, partition)).fetchone()
        if row is None:
            raise Misconfigured(f"the embedded log has no topic {topic}")
        return row

    @contextmanager
    def _transaction(self, durable: bool = True) -> Iterator[None]:
        """Power loss may undo one that is not durable, but never without all that came after it."""
        if durable != self._durable:
            self._db.execute("PRAGMA synchronous = " + ("FULL" if durable else "NORMAL"))
            self._durable = durable
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            raise Unavailable(f"cannot write to the embedded log: {error}") from None
        with self._db:
            yield


class _Writer:
    """Needs no fence: a file lock admits one process to the stages."""

    def __init__(self, log: SqliteLog, topic: str, partition: int) -> None:
        self._log, self._topic, self._partition = log, topic, partition

    async def append(self, records: Sequence[Outgoing]) -> int:
        await self._log.append(self._topic, records)
        return await self._log.end(self._topic, self._partition)

    async def close(self) -> None:
        """It holds nothing open."""
