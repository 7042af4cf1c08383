"""A backup of what cannot be rebuilt: memories, commands in flight, the ledger, API keys, tenants and the audit log.

The file is a SQLite database with the newest record of each key. It holds no offsets, so it can be
restored under any prefix and partition count, on Kafka or embedded.
"""

import os
import sqlite3
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from afterword.errors import Misconfigured
from afterword.text import digest
from afterword.times import Clock
from afterword_core.records import TurnHashes
from afterword_core.rules.withdrawal import reading_in
from afterword_streams.backends.embedded.log import Row
from afterword_streams.ledger.rows import decode_ledger
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.commands import Moved, decode_command
from afterword_streams.log.generations import Generations
from afterword_streams.log.items import decode_entry
from afterword_streams.log.partition_count import check_partitions
from afterword_streams.log.protocol import Codec, Log, Outgoing, encode
from afterword_streams.log.topics import PartitionsChanged
from afterword_streams.tenants.spend import DailySpend
from afterword_streams.transfer.copying import (
    LOT,
    Holding,
    InFlight,
    each_of,
    in_snapshot,
    offsets,
    rewriting,
    to_consolidators,
    transfer,
    unapplied,
)
from afterword_streams.transfer.reconcile import await_filling, keep_log
from afterword_streams.transfer.tables import Snapshot
from afterword_streams.transfer.taken_back import TakenBack, send_taken_back

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"AFTW")
_LEDGER = ("erasures", "amendments", "turn-hashes")
_SHARED = (*_LEDGER, "keys", "audit", "tenants")
"""The topics, beside `memories`, that are backed up."""
_SCHEMA = f"""
PRAGMA secure_delete = ON;
PRAGMA journal_mode = OFF;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE records (topic TEXT, key BLOB, partition INTEGER, timestamp INTEGER, value BLOB, UNIQUE (topic, key));
CREATE TABLE origin (partitions INTEGER, last_generation INTEGER);
"""
_KEEP_NEWEST = "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET value = ?5"
_EVERY_PARTITION = -1
# A restore under another partition count copies turn hashes to every partition, and the next must keep them there.
_KEEP_EVERYWHERE = f"""
INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT DO UPDATE SET value = ?5, partition = CASE partition WHEN ?3 THEN ?3 ELSE {_EVERY_PARTITION} END
"""


async def back_up(log: Log, generations: Generations, path: Path, clock: Clock) -> Counter[str]:
    """Returns the number of records by topic. Workers may run meanwhile. `path` is replaced only at the end."""
    topics = generations.topics()
    ledger, spend = LogLedger(log, generations), DailySpend(log, topics.spend, clock)

    def keep(name: str, key: bytes, value: bytes) -> None:
        db.execute(_KEEP_NEWEST, (name, key, 0, 0, value))

    async def keep_memories(holdings: list[Holding]) -> None:
        for entry in (each for holding in holdings for each in holding.entries):
            if entry.mentions or entry.moved_to:
                keep("memories", entry.id.encode(), encode(entry))

    async def keep_commands(commands: list[InFlight]) -> None:
        for each in commands:
            value = encode(each)
            keep("moved" if isinstance(each, Moved) else "commands", digest(value.decode()).encode(), value)

    partitions = await _unchanged_partitions(log, generations)
    starts = await offsets(log, topics, "consolidate", topics.commands)
    with _new_file(path) as db, Snapshot(log, topics.memories) as memories:
        db.execute("INSERT INTO origin VALUES (?, ?)", (partitions, max(generations.builds)))
        await memories.load_all()
        await transfer(in_snapshot(memories), ledger, keep_memories)
        await transfer(unapplied(log, generations, starts), ledger, keep_commands)
        # The ledger comes last, so that nothing is missed that was taken back during the backup.
        for name in _SHARED:
            topic = f"{topics.prefix}.{name}"
            for partition in range(await log.partitions(topic)):
                async for batch in log.read(topic, partition, await log.span(topic, partition)):
                    rows = [(name, each.key, partition, each.timestamp, each.value) for each in batch.records]
                    db.executemany(_KEEP_EVERYWHERE if name == "turn-hashes" else _KEEP_NEWEST, rows)
        if await log.partitions(topics.spend):
            await spend.refresh()
        for (
            each
        ) in spend.summary():  # Today's alone, so that a restore gives no tenant its budget a second time.
            keep("spend", each.key, each.value)
        return _counts(db)


class Backup:
    """A file that `opened` has checked."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._partitions, self.last_generation = db.execute("SELECT * FROM origin").fetchone()

    async def restore(self, log: Log, generations: Generations, later: Sequence[TakenBack]) -> Counter[str]:
        """Write it into topics that hold no memories, without what was taken back `later`."""
        db, topics = self._db, generations.topics()
        ledger, partitions = LogLedger(log, generations), await log.partitions(topics.turn_hashes)
        for rows in (rows for name in _LEDGER for rows in _lots(db, name)):
            found = [(each, decode_ledger(_record(each))) for each in rows]
            unnamed = [row for row, each in found if isinstance(each, TurnHashes)]
            await log.append(topics.turn_hashes, _spread(unnamed, partitions, self._partitions))
            await ledger.send([each for _, each in found if not isinstance(each, TurnHashes)])
        for name in ("keys", "audit", "tenants", "spend"):
            await self._add_missing(log, name, f"{topics.prefix}.{name}")
        for rows in (*_lots(db, "moved"), *_lots(db, "commands")):
            commands = (decode_command(_record(each)) for each in rows)
            known = [each for each in commands if isinstance(each, InFlight)]
            await transfer(each_of(known), ledger, to_consolidators(log, generations))
        await send_taken_back(log, generations, ledger, later)
        await keep_log(log, topics)
        async with rewriting(log, topics.memories) as replica:
            await transfer(self._holdings(), ledger, replica.take)
        await await_filling(log, topics)
        return _counts(db)

    async def _add_missing(self, log: Log, name: str, topic: str) -> None:
        """What the topic holds already is newer, such as a key that has been revoked."""
        batches = log.read(topic, 0, await log.span(topic, 0))
        held = {each.key async for batch in batches for each in batch.records}
        for rows in _lots(self._db, name):
            await log.append(topic, [each for each in rows if each.key not in held])

    async def _holdings(self) -> AsyncIterator[Holding]:
        """Without the notes of readings. One may be of claims that the backup lacks, and would refuse them anew."""
        lots = _lots(self._db, "memories", order="json_extract(CAST(value AS TEXT), '$.scope')")
        entries = (decode_entry(_record(each)) for rows in lots for each in rows)
        kept = (each for each in entries if not any(map(reading_in, each.mentions)))
        for scope, own in groupby(kept, lambda each: each.scope):
            yield Holding(scope, list(own))


async def _unchanged_partitions(log: Log, generations: Generations) -> int:
    """The partition count of `turn-hashes`, or 0 if it has not always been the same."""
    try:
        await check_partitions(log, generations)
    except PartitionsChanged:
        return 0
    return await log.partitions(generations.topics().turn_hashes)


def _spread(hashes: list[Outgoing], partitions: int, backed_up_partitions: int) -> list[Outgoing]:
    """Turn hashes of earlier releases name no user, so every partition gets those whose own partition is not known."""
    moved = partitions != backed_up_partitions
    return [
        each._replace(partition=n)
        for each in hashes
        for n in (range(partitions) if moved or each.partition == _EVERY_PARTITION else [each.partition])
    ]


def _lots(db: sqlite3.Connection, name: str, order: str = "rowid") -> Iterator[list[Outgoing]]:
    rows = db.execute(f"SELECT partition, key, value FROM records WHERE topic = ? ORDER BY {order}", (name,))
    while some := rows.fetchmany(LOT):
        yield [Outgoing(*row) for row in some]


def _record(row: Outgoing) -> Row:
    return Row(0, 0, row.key, row.value)


def _counts(db: sqlite3.Connection) -> Counter[str]:
    return Counter(dict(db.execute("SELECT topic, count(*) FROM records GROUP BY topic").fetchall()))


@contextmanager
def _new_file(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".afterword-") as folder:
            draft = Path(folder, "backup")
            draft.touch(0o600)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(_SCHEMA)
                with db:
                    yield db
            os.replace(draft, path)
    except (OSError, sqlite3.Error) as error:
        raise Misconfigured(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


@contextmanager
def opened(path: Path) -> Iterator[Backup]:
    """The whole file is checked before anything is restored."""
    damaged = Misconfigured(f"{path} is damaged, or was not written by `afterword backup`")
    try:
        with closing(sqlite3.connect(path.absolute().as_uri() + "?mode=ro", uri=True)) as db:
            application, version, check = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "integrity_check(1)")
            )
            if (application, check) != (_APPLICATION_ID, "ok"):
                raise damaged
            if version > FORMAT_VERSION:
                raise Misconfigured(
                    f"{path} has format version {version}, and this Afterword reads {FORMAT_VERSION}"
                )
            codecs: Sequence[Codec[Any]] = decode_entry, decode_ledger, decode_command, decode_command
            for name, codec in zip(("memories", "erasures", "moved", "commands"), codecs, strict=True):
                if not all(codec.unless_damaged(_record(each)) for rows in _lots(db, name) for each in rows):
                    raise damaged
            yield Backup(db)
    except (sqlite3.Error, UnicodeDecodeError):
        raise damaged from None
