"""Where the ledger is kept, and how a process reads it.

| Topic | Holds | Read by |
|---|---|---|
| `erasures` | Erasures and merges, and the edits and deletes of earlier releases | Everyone, into memory |
| `amendments` | Edits, deletes and withheld turns, on their user's partition | Whoever works for that user |
| `turn-hashes` | How each turn was first heard, on its user's partition | The windower |

Each is followed into a local table that outlives the process, so a start reads only what is new. The last two keep
the first partition count for good.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from functools import partial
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
from afterword_streams.ledger.rows import LedgerRecord, LocalRows, decode_ledger
from afterword_streams.ledger.standing import NEVER, Act, Ledger
from afterword_streams.log.commands import append_commands, send_commands
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, Outgoing, Record, Span, encode, partition_of
from afterword_streams.log.tables import Table

_decode_global = msgspec.json.Decoder(AnyErasure | Merge).decode
_TURNS_PER_RECORD = 1000


class LogLedger(Ledger):
    """The ledger as far as it was last refreshed."""

    rows: LocalRows

    def __init__(
        self, log: Log, generations: Generations, folder: Path | None = None, log_id: str = ""
    ) -> None:
        """With no `folder`, its tables are temporary."""
        self._log, self._generations, self._topics = log, generations, generations.topics()
        self._tables: list[Table] = []
        self._noted, self._count, self._read = -1, 0, (0, 0)
        self._ends: dict[tuple[str, int], int] = {}
        self.erasures_noted = 0
        """Counts erasures, and the merges by which one reaches further."""
        self._hashed: set[tuple[str, str | None]] = set()
        """The users and tenants whose erased turns may still have hashes of their text."""

        def open_table(name: str, schema: str) -> Table:
            path = folder and folder / f"{self._topics.prefix}.{name}.v1.sqlite"
            self._tables.append(Table(schema, path, log_id))
            return self._tables[-1]

        merges = Merges()
        super().__init__(merges, LocalRows(merges, open_table))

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
        log, topics, noted = self._log, self._topics, self._noted
        scopes = None if scopes is None else set(scopes)
        ends = await log.ends_in({topics.erasures: [0], topics.amendments: await self.partitions_of(scopes)})
        self._ends |= {(topic, n): end for topic, each in ends.items() for n, end in each.items()}
        for table, topic in (self.rows.erasures, topics.erasures), (self.rows.amendments, topics.amendments):
            await table.follow_to(log, topic, ends[topic], partial(self._add, table))
            self._take_in()
        if self._noted != noted:  # A merge may have brought in other partitions.
            await self._follow(self.rows.amendments, topics.amendments, await self.partitions_of(scopes))
            self._take_in()

    def is_behind(self, partitions: Iterable[int]) -> bool:
        """Whether a `refresh` has learnt of erasures, or of records on these partitions, and not yet read them."""
        self._take_in()  # One that is still under way may have read these, and be waiting for others.
        rows, topics = self.rows, self._topics
        places = [
            (rows.erasures, (topics.erasures, 0)),
            *((rows.amendments, (topics.amendments, n)) for n in partitions),
        ]
        return any(self._ends.get(place, 0) > table.reached.get(place, 0) for table, place in places)

    def _take_in(self) -> None:
        rows = self.rows
        read = sum(rows.erasures.reached.values()), sum(rows.amendments.reached.values())
        if read == self._read:
            return
        self._read = read
        rows.changed()
        query = "SELECT offset, value FROM everyone WHERE offset > ? ORDER BY offset"
        for offset, value in rows.erasures.rows(query, self._noted):
            self._noted, found = offset, _decode_global(value)
            if isinstance(found, Merge):
                self.merges.note(found)
                self.erasures_noted += self.until(found.former) != NEVER
                self._look_for_hashes(found.former)
            else:
                self.note(found)
                self.erasures_noted += 1
                self._hashed.add((found.tenant_id, found.user_id))

    def _look_for_hashes(self, scope: Scope) -> None:
        if self.until(scope) != NEVER:
            self._hashed.add((scope.tenant_id, scope.user_id))

    async def refresh_heard(
        self, scopes: Iterable[Scope] | None = None, beat: Callable[[], None] = lambda: None
    ) -> None:
        """The same for what `recognised` goes by."""
        await self._follow(self.rows.hashes, self._topics.turn_hashes, await self.partitions_of(scopes), beat)

    async def _follow(
        self, table: Table, topic: str, partitions: Collection[int], beat: Callable[[], None] = lambda: None
    ) -> None:
        await table.follow(self._log, topic, partitions, partial(self._add, table), beat=beat)

    def _add(self, table: Table, record: Record) -> None:
        if isinstance(found := self.rows.add(record, table), Hearings):
            self.check_hashes(found)

    def check_hashes(self, heard: Hearings) -> None:
        """Have the next `drop_erased_hashes` look at these, if an erasure may cover them."""
        self._look_for_hashes(heard.scope)
        if heard.scope.group and any(t.text and self.has_erased(heard.scope, t) for t in heard.turns):
            self._hashed.add((heard.scope.tenant_id, heard.scope.user_id))

    async def partition_count(self) -> int:
        self._count = self._count or await self._log.partitions(self._topics.amendments)
        return self._count

    async def partitions_of(self, scopes: Iterable[Scope] | None) -> Collection[int]:
        count = await self.partition_count()
        if scopes is None or not count:
            return range(count)
        accounts = {self.merges.account(scope) for scope in set(scopes)}
        return {partition_of(each, count) for account in accounts for each in self.merges.family(account)}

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

    async def send_heard(self, heard: Sequence[Hearings], salt: bytes = b"") -> None:
        """For turns that `rows.hear` was given. Records with another `salt` never overwrite each other."""
        count = await self.partition_count()
        records = [record for each in heard for record in _placed(each, count, salt)]
        with self.rows.hashes.transaction():
            for each, record in zip(heard, records, strict=True):
                self.rows.note_key(each, record.key)
        self.rows.in_table.update(each.key for each in records)
        await self._log.append(self._topics.turn_hashes, records)

    async def drop_erased_hashes(self) -> None:
        """Take the hashes of erased text out of the local table, and out of the records that it was filled from."""
        due, self._hashed = self._hashed, set()
        try:
            for tenant_id, user_id in sorted(due, key=str):
                former = self.merges.former(Scope(tenant_id, user_id)) if user_id else []
                for id in (user_id, *(each.user_id for each in former)):
                    for user in self.rows.hashed_users(tenant_id, id):
                        await self._write_anew(user)
                        await asyncio.sleep(0)
            members = (
                each for id in sorted({each[0] for each in due}) for each in self.rows.hashed_members(id)
            )
            for group in sorted({scope.user for scope, id in members if self.until(scope, id) != NEVER}):
                await self._write_anew(group)
        except BaseException:
            self._hashed |= due
            raise

    async def _write_anew(self, user: Scope) -> None:
        """All of a user's turns go into new records, and then the old ones are emptied for compaction to drop."""
        keys, heard = self.rows.keys(user), self.rows.hearings(user.tenant_id, user.user_id)
        erased = [(s, t) for s, _, t in heard if t.text and self.has_erased(s, t)]
        if not erased:
            return
        sessions: dict[tuple[Scope, str], list[Hearing]] = defaultdict(list)
        for scope, session_id, turn in heard:
            sessions[scope, session_id].append(turn)
        anew = (
            Hearings(*session, turns[start : start + _TURNS_PER_RECORD])
            for session, turns in sessions.items()
            for start in range(0, len(turns), _TURNS_PER_RECORD)
        )
        await self.send_heard(
            [self.standing(each) or each for each in anew], blake2b(b"".join(keys)).digest()
        )
        partition, empty = partition_of(user, await self.partition_count()), encode(Hearings(user, "", []))
        await self._log.append(self._topics.turn_hashes, [Outgoing(partition, key, empty) for key in keys])
        self.rows.drop_hashes(user, erased, keys)

    async def send(self, records: Sequence[LedgerRecord], through: Log | None = None) -> None:
        """They reach the ledger first, so every stage honours them before the consolidator is told."""
        log, topics, count = through or self._log, self._topics, await self.partition_count()
        if everyones := [each for each in records if isinstance(each, Erasure | Merge)]:
            await send_commands(log, self._generations, everyones)
        heard = [self.standing(each) or each for each in records if isinstance(each, Hearings | TurnHashes)]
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


def _placed(record: Act | Hearings | TurnHashes, count: int, salt: bytes = b"") -> list[Outgoing]:
    """Keyed by its content, so that compaction drops only copies. One that names no user goes everywhere.

    A key outlives an erasure, so it is made without the hashes of text.
    """
    value = named = encode(record)
    if isinstance(record, Hearings):
        turns = [
            (t.root, t.version, t.said_us, t.sent_us, t.log, t.logged_ms, t.offset) for t in record.turns
        ]
        named = msgspec.msgpack.encode((record.scope, record.session_id, turns))
    key = blake2b(salt + named, digest_size=12).hexdigest().encode()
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
