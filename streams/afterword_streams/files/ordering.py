"""Putting the events of files in the order in which they were said, in flat memory.

Windows are cut in log order, so an unsorted file must be sorted before it is published.

- A user's events come together, by time. Few windows are then open at once.
- An event with no time comes after all earlier lines. A `close` or `flush` with no time follows the earlier
  lines of its own session, or the whole session if that is out of order.
- Equal times keep the file's order. In a session that is out of order they follow counting ids (t1, t2),
  and in one that runs backwards they are reversed. The messages of one object stay as they are.
- A time in the future, or none, is bounded by the lines below it: what an `erase` out of history follows was said
  before it, and so was a turn from a clock that is ahead, if a turn of the last day follows it.

The work is done in a temporary SQLite database, which is unlinked as it is made and holds only redacted text.
"""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator

import msgspec

from afterword.records import GROUP
from afterword.text import digest
from afterword.times import to_datetime, to_us
from afterword_streams.intake.formats.event import AMENDMENTS, BOUNDARIES, Event, fingerprint, numbered
from afterword_streams.intake.formats.items import MAX_CLOCK_LEAD_US

_BEFORE_ALL = -(2**62)
_COUNTING_ID = re.compile(r"(?:[A-Za-z]*\d+[:_.-])?[A-Za-z_-]*(\d{1,18})", re.ASCII)
_decode = msgspec.json.Decoder(Event).decode

_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
PRAGMA secure_delete = OFF;
CREATE TABLE events (
    scope TEXT, session TEXT, at INT, timed INT, boundary INT, rank INT, object INT, value BLOB,
    doubt TEXT, said_by INT
);
CREATE INDEX doubtful ON events (scope, doubt) WHERE doubt IS NOT NULL;
CREATE TABLE equal (key TEXT PRIMARY KEY, count INT) WITHOUT ROWID;
CREATE TABLE sessions (
    key TEXT PRIMARY KEY, latest INT, last INT, last_rank INT, counted INT,
    size INT DEFAULT 1, rose INT DEFAULT 0, fell INT DEFAULT 0, rank_fell INT DEFAULT 0
) WITHOUT ROWID;
"""
_NOTE_SESSION = """
INSERT INTO sessions (key, latest, last, last_rank, counted) VALUES (?1, coalesce(?2, ?5), ?2, ?3, ?4)
ON CONFLICT DO UPDATE SET
    size = size + 1, latest = max(latest, excluded.latest), counted = counted AND ?4,
    rose = rose OR (?2 > last) IS TRUE, fell = fell OR (?2 < last) IS TRUE,
    rank_fell = rank_fell OR (?2 = last AND ?3 < last_rank) IS TRUE,
    last = coalesce(?2, last), last_rank = coalesce(?3, last_rank)
"""
_BOUND = "UPDATE events SET said_by = ?1, at = min(at, ?1), doubt = NULL WHERE scope = ?2 AND doubt = ?3"
_IN_ORDER = """
SELECT session, size, value, said_by FROM (
    SELECT events.rowid AS line, *, fell OR (counted AND rank_fell AND ?) AS shuffled
    FROM events LEFT JOIN sessions ON key = session
) ORDER BY
    scope,
    iif(shuffled AND boundary AND NOT timed, latest, at),
    CASE WHEN shuffled AND boundary THEN 2 WHEN shuffled AND timed THEN 0 ELSE 1 END,
    CASE WHEN shuffled AND timed AND counted THEN rank WHEN shuffled AND timed AND NOT rose THEN -object END,
    line
"""


class Sorter:
    """Its methods raise `sqlite3.Error` if the temporary folder has no room."""

    def __init__(self, now_us: int) -> None:
        self._now_us, self._met_future = now_us, False
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(_SCHEMA)
        self._latest_us = _BEFORE_ALL
        self._out_of_order = False
        self._source_digest: Callable[[], str] = str
        self._objects = 0
        self._object_ranks: dict[tuple[str | None, int], int] = {}

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def source(self, source_digest: Callable[[], str]) -> Iterator[None]:
        """Equal events are counted within one source, so that the same file always gives the same ids."""
        self._source_digest = source_digest
        self._db.execute("DELETE FROM equal")
        self._db.execute("BEGIN")
        yield
        self._db.execute("COMMIT")

    def start_object(self) -> None:
        """The events that follow come from one line or item."""
        self._objects += 1
        self._object_ranks.clear()

    def add(self, event: Event) -> None:
        """The event must have passed `prepare`."""
        owner = GROUP + event.memory_group if event.memory_group else event.user_id or ""
        scope, boundary = digest(event.tenant_id or "", owner), event.type in BOUNDARIES
        follows = boundary or event.type in AMENDMENTS
        session = scope + (event.session_id or "") if follows or event.type == "turn" else None
        timed = event.timestamp is not None
        at = to_us(event.timestamp) if event.timestamp else self._latest_us
        doubt = self._note_time(event, scope, at)
        at = min(at, self._now_us)
        self._out_of_order |= at < self._latest_us
        self._latest_us = max(at, self._latest_us)
        counting = _COUNTING_ID.fullmatch(event.turn_id or "") if timed and not follows else None
        rank = self._object_ranks.setdefault((session, at), int(counting[1])) if counting else None
        if not (event.turn_id or follows):
            event.turn_id = self._name(event, digest(session or scope, event.namespace or "", event.author))
        elif event.memory_form == "alone":  # Within a file, a second one is said again and not sent again.
            event.turn_id = numbered(event.turn_id or "", self._count_equal(f"{session}{event.turn_id}"))
            event.memory_form = ""
        if session:
            floating = follows and not timed
            facts = (
                session,
                None if floating or event.type in AMENDMENTS else at,
                rank,
                follows or rank is not None,
                _BEFORE_ALL,
            )
            self._db.execute(_NOTE_SESSION, facts)
            if floating:
                [(at,)] = self._db.execute("SELECT latest FROM sessions WHERE key = ?", (session,))
        row = scope, session, at, timed, boundary, rank, self._objects, msgspec.json.encode(event), doubt
        self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", row)

    def _note_time(self, event: Event, scope: str, at: int) -> str | None:
        """Marks what is out of history, and bounds the doubtful times above it. Returns a turn's own doubt."""
        if event.timestamp is None:
            event.memory_history = event.type == "turn"
            return "none" if event.memory_history else None
        if at > self._now_us:
            self._met_future = True
            return "ahead" if event.type == "turn" else None
        is_old = at < self._now_us - MAX_CLOCK_LEAD_US
        if event.is_wide and is_old and event.type != "merge":
            event.memory_history = True
            self._db.executemany(_BOUND, [(at - 1, scope, "none"), (at - 1, scope, "ahead")])
        elif self._met_future and not is_old:
            self._db.execute(_BOUND, (at - 1, scope, "ahead"))
        return None

    def _name(self, event: Event, within: str) -> str:
        """An id for an event that has none. An untimed command's includes its file, so a later repeat counts."""
        content = fingerprint(event)
        if event.type != "turn" and event.timestamp is None:
            content = digest(content, self._source_digest())
        return numbered(content, self._count_equal(within + content))

    def _count_equal(self, key: str) -> int:
        if self._db.execute("INSERT OR IGNORE INTO equal VALUES (?, 1)", (key,)).rowcount:
            return 1
        self._db.execute("UPDATE equal SET count = count + 1 WHERE key = ?", (key,))
        return int(self._db.execute("SELECT count FROM equal WHERE key = ?", (key,)).fetchone()[0])

    def __len__(self) -> int:
        [(last,)] = self._db.execute("SELECT max(rowid) FROM events")
        return int(last or 0)

    def in_order(self) -> Iterator[tuple[Event, bool]]:
        """Each event, and whether it is the last of its session."""
        left: dict[str, int] = {}
        for session, size, value, said_by in self._db.execute(_IN_ORDER, (self._out_of_order,)):
            if session and (remaining := left.pop(session, size) - 1):
                left[session] = remaining
            event = _decode(value)
            if said_by is not None:
                event.timestamp = to_datetime(said_by)
            yield event, bool(session) and session not in left
