"""What a stage has already written, so that it does not do the work twice.

This is a cache of the stage's output topic, on disk so that memory stays flat. It holds
hashes and numbers only. On Kafka it is a temporary file, and entries expire after the repeat
horizon. Embedded, it is kept in the data folder and nothing expires. A cache that is damaged,
or that knows of records which the log does not have, is emptied and read again from the topic.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from afterword.errors import Misconfigured
from afterword_streams.backends.embedded.errors import is_damage, sorted_errors
from afterword_streams.log.protocol import Log, Record, Span
from afterword_streams.runtime.lease import Lease

_SCHEMA = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS outputs_v1 (
    topic TEXT, key TEXT, id TEXT, value BLOB, partition INTEGER, at_us INTEGER, PRIMARY KEY (topic, key, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS read_back_v1 (topic TEXT, partition INTEGER, offset INTEGER, PRIMARY KEY (topic, partition));
CREATE TABLE IF NOT EXISTS least_end_v1 (topic TEXT, partition INTEGER, offset INTEGER, PRIMARY KEY (topic, partition));
"""
_INSERT = "INSERT OR IGNORE INTO outputs_v1 VALUES (?, ?, ?, ?, ?, ?)"


class Output(NamedTuple):
    key: str
    id: str
    value: bytes


Describe = Callable[[Record], Output | None]


class Outputs:
    def __init__(self, path: Path | None = None, horizon_us: int | None = None) -> None:
        self._path = path
        with self._errors():
            if path:
                _delete_if_damaged(path)
            self._db = sqlite3.connect(path or "")
            self._db.execute("PRAGMA journal_mode = " + ("WAL" if path else "MEMORY"))
            self._db.executescript(_SCHEMA)
        self._horizon_us = horizon_us
        self._pruned_us: dict[tuple[str, int], int] = {}

    def close(self) -> None:
        self._db.close()

    def get(self, topic: str, key: str) -> list[bytes]:
        with self._errors():
            rows = self._db.execute("SELECT value FROM outputs_v1 WHERE topic = ? AND key = ?", (topic, key))
            return [value for (value,) in rows]

    def add(self, topic: str, partition: int, outputs: Iterable[Output], at_us: int) -> None:
        """Call only once the log has confirmed them."""
        rows = [(topic, *output, partition, at_us) for output in outputs]
        with self._errors(), self._db:
            self._db.executemany(_INSERT, rows)
            self._db.execute(
                "UPDATE least_end_v1 SET offset = offset + ? WHERE topic = ? AND partition = ?",
                (len(rows), topic, partition),
            )

    def prune(self, topic: str, partition: int, oldest_input_us: int) -> None:
        """Forget outputs that are more than the horizon older than any input that may be read again."""
        if self._horizon_us is None:
            return
        if (
            oldest_input_us - self._pruned_us.setdefault((topic, partition), oldest_input_us)
            > self._horizon_us / 4
        ):
            self._pruned_us[topic, partition] = oldest_input_us
            with self._errors(), self._db:
                self._db.execute(
                    "DELETE FROM outputs_v1 WHERE topic = ? AND partition = ? AND at_us < ?",
                    (topic, partition, oldest_input_us - self._horizon_us),
                )

    async def read_back(
        self,
        log: Log,
        topic: str,
        lease: Lease,
        first_input_us: int,
        describe: Describe,
        again: bool = False,
    ) -> None:
        """Learn what earlier owners wrote. `first_input_us` is the append time of the first input to be read.

        Pass `again` if that input may be older than the one of an earlier call, which then read too little.
        """
        partition = lease.partition
        end = await log.end(topic, partition)
        start = self._resume_at(topic, partition, end)
        if self._horizon_us is not None:
            horizon = await log.offset_at(topic, partition, first_input_us - self._horizon_us)
            start = horizon if again else max(start, horizon)
        async for batch in log.read(topic, partition, Span(start, end)):
            lease.beat()
            if batch.records:
                at_us = batch.records[-1].timestamp * 1000
                rows = [(topic, *each, partition, at_us) for each in map(describe, batch.records) if each]
                with self._errors(), self._db:
                    self._db.executemany(_INSERT, rows)
        with self._errors(), self._db:
            for table in ("read_back_v1", "least_end_v1"):
                self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", (topic, partition, end))

    def _resume_at(self, topic: str, partition: int, end: int) -> int:
        """The offset up to which the partition is cached already.

        A partition that ends before what was cached of it has been restored from a backup. Its cache is
        emptied, or the stage would skip work whose output is lost.
        """
        place, where = (topic, partition), "WHERE topic = ? AND partition = ?"
        with self._errors(), self._db:
            start, least_end = (
                (self._db.execute(f"SELECT offset FROM {table} {where}", place).fetchone() or (0,))[0]
                for table in ("read_back_v1", "least_end_v1")
            )
            if end >= max(start, least_end):
                return int(start)
            self._db.execute(f"DELETE FROM outputs_v1 {where}", place)
            return 0

    @contextmanager
    def _errors(self) -> Iterator[None]:
        name = self._path or "a temporary file"
        with sorted_errors(name):
            try:
                yield
            except sqlite3.Error as error:
                if is_damage(error):
                    raise Misconfigured(f"{name} is damaged; start again, and it is rebuilt") from None
                raise


def _delete_if_damaged(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as db:
            if db.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]:
                return
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if not is_damage(error):
            raise
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
