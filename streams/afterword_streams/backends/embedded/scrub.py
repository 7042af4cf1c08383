"""Taking erased text out of the embedded log's files.

Records keep their offsets, ids and times and lose only their text. A stage that has yet to
read one then skips it as erased, so every turn stays accounted for.
"""

import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from afterword.errors import Rejected, Unavailable
from afterword.records import Scope, Turn, Window
from afterword_core import released
from afterword_core.entries import Entry
from afterword_core.erasure import reached
from afterword_core.records import Boundary, Command, DeadLetter, Extraction, Said
from afterword_core.rules.changes import erased
from afterword_sinks.qdrant.embedded.disk import MIB, require_room
from afterword_streams.backends.embedded.errors import sorted_errors
from afterword_streams.backends.embedded.scrub_amended import without_amended
from afterword_streams.backends.embedded.scrub_former import has_erased_former, without_former
from afterword_streams.backends.embedded.scrub_strays import StrayEdits
from afterword_streams.consolidate.writer import unless_erased
from afterword_streams.intake.blanking import BLANK
from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.items import to_item
from afterword_streams.log.commands import AnyCommand, Decided, Moved, UpkeepStep
from afterword_streams.log.followers import Erasures

_PATIENCE_SECONDS = 60
_ROWS_AT_ONCE = 2000

Blanker = Callable[[Any, int, int], object]
"""Takes a record, its append time and the time up to which its scope is erased.

Returns the record without its erased text, or None to delete it.
"""


class _Owned(msgspec.Struct):
    """Whose record it is. Events name their scope in fields of their own."""

    scope: Scope | None = None
    tenant_id: str | None = None
    user_id: str | None = None
    memory_namespace: str | None = None


_owned = msgspec.json.Decoder(_Owned).decode


def scrub_log(path: Path, prefix: str, erasures: Erasures) -> None:
    """Blocks. On return neither the file nor its journal holds text that `erasures` covers."""
    name = re.compile(re.escape(prefix) + r"\.(?:g\d+\.)?([a-z-]+)")
    require_room(path.parent, 2 * path.stat().st_size + MIB, "rewrite the log")
    with sorted_errors(path), closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as db:
        db.execute("PRAGMA secure_delete = ON")
        partitions = db.execute("SELECT id, topic FROM partitions").fetchall()
        kinds = {place: match[1] for place, topic in partitions if (match := name.fullmatch(topic))}
        strays = _strays(db, [place for place in kinds if kinds[place] in ("log", "windows")], erasures)
        for place, kind in kinds.items():
            if kind == "memories":
                _compact(db, place)
            if kind in _TOPICS:
                _blank_partition(db, place, erasures, strays, *_TOPICS[kind])
        # Even with `secure_delete`, rebalancing pages can leave copies of a row in unused space.
        db.execute("VACUUM")
        _empty_journal(db, path)


def _strays(db: sqlite3.Connection, places: list[int], erasures: Erasures) -> StrayEdits:
    strays, decode = StrayEdits(erasures), msgspec.json.Decoder(Said | Window).decode
    query = "SELECT value FROM records WHERE place = ? AND instr(value, ?)"
    for place in places if erasures.amendments.count else ():
        for (value,) in db.execute(query, (place, b'"namespace":')):
            with suppress(ValueError):  # A tick, a boundary or a damaged record.
                strays.note(decode(value))
    return strays


def _compact(db: sqlite3.Connection, place: int) -> None:
    newest = "SELECT max(offset) FROM records WHERE place = ?1 GROUP BY key"
    with db:
        db.execute(f"DELETE FROM records WHERE place = ?1 AND offset NOT IN ({newest})", (place,))


def _blank_partition(
    db: sqlite3.Connection, place: int, erasures: Erasures, strays: StrayEdits, kind: Any, blank: Blanker
) -> None:
    query = (
        "SELECT offset, timestamp, value FROM records WHERE place = ? AND offset > ? ORDER BY offset LIMIT ?"
    )
    decode, offset = msgspec.json.Decoder(kind).decode, -1
    while rows := db.execute(query, (place, offset, _ROWS_AT_ONCE)).fetchall():
        with db:
            for offset, appended_ms, value in rows:
                until_us, amended, former = _removed(value, erasures)
                if until_us == Erasures.NEVER and not (amended or former):
                    continue
                where = place, offset
                try:
                    record = released.decode(decode, value)
                    kept = blank(record, appended_ms * 1000, until_us)
                    if former:
                        kept = without_former(kept, erasures)
                    if amended:
                        kept = strays.blanked(kept, appended_ms * 1000, offset)
                        kept = without_amended(kept, appended_ms * 1000, offset, erasures.amendments)
                except (ValueError, Rejected):  # Damaged, so its text cannot be told from the rest.
                    record = kept = None
                if kept is None:
                    db.execute("DELETE FROM records WHERE place = ? AND offset = ?", where)
                elif kept != record:
                    change = "UPDATE records SET value = ? WHERE place = ? AND offset = ?"
                    db.execute(change, (msgspec.json.encode(kept), *where))


def _removed(value: bytes, erasures: Erasures) -> tuple[int, bool, bool]:
    """Up to when the record's scope is erased, whether it has amended turns, and whether it has an erased former id."""
    try:
        owned = _owned(value)
        event = Event(owned.tenant_id, owned.user_id, memory_namespace=owned.memory_namespace)
        scope = owned.scope or event.scope
        return erasures.until(scope), erasures.amendments.concern(scope), has_erased_former(scope, erasures)
    except (ValueError, Rejected):
        return Erasures.NEVER, False, False


def _empty_journal(db: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise Unavailable(f"cannot rewrite {path}: another program keeps its journal in use")
        time.sleep(0.05)


def _event(event: Event, appended_us: int, until_us: int) -> Event:
    said = to_item(replace(event, type="turn"), appended_us, 0)
    assert isinstance(said, Said)
    if _turn(said.turn, until_us) is said.turn:
        return event
    return replace(event, content=event.content and BLANK, name=None, memory_tags=None)


def _turn(turn: Turn, until_us: int) -> Turn:
    return (
        replace(turn, content="", name=None, tags=None)
        if reached(turn.said_us, turn.sent_us, until_us)
        else turn
    )


def _item(item: Said | Boundary, _: int, until_us: int) -> Said | Boundary:
    return replace(item, turn=_turn(item.turn, until_us)) if isinstance(item, Said) else item


def _window(window: Window, _: int, until_us: int) -> Window:
    return replace(window, turns=[_turn(turn, until_us) for turn in window.turns])


def _extraction(found: Extraction, _: int, until_us: int) -> Extraction:
    kept = [
        each for each in found.claims if not reached(each.evidence.said_us, each.evidence.sent_us, until_us)
    ]
    return replace(found, claims=kept)


def _command(command: AnyCommand, _: int, until_us: int) -> AnyCommand | None:
    if isinstance(command, Decided) and erased(command.mention, until_us):
        return None
    if isinstance(command, Moved):
        return replace(command, mentions=[each for each in command.mentions if not erased(each, until_us)])
    if isinstance(command, UpkeepStep) and any(erased(each, until_us) for each in command.mentions):
        return replace(command, mentions=[], read={}, operations={})
    if isinstance(command, Command) and reached(command.said_us, command.sent_us, until_us):
        return replace(command, content="", name=None, tags=())
    return command


def _letter(letter: DeadLetter, appended_us: int, until_us: int) -> DeadLetter:
    return replace(letter, window=letter.window and _window(letter.window, appended_us, until_us))


def _entry(entry: Entry, _: int, until_us: int) -> Entry:
    return unless_erased(entry, until_us)


_TOPICS: dict[str, tuple[Any, Blanker]] = {
    "turns": (Event, _event),
    "log": (Said | Boundary, _item),
    "windows": (Window, _window),
    "extractions": (Extraction, _extraction),
    "commands": (AnyCommand, _command),
    "dead-letters": (DeadLetter, _letter),
    "memories": (Entry, _entry),
}
