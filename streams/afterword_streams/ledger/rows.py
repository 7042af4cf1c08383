"""The ledger's records as local tables, and the lookups that `standing.py` and the windower make in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from afterword.records import GROUP, Scope, author_of, signed
from afterword_core.records import (
    Amendment,
    AnyErasure,
    Hearing,
    Hearings,
    Merge,
    TurnHashes,
    Withheld,
)
from afterword_core.turns import TurnId
from afterword_streams.ledger.merges import Merges
from afterword_streams.ledger.standing import Act, Heard
from afterword_streams.log.protocol import Codec, Record
from afterword_streams.log.tables import Table

LedgerRecord = AnyErasure | Merge | Amendment | Withheld | Hearings | TurnHashes
decode_ledger: Codec[LedgerRecord] = Codec(msgspec.json.Decoder(LedgerRecord))
_decode_act = msgspec.json.Decoder(Act).decode

UNREAD = "-"
"""The version of a user's turn that intake refused or found no text in. It only tells what the next reply answers."""

_ACTS = """
CREATE TABLE IF NOT EXISTS acts (
    user BLOB, session TEXT, value BLOB, offset INTEGER, PRIMARY KEY (user, session, value)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS everyone (offset INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS removals (only INTEGER PRIMARY KEY, count INTEGER);
"""
_HEARD = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS heard (
    user BLOB, namespace TEXT, session TEXT, root TEXT, version TEXT, text TEXT, said_us INTEGER, sent_us INTEGER,
    answers TEXT, log INTEGER, logged_ms INTEGER, offset INTEGER, stem TEXT, name TEXT, named TEXT,
    PRIMARY KEY (user, root, namespace, version)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS asked ON heard (user, session, said_us, sent_us, offset) WHERE answers IS NULL;
CREATE INDEX IF NOT EXISTS names ON heard (user, namespace, name) WHERE name != '';
CREATE TABLE IF NOT EXISTS keys (user BLOB, key BLOB, PRIMARY KEY (user, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS hashes (hash TEXT, namespace TEXT, first_us INTEGER, PRIMARY KEY (hash, namespace))
WITHOUT ROWID;
"""
_HEARING = "root, version, text, said_us, sent_us, answers, log, logged_ms, offset, stem, name, named"
_KEEP_EARLIEST = """
INSERT INTO heard VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
ON CONFLICT DO UPDATE SET said_us = ?7, sent_us = ?8 WHERE sent_us > ?8 AND ?6 IN ('', text)
"""
_CACHED_PERSONS = 1024
_TURNS_IN_VIEW = 20


class LocalRows:
    """The local tables. What is asked of them is cached until the ledger next changes."""

    def __init__(self, merges: Merges, open_table: Callable[[str, str], Table]) -> None:
        self._merges, self._open = merges, open_table
        self.erasures, self.amendments = open_table("erasures", _ACTS), open_table("amendments", _ACTS)
        self.has_acts = lru_cache(_CACHED_PERSONS)(self._has_acts)
        self.acts = lru_cache(_CACHED_PERSONS)(self._acts)
        self.marks = lru_cache(_CACHED_PERSONS)(self._marks)
        self._of_account = lru_cache(_CACHED_PERSONS)(self._query_family)
        self.in_table: set[bytes] = set()
        """The keys of records that this process put in its table before it sent them."""

    @cached_property
    def hashes(self) -> Table:
        return self._open("turn-hashes", _HEARD)

    def changed(self) -> None:
        for cached in (self.has_acts, self.acts, self.marks, self._of_account):
            cached.cache_clear()

    def _of_person(self, query: str, scope: Scope, *more: str) -> list[tuple[bytes, int]]:
        return self._of_account(query, self._merges.account(scope.user), *more)

    def _query_family(self, query: str, account: Scope, *more: str) -> list[tuple[bytes, int]]:
        users = [each.key for each in self._merges.family(account)]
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
                for id in self._merges.ids_of(scope, author_of(root)) or [""]:
                    by_root[signed(root, id)].append(act)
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
        query = (
            f"SELECT namespace, {_HEARING} FROM heard WHERE user = ? AND root = ? AND version != '{UNREAD}'"
        )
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

    def unheard(self, turns: Iterable[tuple[Scope, str]]) -> set[tuple[Scope, str]]:
        """Of these users' roots, those for which `heard` has nothing, each under its account. It takes one query."""
        query = """
            SELECT asked.key FROM json_each(?) AS asked WHERE EXISTS (
                SELECT 1 FROM heard
                WHERE user = CAST(json_extract(asked.value, '$[0]') AS BLOB)
                AND root = json_extract(asked.value, '$[1]')
            )
        """
        families = ((self._merges.family(user), root) for user, root in set(turns))
        asked = [(family[0], user, root) for family, root in families for user in family]
        wanted = msgspec.json.encode([(user.key.decode(), root) for _, user, root in asked]).decode()
        known = [asked[number] for (number,) in self.hashes.rows(query, wanted)]
        if self.hashes.rows("SELECT 1 FROM hashes LIMIT 1"):
            known += (each for each in asked if self._hashed(*each[1:]))
        return {(account, root) for account, _, root in asked} - {
            (account, root) for account, _, root in known
        }

    def hearings(self, tenant_id: str, user_id: str | None) -> list[tuple[Scope, str, Hearing]]:
        """All of one user id, or of a whole tenant, each with its session."""
        query = f"SELECT user, namespace, session, {_HEARING} FROM heard WHERE user >= ? AND user < ?"
        return [
            (replace(Scope(*msgspec.json.decode(user)), namespace=namespace), session_id, Hearing(*row))
            for user, namespace, session_id, *row in self.hashes.rows(query, *_span(tenant_id, user_id))
        ]

    def _hashed(self, user: Scope, root: str) -> list[tuple[str, int]]:
        hashed = blake2b(user.key + root.encode(), digest_size=8).hexdigest()
        return self.hashes.rows("SELECT namespace, first_us FROM hashes WHERE hash = ?", hashed)

    def add(self, record: Record, table: Table) -> LedgerRecord | None:
        """Returns it decoded, unless the table had it."""
        if record.key in self.in_table:
            self.in_table.remove(record.key)
            return None
        match found := decode_ledger(record):
            case Hearings():
                for each in found.turns:
                    self.hear(found.scope, found.session_id, each)
                self.note_key(found, record.key or b"")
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
        return found

    def note_key(self, heard: Hearings, key: bytes) -> None:
        """Of a record that holds hashes of text, so that an erasure can overwrite it."""
        if any(each.text for each in heard.turns):
            self.hashes.rows("INSERT OR IGNORE INTO keys VALUES (?, ?)", heard.scope.key, key)

    def keys(self, user: Scope) -> list[bytes]:
        return [key for (key,) in self.hashes.rows("SELECT key FROM keys WHERE user = ?", user.key)]

    def hashed_users(self, tenant_id: str, user_id: str | None) -> list[Scope]:
        """Those that have such keys, of one user id or of a whole tenant."""
        query = "SELECT DISTINCT user FROM keys WHERE user >= ? AND user < ?"
        return [
            Scope(*msgspec.json.decode(user))
            for (user,) in self.hashes.rows(query, *_span(tenant_id, user_id))
        ]

    def hashed_members(self, tenant_id: str) -> list[tuple[Scope, str]]:
        """Each of a tenant's groups, in each namespace, with each author of whose text it has a hash."""
        query = """
            SELECT DISTINCT user, namespace, substr(root, instr(root, '@')) FROM heard
            WHERE user >= ? AND user < ? AND text != '' AND instr(root, '@')
        """
        start = msgspec.json.encode((tenant_id, GROUP)).removesuffix(b'"]')
        return [
            (replace(Scope(*msgspec.json.decode(group)), namespace=namespace), author_of(sign))
            for group, namespace, sign in self.hashes.rows(query, start, start + b"\xff")
        ]

    def drop_hashes(self, user: Scope, turns: Iterable[tuple[Scope, Hearing]], keys: Iterable[bytes]) -> None:
        blank = """
            UPDATE heard SET text = '', stem = '', name = ''
            WHERE user = ? AND root = ? AND namespace = ? AND version = ?
        """
        with self.hashes.transaction():
            for scope, turn in turns:
                self.hashes.rows(blank, user.key, turn.root, scope.namespace, turn.version)
            for key in keys:
                self.hashes.rows("DELETE FROM keys WHERE user = ? AND key = ?", user.key, key)
            self.hashes.rows("PRAGMA user_version = 1")

    def purge(self) -> None:
        """Blocks. On return no hash that was dropped is left in the file's unused space or in its journal."""
        if self.hashes.rows("PRAGMA user_version") == [(1,)]:
            for step in ("PRAGMA user_version = 0", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
                self.hashes.rows(step)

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

    def speakers(self, scope: Scope, session_id: str, by_us: int) -> list[str]:
        query = """
            SELECT root FROM heard INDEXED BY asked
            WHERE user = ? AND session = ? AND said_us <= ? AND answers IS NULL AND namespace = ?
            ORDER BY said_us DESC, sent_us DESC, offset DESC LIMIT ?
        """
        found = self.hashes.rows(query, scope.key, session_id, by_us, scope.namespace, _TURNS_IN_VIEW)
        return sorted({author_of(root) for (root,) in found})

    def bearers(self, scope: Scope, names: Iterable[str], by_us: int) -> list[str]:
        """The roots of the turns with which a group's members first took these names, of those sent up to a time."""
        query = """
            SELECT root FROM heard INDEXED BY names
            WHERE user = ? AND namespace = ? AND name != '' AND name IN (SELECT value FROM json_each(?))
            AND sent_us <= ?
        """
        wanted = msgspec.json.encode(list(names)).decode()
        return [root for (root,) in self.hashes.rows(query, scope.key, scope.namespace, wanted, by_us)]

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


def _span(tenant_id: str, user_id: str | None) -> tuple[bytes, bytes]:
    """The range of the keys of one user id, or of a whole tenant."""
    start = msgspec.json.encode((tenant_id, user_id)).removesuffix(b"null]")
    return start, start + b"\xff"
