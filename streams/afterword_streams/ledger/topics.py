"""Where the ledger is kept, and how a process reads it.

| Topic | Holds | Read by |
|---|---|---|
| `erasures` | Erasures and merges, and the edits and deletes of earlier releases | Everyone, into memory |
| `amendments` | Edits, deletes and withheld turns, on their user's partition | Whoever works for that user |
| `turn-hashes` | How each turn was first heard, on its user's partition | The windower |

Each is followed into a local table that outlives the process, so a start reads only what is new. The last two keep
the first partition count for good.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_core.records import (
    Amendment,
    AnyErasure,
    Erasure,
    Hearing,
    Hearings,
    Merge,
    TurnHashes,
    Withheld,
)
from afterword_core.turns import TurnId
from afterword_streams.ledger.merges import Merges
from afterword_streams.ledger.standing import NEVER, Act, Heard, Ledger
from afterword_streams.log.commands import append_commands, send_commands
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, Span, encode, partition_of
from afterword_streams.log.tables import Table

LedgerRecord = AnyErasure | Merge | Amendment | Withheld | Hearings | TurnHashes
decode_ledger: Codec[LedgerRecord] = Codec(msgspec.json.Decoder(LedgerRecord))
_decode_act = msgspec.json.Decoder(Act).decode
_decode_global = msgspec.json.Decoder(AnyErasure | Merge).decode

_ACTS = """
CREATE TABLE IF NOT EXISTS acts (
    user BLOB, session TEXT, value BLOB, offset INTEGER, PRIMARY KEY (user, session, value)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS everyone (offset INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS removals (only INTEGER PRIMARY KEY, count INTEGER);
"""
_HEARD = """
CREATE TABLE IF NOT EXISTS heard (
    user BLOB, namespace TEXT, session TEXT, root TEXT, version TEXT, text TEXT, said_us INTEGER, sent_us INTEGER,
    answers TEXT, log INTEGER, logged_ms INTEGER, offset INTEGER, PRIMARY KEY (user, root, namespace, version)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS asked ON heard (user, session, said_us, sent_us, offset) WHERE answers IS NULL;
CREATE TABLE IF NOT EXISTS hashes (hash TEXT, namespace TEXT, first_us INTEGER, PRIMARY KEY (hash, namespace))
WITHOUT ROWID;
"""
_HEARING = "root, version, text, said_us, sent_us, answers, log, logged_ms, offset"
_KEEP_EARLIEST = """
INSERT INTO heard VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
ON CONFLICT DO UPDATE SET said_us = ?7, sent_us = ?8 WHERE sent_us > ?8 AND ?6 IN ('', text)
"""
_CACHED_PERSONS = 1024


class _Rows:
    """The local tables. What is asked of them is cached until the ledger next changes."""

    def __init__(self, merges: Merges, open_table: Callable[[str, str], Table]) -> None:
        self._merges, self._open = merges, open_table
        self.erasures, self.amendments = open_table("erasures", _ACTS), open_table("amendments", _ACTS)
        self.has_acts = lru_cache(_CACHED_PERSONS)(self._has_acts)
        self.acts = lru_cache(_CACHED_PERSONS)(self._acts)
        self.marks = lru_cache(_CACHED_PERSONS)(self._marks)

    @cached_property
    def hashes(self) -> Table:
        return self._open("turn-hashes", _HEARD)

    def _of_person(self, query: str, scope: Scope, *more: str) -> list[tuple[bytes, int]]:
        users = [each.key for each in self._merges.family(scope)]
        tables = self.erasures, self.amendments
        return [row for table in tables for user in users for row in table.rows(query, user, *more)]

    def _has_acts(self, scope: Scope) -> bool:
        return bool(self._of_person("SELECT 1 FROM acts WHERE user = ? LIMIT 1", scope))

    def sessions(self, scope: Scope) -> list[str]:
        return sorted(
            {
                str(row[0])
                for row in self._of_person("SELECT DISTINCT session FROM acts WHERE user = ?", scope)
            }
        )

    def _acts(self, scope: Scope, session_id: str) -> dict[str, list[Act]]:
        query = "SELECT value, offset FROM acts WHERE user = ? AND session = ?"
        acts = [(_decode_act(value), offset) for value, offset in self._of_person(query, scope, session_id)]
        by_root = defaultdict(list)
        for act, _ in sorted(acts, key=lambda each: (each[0].said_us, each[0].sent_us, each[1])):
            for root in act.turns or (("",) if isinstance(act, Amendment) else ()):
                by_root[root].append(act)
        return dict(by_root)

    def _marks(self, scope: Scope, session_id: str) -> dict[int, TurnId]:
        texts = (
            TurnId(root, version)
            for root, acts in self.acts(scope, session_id).items()
            for version in ("", *(each.version for each in acts if isinstance(each, Amendment)))
        )
        return {each.mark: each for each in texts}

    def heard(self, scope: Scope, root: str) -> list[Heard]:
        found: list[Heard] = []
        query = f"SELECT namespace, {_HEARING} FROM heard WHERE user = ? AND root = ?"
        for user in self._merges.family(scope.user):
            places = {}
            for namespace, first_us in self._hashed(user, root):
                places[namespace, ""] = Hearing(root, "", "", first_us, first_us)
            for namespace, *row in self.hashes.rows(query, user.key, root):
                new = Hearing(*row)
                old = places.get((namespace, new.version), new)
                earlier = replace(new, said_us=old.said_us, sent_us=old.sent_us)
                places[namespace, new.version] = earlier if old.sent_us < new.sent_us else new
            found += ((replace(user, namespace=name), each) for (name, _), each in places.items())
        return sorted(found, key=lambda each: each[1].sent_us)

    def hearings(self, tenant_id: str, user_id: str | None) -> list[tuple[Scope, str, Hearing]]:
        """All of one user id, or of a whole tenant, each with its session."""
        start = msgspec.json.encode((tenant_id, user_id)).removesuffix(b"null]")
        query = f"SELECT user, namespace, session, {_HEARING} FROM heard WHERE user >= ? AND user < ?"
        return [
            (replace(Scope(*msgspec.json.decode(user)), namespace=namespace), session_id, Hearing(*row))
            for user, namespace, session_id, *row in self.hashes.rows(query, start, start + b"\xff")
        ]

    def _hashed(self, user: Scope, root: str) -> list[tuple[str, int]]:
        hashed = blake2b(user.key + root.encode(), digest_size=8).hexdigest()
        return self.hashes.rows("SELECT namespace, first_us FROM hashes WHERE hash = ?", hashed)

    def add(self, record: Record, table: Table) -> None:
        match found := decode_ledger(record):
            case Hearings():
                for each in found.turns:
                    self.hear(found.scope, found.session_id, each)
            case TurnHashes():
                keep = "INSERT INTO hashes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET first_us = min(first_us, ?3)"
                for hashed, at_us in zip(
                    found.by_user or found.first_us, found.first_us.values(), strict=True
                ):
                    table.rows(keep, hashed, found.namespace, at_us)
            case Amendment() | Withheld():
                row = found.scope.key, found.session_id, record.value, record.offset
                is_new = table.rows("INSERT OR IGNORE INTO acts VALUES (?, ?, ?, ?) RETURNING 1", *row)
                if is_new and (isinstance(found, Amendment) or found.reason == "forgotten"):
                    table.rows(
                        "INSERT INTO removals VALUES (0, 1) ON CONFLICT DO UPDATE SET count = count + 1"
                    )
            case _:
                table.rows("INSERT OR IGNORE INTO everyone VALUES (?, ?)", record.offset, record.value)

    def hear(self, scope: Scope, session_id: str, turn: Hearing) -> None:
        place = scope.key, scope.namespace, session_id
        self.hashes.rows(_KEEP_EARLIEST, *place, *msgspec.structs.astuple(turn))

    def asked(self, scope: Scope, session_id: str, by_us: int) -> str:
        """The root of the user's last turn or edit in a session, up to a time."""
        query = """
            SELECT said_us, sent_us, offset, root FROM heard INDEXED BY asked
            WHERE user = ? AND session = ? AND said_us <= ? AND answers IS NULL AND namespace IN ('', ?)
            ORDER BY said_us DESC, sent_us DESC, offset DESC LIMIT 1
        """
        users, where = self._merges.family(scope), (session_id, by_us, scope.namespace)
        found = [row for each in users for row in self.hashes.rows(query, each.key, *where)]
        return str(max(found)[-1]) if found else ""

    def last_said(self, scope: Scope, before_us: int) -> tuple[str, str]:
        """The root and the text's hash of the user's last turn to arrive before a time, in any session."""
        query = """
            SELECT root, text FROM heard WHERE user = ? AND namespace = ? AND sent_us < ? AND answers IS NULL
            ORDER BY sent_us DESC, offset DESC LIMIT 1
        """
        [(root, text)] = self.hashes.rows(query, scope.key, scope.namespace, before_us) or [("", "")]
        return root, text

    def is_answered(self, scope: Scope, root: str) -> bool:
        return bool(
            self.hashes.rows("SELECT 1 FROM heard WHERE user = ? AND answers = ? LIMIT 1", scope.key, root)
        )


class LogLedger(Ledger):
    """The ledger as far as it was last refreshed."""

    rows: _Rows

    def __init__(
        self, log: Log, generations: Generations, folder: Path | None = None, log_id: str = ""
    ) -> None:
        """With no `folder`, its tables are temporary."""
        self._log, self._generations, self._topics = log, generations, generations.topics()
        self._tables: list[Table] = []
        self._noted, self._count, self._read = -1, 0, (0, 0)
        self.erasures_noted = 0
        """Counts erasures, and the merges by which one reaches further."""

        def open_table(name: str, schema: str) -> Table:
            path = folder and folder / f"{self._topics.prefix}.{name}.v1.sqlite"
            self._tables.append(Table(schema, path, log_id))
            return self._tables[-1]

        merges = Merges()
        super().__init__(merges, _Rows(merges, open_table))

    def close(self) -> None:
        for table in self._tables:
            table.close()

    @property
    def removals(self) -> int:
        """Counts the records that take text away."""
        tables = self.rows.erasures, self.rows.amendments
        return self.erasures_noted + sum(
            row[0] for t in tables for row in t.rows("SELECT count FROM removals")
        )

    async def refresh(self, scopes: Iterable[Scope] | None = None) -> None:
        """On return it holds all that was sent before the call about these persons, or about everyone."""
        await self._follow(self.rows.erasures, self._topics.erasures, [0])
        self._take_in()
        await self._follow(self.rows.amendments, self._topics.amendments, await self.partitions_of(scopes))
        self._take_in()

    def _take_in(self) -> None:
        rows = self.rows
        read = sum(rows.erasures.reached.values()), sum(rows.amendments.reached.values())
        if read == self._read:
            return
        self._read = read
        for cached in (rows.has_acts, rows.acts, rows.marks):
            cached.cache_clear()
        query = "SELECT offset, value FROM everyone WHERE offset > ? ORDER BY offset"
        for offset, value in rows.erasures.rows(query, self._noted):
            self._noted, found = offset, _decode_global(value)
            if isinstance(found, Merge):
                self.merges.note(found)
                self.erasures_noted += self.until(found.former) != NEVER
            else:
                self.note(found)
                self.erasures_noted += 1

    async def refresh_heard(
        self, scopes: Iterable[Scope] | None = None, beat: Callable[[], None] = lambda: None
    ) -> None:
        """The same for what `recognised` goes by."""
        await self._follow(self.rows.hashes, self._topics.turn_hashes, await self.partitions_of(scopes), beat)

    async def _follow(
        self, table: Table, topic: str, partitions: Collection[int], beat: Callable[[], None] = lambda: None
    ) -> None:
        await table.follow(self._log, topic, partitions, lambda each: self.rows.add(each, table), beat=beat)

    async def partition_count(self) -> int:
        self._count = self._count or await self._log.partitions(self._topics.amendments)
        return self._count

    async def partitions_of(self, scopes: Iterable[Scope] | None) -> Collection[int]:
        count = await self.partition_count()
        if scopes is None or not count:
            return range(count)
        return {partition_of(each, count) for scope in set(scopes) for each in self.merges.family(scope)}

    async def records(
        self, user: Scope | None = None, read: dict[tuple[str, int], int] | None = None
    ) -> AsyncIterator[LedgerRecord]:
        """All of it, or all that bears on one person. `read` keeps the place from one call to the next."""
        await self.refresh(())
        log, topics, family = self._log, self._topics, self.merges.family(user.user) if user else []
        partitions, read = sorted(await self.partitions_of(family or None)), {} if read is None else read
        own = topics.amendments, topics.turn_hashes
        for place in [(topics.erasures, 0), *((topic, n) for topic in own for n in partitions)]:
            async for batch in log.read(*place, Span(read.get(place, 0), await log.end(*place))):
                read[place] = batch.end
                for found in map(decode_ledger, batch.records):
                    if user is None or any(_bears_on(found, each) for each in family):
                        yield found

    async def send(self, records: Sequence[LedgerRecord], through: Log | None = None) -> None:
        """They reach the ledger first, so every stage honours them before the consolidator is told."""
        log, topics, count = through or self._log, self._topics, await self.partition_count()
        if everyones := [each for each in records if isinstance(each, Erasure | Merge)]:
            await send_commands(log, self._generations, everyones)
        heard = [each for each in records if isinstance(each, Hearings | TurnHashes)]
        await log.append(topics.turn_hashes, [record for each in heard for record in _placed(each, count)])
        if acts := [each for each in records if isinstance(each, Amendment | Withheld)]:
            await log.append(topics.amendments, [record for each in acts for record in _placed(each, count)])
            await self.refresh(each.scope for each in acts)
            removals = [each for each in acts if isinstance(each, Amendment) or each.reason == "opted_out"]
            moved = (replace(e, scope=self.merges.account(e.scope)) for e in removals)
            await append_commands(log, self._generations, list(dict.fromkeys([*removals, *moved])))


def hearings_of_sources(entries: Iterable[Entry]) -> list[Hearings]:
    """A memory may cite a turn from before turns were hashed, which only the memory still knows of."""
    found: dict[tuple[Scope, str], list[Hearing]] = defaultdict(list)
    for entry in entries:
        for said in (claim.evidence for claim in entry.claims if not claim.recap):
            if said.session_id and not (id := TurnId.of(said.event_id)).version:
                place = replace(entry.scope, user_id=said.user_id or entry.scope.user_id)
                found[place, said.session_id].append(Hearing(id.root, "", "", said.said_us, said.sent_us))
    return [Hearings(*session, turns) for session, turns in found.items()]


def _placed(record: Act | Hearings | TurnHashes, count: int) -> list[Outgoing]:
    """Keyed by its content, so that compaction drops only copies. One that names no user goes everywhere."""
    value = encode(record)
    key = blake2b(value, digest_size=12).hexdigest().encode()
    partitions = range(count) if isinstance(record, TurnHashes) else [partition_of(record.scope, count)]
    return [Outgoing(partition, key, value) for partition in partitions]


def _bears_on(record: LedgerRecord, user: Scope) -> bool:
    match record:
        case Erasure():
            return record.tenant_id == user.tenant_id and record.user_id in (None, user.user_id)
        case Merge():
            return record.former == user
        case TurnHashes():
            return False
    return record.scope.user == user
