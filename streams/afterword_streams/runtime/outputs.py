"""What a stage has already written, so that it does not do the work twice.

This is a cache of the stage's output topic, on disk so that memory stays flat. It holds
hashes and numbers only. On Kafka it is a temporary file, and entries expire after the repeat
horizon. Embedded, it is kept in the data folder and nothing expires. A cache that is damaged,
or that knows of records which the log does not have, is emptied and read again from the topic.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from afterword_streams.log.protocol import Log, Record
from afterword_streams.log.tables import Table
from afterword_streams.runtime.lease import Lease

_SCHEMA = """
CREATE TABLE IF NOT EXISTS outputs_v1 (
    topic TEXT, key TEXT, id TEXT, value BLOB, partition INTEGER, at_us INTEGER, PRIMARY KEY (topic, key, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS least_end_v1 (topic TEXT, partition INTEGER, offset INTEGER, PRIMARY KEY (topic, partition));
"""
_INSERT = "INSERT OR IGNORE INTO outputs_v1 VALUES (?, ?, ?, ?, ?, ?)"
_OF_PARTITION = "WHERE topic = ? AND partition = ?"


class Output(NamedTuple):
    key: str
    id: str
    value: bytes


Describe = Callable[[Record], Output | None]


class Outputs:
    def __init__(self, path: Path | None = None, horizon_us: int | None = None) -> None:
        self._table, self._horizon_us = Table(_SCHEMA, path, checked=True), horizon_us
        self._pruned_us: dict[tuple[str, int], int] = {}

    def close(self) -> None:
        self._table.close()

    def get(self, topic: str, key: str) -> list[bytes]:
        rows = self._table.rows("SELECT value FROM outputs_v1 WHERE topic = ? AND key = ?", topic, key)
        return [value for (value,) in rows]

    def add(self, topic: str, partition: int, outputs: Iterable[Output], at_us: int) -> None:
        """Call only once the log has confirmed them."""
        with self._table.transaction():
            added = [self._table.rows(_INSERT, topic, *each, partition, at_us) for each in outputs]
            self._table.rows(
                f"UPDATE least_end_v1 SET offset = offset + ? {_OF_PARTITION}", len(added), topic, partition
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
            old = topic, partition, oldest_input_us - self._horizon_us
            self._table.rows(f"DELETE FROM outputs_v1 {_OF_PARTITION} AND at_us < ?", *old)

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
        table, place, start = self._table, (topic, lease.partition), 0
        end = await log.end(*place)
        if table.rows(f"SELECT 1 FROM least_end_v1 {_OF_PARTITION} AND offset > ?", *place, end):
            # The log was restored from a backup, and the stage would skip work whose output is lost.
            table.rows(f"DELETE FROM outputs_v1 {_OF_PARTITION}", *place)
            again = True
        if again:
            table.rewind(*place)
        if self._horizon_us is not None:
            start = await log.offset_at(*place, first_input_us - self._horizon_us)

        def add(record: Record) -> None:
            if output := describe(record):
                table.rows(_INSERT, topic, *output, lease.partition, record.timestamp * 1000)

        await table.follow(log, topic, [lease.partition], add, start, lease.beat)
        table.rows("INSERT OR REPLACE INTO least_end_v1 VALUES (?, ?, ?)", *place, end)
