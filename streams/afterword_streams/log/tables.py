"""A topic as a local SQLite table, so that memory stays flat and a process need not read the topic again.

A table is only a cache. One that is damaged, was made from another log, or knows of records that the log no longer
has, is emptied and filled again. Processes may share its file, so adding a record twice must change nothing.
"""

import asyncio
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import aclosing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from afterword.errors import Misconfigured
from afterword_streams.backends.embedded.errors import is_damage, sorted_errors
from afterword_streams.log.protocol import Log, Record, Span, record_at

_POSITIONS = """
CREATE TABLE IF NOT EXISTS positions (
    topic TEXT, partition INTEGER, offset INTEGER, last_offset INTEGER, last_ms INTEGER, log_id TEXT,
    PRIMARY KEY (topic, partition)
);
"""
_ADVANCE = """
INSERT INTO positions VALUES (?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT DO UPDATE SET offset = ?3, last_offset = ?4, last_ms = ?5 WHERE offset < ?3
"""


class Table:
    def __init__(
        self, schema: str, path: Path | None = None, log_id: str = "", checked: bool = False
    ) -> None:
        """With no `path` it is a temporary file. A `checked` one is read whole now, so that damage shows at once."""
        self._schema, self._path, self._log_id = _POSITIONS + schema, path, log_id
        self._verified: set[tuple[str, int]] = set()
        self._following: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self.reached: dict[tuple[str, int], int] = {}
        """By topic and partition, how far this process has followed."""
        with sorted_errors(path or "a temporary file"), FileLock(f"{path}.lock") if path else nullcontext():
            try:
                self._db = self._open(checked)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not is_damage(error):
                    raise
                self._delete()
                self._db = self._open(checked=False)
        self.close = weakref.finalize(self, self._db.close)
        if self.rows("SELECT 1 FROM positions WHERE log_id != ? LIMIT 1", log_id):
            self._empty()

    def rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error:
            with self._errors():
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nothing may be awaited inside it."""
        with self._errors():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    async def follow(
        self,
        log: Log,
        topic: str,
        partitions: Collection[int],
        add: Callable[[Record], object],
        start: int = 0,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        """Give `add` every record from `start` on that the table lacks. `beat` is called for each batch."""
        await self.follow_to(
            log, topic, await log.ends(topic, partitions) if partitions else {}, add, start, beat
        )

    async def follow_to(
        self,
        log: Log,
        topic: str,
        ends: Mapping[int, int],
        add: Callable[[Record], object],
        start: int = 0,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        """The same, for a caller that has just read the ends of the partitions."""
        for partition, end in ends.items():
            if (topic, partition) not in self._verified:
                await self._verify(log, topic, partition, end)
        for partition, end in ends.items():
            if end > self.reached.get((topic, partition), 0):
                async with self._following[topic, partition]:
                    span = Span(max(start, self._position(topic, partition)[0]), end)
                    await self._read(log, topic, partition, span, add, beat)

    def rewind(self, topic: str, partition: int) -> None:
        """The next `follow` reads the partition from its `start` again."""
        self.reached.pop((topic, partition), None)
        self.rows("DELETE FROM positions WHERE topic = ? AND partition = ?", topic, partition)

    async def _read(
        self,
        log: Log,
        topic: str,
        partition: int,
        span: Span,
        add: Callable[[Record], object],
        beat: Callable[[], None],
    ) -> None:
        if span.start < span.end:
            async with aclosing(log.read(topic, partition, span)) as batches:
                async for batch in batches:
                    beat()
                    last = (
                        (batch.records[-1].offset, batch.records[-1].timestamp) if batch.records else (-1, 0)
                    )
                    with self.transaction():
                        for record in batch.records:
                            add(record)
                        self.rows(_ADVANCE, topic, partition, batch.end, *last, self._log_id)
                    await asyncio.sleep(0)
        self.reached[topic, partition] = max(span.end, self.reached.get((topic, partition), 0))

    async def _verify(self, log: Log, topic: str, partition: int, end: int) -> None:
        """A log that was restored from a copy is shorter than it was, or has grown again with other records."""
        offset, last_offset, last_ms = self._position(topic, partition)
        last = await record_at(log, topic, partition, last_offset) if last_offset >= 0 else None
        replaced = last and last.offset == last_offset and last.timestamp != last_ms
        if replaced or (offset > end and offset > await log.end(topic, partition)):
            self._empty(topic, partition)
        self._verified.add((topic, partition))

    def _position(self, topic: str, partition: int) -> tuple[int, int, int]:
        query = "SELECT offset, last_offset, last_ms FROM positions WHERE topic = ? AND partition = ?"
        found: list[tuple[int, int, int]] = self.rows(query, topic, partition)
        return found[0] if found else (0, -1, 0)

    def _empty(self, *place: object) -> None:
        """Only one topic's partition, if every row says which it is from."""
        names = [name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
        by_place = "SELECT 1 FROM pragma_table_info(?) WHERE name = 'topic'"
        place = place if all(self.rows(by_place, name) for name in names) else ()
        self.reached = {each: offset for each, offset in self.reached.items() if place and each != place}
        with self.transaction():
            for name in names:
                self.rows(f"DELETE FROM {name}" + " WHERE topic = ? AND partition = ?" * bool(place), *place)

    def _open(self, checked: bool) -> sqlite3.Connection:
        db = sqlite3.connect(self._path or "", timeout=60, isolation_level=None, check_same_thread=False)
        try:
            db.execute("PRAGMA journal_mode = " + ("WAL" if self._path else "MEMORY"))
            db.executescript("PRAGMA synchronous = NORMAL;" + self._schema)
            if checked and db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("the file is damaged")
        except BaseException:
            db.close()
            raise
        return db

    def _delete(self) -> None:
        for suffix in ("-wal", "-shm", "") if self._path else ():
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        name = self._path or "a temporary file"
        with sorted_errors(name):
            try:
                yield
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self._delete()
                raise Misconfigured(f"{name} is damaged; start again, and it is rebuilt") from None
