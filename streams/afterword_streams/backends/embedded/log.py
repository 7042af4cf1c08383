"""The log in one SQLite file. Any number of processes may append and read; one runs the stages."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from afterword.errors import Misconfigured
from afterword.times import Clock, wall_clock
from afterword_streams.backends.embedded.errors import damaged, sorted_errors
from afterword_streams.log.protocol import (
    Batch,
    Beside,
    Checkpoint,
    FencedWriter,
    Outgoing,
    Partitions,
    Span,
    TopicSpec,
)

LOG_FILE = "log.sqlite"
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
        """Set by each append of this process, unless it is to one of the `unwatched` topics."""
        self.unwatched: Collection[str] = ()
        self._path, self._clock = path, clock
        self._durable: bool | None = None
        with sorted_errors(path):
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            self._db.execute("PRAGMA secure_delete = ON")
            if version == 0:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
        if version > FORMAT_VERSION:
            raise Misconfigured(
                f"{path} has format version {version}, and this Afterword reads {FORMAT_VERSION}"
            )

    def close(self) -> None:
        self._db.close()

    def verify(self) -> None:
        """Read the whole file, and raise `Misconfigured` if any part of it is damaged."""
        if self._rows("PRAGMA integrity_check(1)") != [("ok",)]:
            raise damaged(self._path)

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
        return int(self._rows("SELECT count(*) FROM partitions WHERE topic = ?", topic)[0][0])

    async def append(self, topic: str, records: Sequence[Outgoing], beside: Beside | None = None) -> None:
        if not records:
            return
        with self._transaction():
            self._insert(topic, records)
            if beside:
                self._insert(*beside)
        if topic not in self.unwatched:
            self.changed.set()

    async def fence(self, topic: str, partition: int) -> FencedWriter:
        return _Writer(self, topic, partition)

    async def span(self, topic: str, partition: int) -> Span:
        return Span(*self._place(topic, partition)[1:])

    async def end(self, topic: str, partition: int) -> int:
        return self._place(topic, partition)[2]

    async def ends(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        query = "SELECT partition, end FROM partitions WHERE topic = ?"
        found = dict(self._rows(query, topic)) if partitions else {}
        try:
            return {n: found[n] for n in partitions}
        except KeyError:
            raise _no_topic(topic) from None

    async def ends_in(self, topics: Partitions) -> dict[str, dict[int, int]]:
        """One query with `IN` would cost more than one for each, since SQLite makes a table for the list."""
        return {topic: await self.ends(topic, partitions) for topic, partitions in topics.items()}

    def all_ends(self) -> dict[tuple[str, int], int]:
        return {
            row[:2]: row[2]
            for row in self._rows("SELECT topic, partition, end FROM partitions WHERE end > 0")
        }

    async def offset_at(self, topic: str, partition: int, at_us: int) -> int:
        place, _, end = self._place(topic, partition)
        query = "SELECT offset FROM records WHERE place = ? AND timestamp >= ? ORDER BY offset LIMIT 1"
        found = self._rows(query, place, at_us // 1000)
        return int(found[0][0]) if found else end

    async def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        place, position = self._place(topic, partition)[0], span.start
        while position < span.end:
            with sorted_errors(self._path):
                batch = self._batch(place, Span(position, span.end))
            position = batch.end
            yield batch

    async def members(self, group: str) -> list[str]:
        """There are no groups: file locks decide who runs a stage."""
        return []

    async def checkpoints(self, group: str, topic: str) -> dict[int, Checkpoint]:
        rows = self._rows(
            "SELECT partition, value FROM checkpoints WHERE name = ? AND topic = ?", group, topic
        )
        try:
            return {partition: msgspec.json.decode(value, type=Checkpoint) for partition, value in rows}
        except (ValueError, TypeError):
            raise damaged(self._path) from None

    async def inputs_of(self, group: str) -> list[str]:
        query = "SELECT DISTINCT topic FROM checkpoints WHERE name = ? ORDER BY topic"
        return [topic for (topic,) in self._rows(query, group)]

    async def commit(self, group: str, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        with self._transaction(durable=False):
            row = group, topic, partition, checkpoint.offset, msgspec.json.encode(checkpoint)
            self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?)", row)

    async def trim(self) -> None:
        """Compact, and drop what is past its retention. Unlike Kafka, keep what a stage has yet to read."""
        partitions = self._rows("SELECT id, topic, partition, retention_us FROM partitions")
        for place, topic, partition, retention_us in partitions:
            if retention_us is None:
                newest = "SELECT max(offset) FROM records WHERE place = ?1 GROUP BY key"
                self._rows(f"DELETE FROM records WHERE place = ?1 AND offset NOT IN ({newest})", place)
                continue
            query = "SELECT offset FROM checkpoints WHERE topic = ? AND partition = ?"
            needed = [offset for (offset,) in self._rows(query, topic, partition)]
            start = min([await self.offset_at(topic, partition, self._clock() - retention_us), *needed])
            with self._transaction():
                self._db.execute("DELETE FROM records WHERE place = ? AND offset < ?", (place, start))
                self._db.execute("UPDATE partitions SET start = max(start, ?) WHERE id = ?", (start, place))

    def _insert(self, topic: str, records: Sequence[Outgoing]) -> None:
        now_ms = self._clock() // 1000
        for partition, run in groupby(records, key=lambda record: record.partition):
            place, _, end = self._place(topic, partition)
            rows = [(place, offset, now_ms, each.key, each.value) for offset, each in enumerate(run, end)]
            self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
            self._db.execute("UPDATE partitions SET end = ? WHERE id = ?", (end + len(rows), place))

    def _batch(self, place: int, span: Span) -> Batch:
        query = (
            "SELECT offset, timestamp, key, value FROM records WHERE place = ? AND offset >= ? AND offset < ?"
        )
        cursor = self._db.execute(query + " ORDER BY offset", (place, *span))
        rows, size = [], 0
        for row in cursor:
            if not isinstance(row[3], bytes):
                raise damaged(self._path)
            rows.append(Row(*row))
            size += len(row[3])
            if len(rows) >= BATCH_RECORDS or size >= BATCH_BYTES:
                cursor.close()
                return Batch(rows, row[0] + 1)
        return Batch(rows, span.end)

    def _place(self, topic: str, partition: int) -> tuple[int, int, int]:
        query = "SELECT id, start, end FROM partitions WHERE topic = ? AND partition = ?"
        rows: list[tuple[int, int, int]] = self._rows(query, topic, partition)
        if not rows:
            raise _no_topic(topic)
        return rows[0]

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._db.execute(query, parameters).fetchall()
        except Exception:
            with sorted_errors(self._path):
                raise

    @contextmanager
    def _transaction(self, durable: bool = True) -> Iterator[None]:
        """A power loss may undo a transaction that is not `durable`, and then undoes all later ones too."""
        with sorted_errors(self._path):
            if durable != self._durable:
                self._db.execute("PRAGMA synchronous = " + ("FULL" if durable else "NORMAL"))
                self._durable = durable
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield


def _no_topic(topic: str) -> Misconfigured:
    return Misconfigured(f"the embedded log has no topic {topic}")


def has_run_stages(data_dir: Path) -> bool:
    """Only stages that ran on an embedded log leave these lock files."""
    return any(data_dir.glob("*.g*.lock"))


def open_log(data_dir: Path) -> SqliteLog:
    """The log of a data folder. If the folder has had one, a new, empty log never takes its place."""
    path = data_dir / LOG_FILE
    if has_run_stages(data_dir) and not (path.exists() and path.stat().st_size):
        raise damaged(path, "empty" if path.exists() else "missing")
    return SqliteLog(path)


class _Writer:
    """A `FencedWriter` that needs no fence, since a file lock lets only one process run the stages."""

    def __init__(self, log: SqliteLog, topic: str, partition: int) -> None:
        self._log, self._topic, self._partition = log, topic, partition

    async def append(self, records: Sequence[Outgoing], beside: Beside | None = None) -> int:
        await self._log.append(self._topic, records, beside)
        return await self._log.end(self._topic, self._partition)

    async def close(self) -> None:
        """It holds nothing open."""
