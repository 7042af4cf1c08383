"""A backup of what cannot be rebuilt: memories, erasures, turn hashes, API keys, tenants and the audit log.

The file is a SQLite database with the newest record of each key. It holds no offsets, so it can be
restored under any prefix and partition count, on Kafka or embedded.
"""

import os
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword.text import digest
from afterword.times import DAY, wall_clock
from afterword_core import released
from afterword_core.entries import Entry
from afterword_core.records import Amendment, Erasure
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_streams.consolidate.agreement import decode_entry
from afterword_streams.consolidate.writer import unless_erased
from afterword_streams.log.commands import Moved, send_amendments, send_commands
from afterword_streams.log.followers import Erasures, ErasuresRecord
from afterword_streams.log.generations import Generations
from afterword_streams.log.partition_count import check_partitions
from afterword_streams.log.protocol import Log, Outgoing, Record, TopicSpec, encode, partition_of
from afterword_streams.log.topics import PartitionsChanged, Topics, audit_spec
from afterword_streams.replay.in_transit import in_transit, resent
from afterword_streams.replay.plan import offsets
from afterword_streams.tenants.spend import SpendLedger

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"AFTW")
_RECORDS_AT_ONCE = 500
_SHARED = ("erasures", "turn-hashes", "keys", "audit", "tenants")
"""The topics, beside `memories`, that are backed up."""
_SCHEMA = f"""
PRAGMA secure_delete = ON;
PRAGMA journal_mode = OFF;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE records (topic TEXT, key BLOB, partition INTEGER, timestamp INTEGER, value BLOB, UNIQUE (topic, key));
CREATE TABLE origin (partitions INTEGER, last_generation INTEGER);
"""
# After partitions were added a key can lie on two of them, so time decides which record is the newest.
_KEEP_NEWEST = """
INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT DO UPDATE SET partition = ?3, timestamp = ?4, value = ?5 WHERE timestamp <= ?4
"""
_EVERY_PARTITION = -1
# A restore under another partition count copies turn hashes to every partition, and the next must keep them there.
_KEEP_EVERYWHERE = f"""
INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT DO UPDATE SET partition = {_EVERY_PARTITION} WHERE partition != ?3
"""


async def back_up(runtime: Runtime, path: Path) -> Counter[str]:
    """Returns the number of records by topic. Workers may run meanwhile. `path` is replaced only at the end."""
    log, generations = await existing_log(runtime)
    topics, erasures = generations.topics(), Erasures(log, runtime.topics.erasures)
    await erasures.refresh()

    def value_of(name: str, record: Record) -> bytes | None:
        if name != "memories":
            return record.value
        entry = decode_entry(record)
        return encode(erasures.amendments.without_text(unless_erased(entry, erasures.until(entry.scope))))

    partitions = await _unchanged_partitions(log, generations)
    unapplied = await offsets(log, topics, "consolidate", topics.commands)
    with _new_file(path) as db:
        db.execute("INSERT INTO origin VALUES (?, ?)", (partitions, max(generations.builds)))
        # Erasures come after memories, so that none that was made during the backup is missed.
        for name in ("memories", *_SHARED):
            topic = _topic(topics, name)
            for partition in range(await log.partitions(topic)):
                async for batch in log.read(topic, partition, await log.span(topic, partition)):
                    rows = [(name, r.key, partition, r.timestamp, value_of(name, r)) for r in batch.records]
                    db.executemany(_KEEP_EVERYWHERE if name == "turn-hashes" else _KEEP_NEWEST, rows)
        async for moved in in_transit(log, generations, erasures, unapplied):
            value = encode(moved)
            db.execute(_KEEP_NEWEST, ("moved", digest(value.decode()).encode(), 0, 0, value))
        db.executemany(
            _KEEP_NEWEST, [("spend", each.key, 0, 0, each.value) for each in await _spend(log, topics)]
        )
        return _counts(db)


async def restore(
    runtime: Runtime, path: Path, later_erasures: Sequence[Erasure | Amendment] = ()
) -> Counter[str]:
    """Write a backup into topics that hold no memories. A worker then fills the store from them."""
    with _backup_file(path) as db:
        log, topics = await runtime.log(), await runtime.live_topics()
        partitions = await runtime.partitions()
        await _require_unused(runtime, topics)
        backed_up_partitions, last_generation = db.execute("SELECT * FROM origin").fetchone()
        # Collections that outlived their topics cannot be used again, and erasures would not reach them.
        catalog = await runtime.catalog()
        for number in range(1, max(last_generation, await catalog.live_generation() or 0) + 1):
            await catalog.drop(number)
        await log.ensure(
            [
                TopicSpec(_topic(topics, "keys"), 1, None),
                audit_spec(topics, int(runtime.settings.audit_retention_days * DAY)),
            ]
        )
        decode = msgspec.json.Decoder(ErasuresRecord).decode
        await send_again(
            runtime, ([decode(each.value) for each in some] for some in _records(db, "erasures"))
        )
        await send_again(runtime, [later_erasures])
        for name in ("keys", "audit", "tenants", "spend"):
            for records in _records(db, name):
                await log.append(_topic(topics, name), records)
        for records in _records(db, "turn-hashes"):
            await log.append(topics.turn_hashes, _spread(records, partitions, backed_up_partitions))
        for records in _records(db, "moved"):
            number = topics.generation.number
            await log.append(topics.commands, [resent(each.value, number, partitions) for each in records])
        for records in _records(db, "memories"):
            await log.append(topics.memories, [_readdressed(each, partitions) for each in records])
        return _counts(db)


async def send_again(runtime: Runtime, batches: Iterable[Sequence[ErasuresRecord]]) -> None:
    """Records of the `erasures` topic, from a backup or an export."""
    log, generations = await runtime.log(), await runtime.addressed_generations()
    known = Erasures(log, runtime.topics.erasures)
    for batch in batches:
        await send_commands(log, generations, [each for each in batch if not isinstance(each, Amendment)])
        await send_amendments(
            log, generations, known, [each for each in batch if isinstance(each, Amendment)]
        )


async def existing_log(runtime: Runtime) -> tuple[Log, Generations]:
    """The log as it is. No topic is created or checked, so one that workers refuse can still be read."""
    log = await runtime.connection()
    generations = Generations(log, runtime.topics)
    if not await log.partitions(runtime.topics.erasures):
        raise Misconfigured(
            f"there is no topic {runtime.topics.erasures}; check AFTERWORD_TOPIC_PREFIX,"
            " and AFTERWORD_KAFKA_BOOTSTRAP or AFTERWORD_DATA_DIR"
        )
    if await log.partitions(runtime.topics.control):
        await generations.refresh()
    return log, generations


async def _spend(log: Log, topics: Topics) -> list[Outgoing]:
    """Today's alone, so that a restore gives no tenant its budget a second time."""
    ledger = SpendLedger(log, topics.spend, wall_clock)
    if await log.partitions(topics.spend):
        await ledger.refresh()
    return ledger.summary()


async def _unchanged_partitions(log: Log, generations: Generations) -> int:
    """The partition count of `turn-hashes`, or 0 if it has not always been the same."""
    try:
        await check_partitions(log, generations)
    except PartitionsChanged:
        return 0
    return await log.partitions(generations.topics().turn_hashes)


async def _require_unused(runtime: Runtime, topics: Topics) -> None:
    log = await runtime.log()
    if any([await log.end(topics.memories, each) for each in range(await runtime.partitions())]):
        where = "AFTERWORD_DATA_DIR" if runtime.embedded else "AFTERWORD_TOPIC_PREFIX"
        raise Misconfigured(f"{topics.memories} is not empty; restore under a new {where}")
    await Wiring(runtime).require_no_worker(topics)


def _spread(hashes: list[Outgoing], partitions: int, backed_up_partitions: int) -> list[Outgoing]:
    """Turn hashes name no user, so every partition gets those whose own partition is not known."""
    moved = partitions != backed_up_partitions
    return [
        each._replace(partition=n)
        for each in hashes
        for n in (range(partitions) if moved or each.partition == _EVERY_PARTITION else [each.partition])
    ]


def _readdressed(record: Outgoing, partitions: int) -> Outgoing:
    """A version is an offset of the old topic. It becomes the lowest, so that any later write outranks it."""
    entry = released.decode(msgspec.json.Decoder(Entry).decode, record.value)
    return Outgoing(partition_of(entry.scope, partitions), record.key, encode(replace(entry, version=1)))


def _topic(topics: Topics, name: str) -> str:
    return topics.memories if name == "memories" else f"{topics.prefix}.{name}"


def _records(db: sqlite3.Connection, name: str) -> Iterator[list[Outgoing]]:
    rows = db.execute("SELECT partition, key, value FROM records WHERE topic = ? ORDER BY rowid", (name,))
    while some := rows.fetchmany(_RECORDS_AT_ONCE):
        yield [Outgoing(*row) for row in some]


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
def _backup_file(path: Path) -> Iterator[sqlite3.Connection]:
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
            for name, kind in (("memories", Entry), ("erasures", ErasuresRecord), ("moved", Moved)):
                for records in _records(db, name):
                    for record in records:
                        released.decode(msgspec.json.Decoder(kind).decode, record.value)
            yield db
    except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError):
        raise damaged from None
