"""Which turns were edited or deleted. It is a function of the `erasures` topic, so all processes agree.

- A delete is final. No edit, earlier or later, brings the turn back.
- Of a turn's edits, the one with the latest time holds. Of equal times, the one that was sent last does.
- An amendment holds in every namespace unless it names one. It holds under every id of a merged user, except that
  one which an id sent before its own merge does not reach the account's turns.

The rows are in an unnamed temporary file, so memory stays flat. They hold no text.
"""

import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Claim, Evidence, Scope, Turn, Window
from afterword.text import terms
from afterword_core.entries import (
    Entry,
    Mention,
    Statement,
)
from afterword_core.erasure import reached
from afterword_core.records import Amendment, Extraction
from afterword_streams.log.merges import Merges

Fate = Literal["deleted", "edited"]

ALWAYS = 2**62
"""Later than any delete of a session."""
_SLOTS = 2**22
_SCHEMA = """
CREATE TABLE rows (
    tenant TEXT, session TEXT, root TEXT, version TEXT, user TEXT, namespace TEXT, said_us INT, sent_us INT,
    merged INT
);
CREATE INDEX by_turn ON rows (tenant, session, root);
CREATE INDEX by_user ON rows (tenant, user);
"""
_COLUMNS = "session, root, version, user, namespace, said_us, merged"
_OF_TURN = f"""
SELECT {_COLUMNS} FROM rows WHERE tenant = ? AND session = ? AND root IN ('', ?) ORDER BY said_us, sent_us, rowid
"""


class Row(NamedTuple):
    session_id: str
    root: str
    """Empty for a whole session."""
    version: str
    """Empty for a delete."""
    user_id: str
    namespace: str | None
    said_us: int
    merged: bool
    """Whether its user id had been merged into another by then."""


class Amendments:
    def __init__(self, merges: Merges) -> None:
        self.count = 0
        self._merges, self.family = merges, merges.family
        self._sessions = bytearray()
        """Set at the hash of each amended session, so that nearly all others cost no query."""

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, db.close)
        db.executescript(_SCHEMA)
        return db

    def note(self, each: Amendment) -> None:
        self.count += 1
        self._sessions = self._sessions or bytearray(_SLOTS)
        self._sessions[hash(each.session_id) % _SLOTS] = 1
        tenant_id, user_id = each.scope.tenant_id, each.scope.user_id
        for root in each.turns or ("",):
            row = tenant_id, each.session_id, root, each.version, user_id, each.namespace
            self._db.execute(
                "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, each.said_us, each.sent_us, self._merges.is_merged(each.scope)),
            )

    def may_touch(self, session_id: str) -> bool:
        """False is certain, and True is not."""
        return self.count > 0 and self._sessions[hash(session_id) % _SLOTS] > 0

    def of_turn(self, scope: Scope, session_id: str, id: str = "") -> list[Row]:
        """Those of the turn and of its whole session, oldest first."""
        if not self.may_touch(session_id):
            return []
        own, family = ({each.user_id for each in ids(scope)} for ids in (self._merges.onward, self.family))
        rows = map(Row._make, self._db.execute(_OF_TURN, (scope.tenant_id, session_id, _turn_ids.root(id))))
        return [
            row
            for row in rows
            if row.user_id in (family if row.merged else own) and row.namespace in (None, scope.namespace)
        ]

    def of_user(self, scope: Scope) -> Iterator[Row]:
        for each in self.family(scope) if self.count else ():
            query = f"SELECT {_COLUMNS} FROM rows WHERE tenant = ? AND user = ?"
            rows = map(Row._make, self._db.execute(query, (each.tenant_id, each.user_id)))
            yield from (row for row in rows if row.namespace in (None, scope.namespace))

    def concern(self, scope: Scope) -> bool:
        return any(self.of_user(scope))

    def fate(self, scope: Scope, session_id: str, id: str, said_us: int, sent_us: int) -> Fate | None:
        """None if the text with this `Turn.id` still stands. So does an edit that is not known here yet."""
        if not (rows := self.of_turn(scope, session_id, id)):
            return None
        if any(not row.version and (row.root or reached(said_us, sent_us, row.said_us)) for row in rows):
            return "deleted"
        # An edit that is sent again keeps the rank that it first had.
        versions = list(dict.fromkeys(["", *(row.version for row in rows)]))
        return "edited" if _turn_ids.version(id) in versions[:-1] else None

    def of(self, scope: Scope, session_id: str, turn: Turn) -> Fate | None:
        return self.fate(scope, session_id, turn.id, turn.said_us, turn.sent_us)

    def blank(self, scope: Scope, session_id: str, turn: Turn) -> Turn:
        """The turn, without its text if that no longer stands. An edited one keeps what its edit inherits."""
        if (fate := self.of(scope, session_id, turn)) == "deleted":
            return replace(turn, content="", name=None, tags=None)
        return replace(turn, content="") if fate else turn

    def blanked(self, window: Window) -> Window:
        return replace(
            window, turns=[self.blank(window.scope, window.session_id, each) for each in window.turns]
        )

    def void(self, scope: Scope, claim: Claim | None) -> bool:
        """Whether the claim quotes text that no longer stands."""
        if not (self.count and claim):
            return False
        return any(self._voids(scope, each) for each in claim.cites or (claim.evidence,))

    def void_any(self, scope: Scope, mentions: Sequence[Mention]) -> bool:
        return self.count > 0 and any(self.void(scope, each.claim) for each in mentions)

    def without_text(self, entry: Entry) -> Entry:
        """A tombstone, if it holds such a claim. The amendment's own command then derives it afresh."""
        if not self.void_any(entry.scope, entry.mentions):
            return entry
        mentions = tuple(
            replace(each, claim=None)
            if isinstance(each, Statement) and self.void(entry.scope, each.claim)
            else each
            for each in entry.mentions
        )
        return Entry(entry.id, entry.scope, "removed", entry.version, mentions=mentions, keys=entry.keys)

    def standing(self, found: Extraction) -> list[Claim]:
        """Its claims that are not void.

        A claim's exchange quotes other turns of its window. If one of them may be gone, only its own line stays.
        A claim that took words from them goes if an earlier turn did, since its own is then read again.
        """
        kept = [each for each in found.claims if not self.void(found.scope, each)]
        sessions = {each.evidence.session_id or "" for each in kept if "\n" in each.exchange}
        if not any(self._changed(found, each) for each in sessions):
            return kept
        kept = [each for each in kept if not (_borrows(each) and self._follows_amended(found, each.evidence))]
        return [replace(each, exchange=each.exchange.rpartition("\n")[2]) for each in kept]

    def _follows_amended(self, found: Extraction, said: Evidence) -> bool:
        """A delete of a whole session does not count. It has nothing read again."""
        known = _lists_its_turns(found) and said.event_id in found.turn_ids
        earlier = found.turn_ids[: found.turn_ids.index(said.event_id)] if known else ()
        return any(self.fate(found.scope, said.session_id or "", id, ALWAYS, ALWAYS) for id in earlier)

    def _changed(self, found: Extraction, session_id: str) -> bool:
        if not self.may_touch(session_id):
            return False
        if not _lists_its_turns(found):
            return any(row.session_id == session_id for row in self.of_user(found.scope))
        return any(
            self.fate(found.scope, session_id, id, found.first_us, found.first_us) for id in found.turn_ids
        )

    def _voids(self, scope: Scope, each: Evidence) -> bool:
        session_id = each.session_id
        scope = replace(scope, user_id=each.user_id) if each.user_id else scope
        return bool(session_id and self.fate(scope, session_id, each.event_id, each.said_us, each.sent_us))


def _lists_its_turns(found: Extraction) -> bool:
    """Whether it is known which turns were read with its claims."""
    return bool(found.turn_ids) and not found.reused


def _borrows(claim: Claim) -> bool:
    others, _, own = claim.exchange.rpartition("\n")
    return not set(terms(others)).difference(terms(own)).isdisjoint(terms(f"{claim.text} {claim.value}"))
