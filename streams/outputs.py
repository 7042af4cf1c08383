"""What a stage has already written, so that it does not do the work twice.

This is a cache of the stage's output topic, on disk so that memory stays flat. It
holds hashes and numbers only. On Kafka it is a temporary file that remembers for a
horizon; embedded, it is kept in the data folder and remembers always.
"""

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from streams.lease import Lease
from streams.log import Log, Record, Span

_SCHEMA = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS outputs_v1 (
    topic TEXT, key TEXT, id TEXT, value BLOB, partition INTEGER, at_us INTEGER, PRIMARY KEY (topic, key, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS read_back_v1 (topic TEXT, partition INTEGER, offset INTEGER, PRIMARY KEY (topic, partition));
"""


class Output(NamedTuple):
    key: str
    id: str
    value: bytes


class Outputs:
    def __init__(self, path: Path | None = None, horizon_us: int | None = None) -> None:
        self._db = sqlite3.connect(path or "")
        self._db.execute("PRAGMA journal_mode = " + ("WAL" if path else "MEMORY"))
        self._db.executescript(_SCHEMA)
        self._horizon_us = horizon_us
        self._pruned_us: dict[tuple[str, int], int] = {}

    def close(self) -> None:
        self._db.close()

    def get(self, topic: str, key: str) -> list[bytes]:
        rows = self._db.execute("SELECT value FROM outputs_v1 WHERE topic = ? AND key = ?", (topic, key))
        return [value for (value,) in rows]

    def add(self, topic: str, partition: int, outputs: Iterable[Output], at_us: int) -> None:
        """Call only once the log has confirmed them."""
        with self._db:
            rows = [(topic, *output, partition, at_us) for output in outputs]
            self._db.executemany("INSERT OR IGNORE INTO outputs_v1 VALUES (?, ?, ?, ?, ?, ?)", rows)

    def prune(self, topic: str, partition: int, oldest_input_us: int) -> None:
        """Forget what lies a horizon before the oldest input that may still be read."""
        if self._horizon_us is None:
            return
        if (
            oldest_input_us - self._pruned_us.setdefault((topic, partition), oldest_input_us)
            > self._horizon_us / 4
        ):
            self._pruned_us[topic, partition] = oldest_input_us
            with self._db:
                self._db.execute(
                    "DELETE FROM outputs_v1 WHERE topic = ? AND partition = ? AND at_us < ?",
                    (topic, partition, oldest_input_us - self._horizon_us),
                )

    async def read_back(
        self, log: Log, topic: str, lease: Lease, first_input_us: int, describe: Callable[[Record], Output]
    ) -> None:
        """Learn what earlier owners wrote. `first_input_us` is the append time of the first input to be read."""
        partition = lease.partition
        row = self._db.execute(
            "SELECT offset FROM read_back_v1 WHERE topic = ? AND partition = ?", (topic, partition)
        )
        start = (row.fetchone() or (0,))[0]
        end = await log.end(topic, partition)
        if self._horizon_us is not None:
            start = max(start, await log.offset_at(topic, partition, first_input_us - self._horizon_us))
        async for batch in log.read(topic, partition, Span(start, end)):
            lease.beat()
            if batch.records:
                self.add(topic, partition, map(describe, batch.records), batch.records[-1].timestamp * 1000)
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO read_back_v1 VALUES (?, ?, ?)", (topic, partition, end))
