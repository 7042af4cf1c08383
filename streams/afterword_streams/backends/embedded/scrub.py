"""Taking text that does not stand out of the embedded log's files.

Records keep their offsets, ids and times and lose only their text. A stage that has yet to
read one then skips it as erased, so every turn stays accounted for.
"""

import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from afterword.changes import Change
from afterword.errors import Rejected, Unavailable
from afterword.records import Scope
from afterword_core.records import Command, DeadLetter
from afterword_sinks.qdrant.embedded.disk import MIB, require_room
from afterword_streams.backends.embedded.errors import sorted_errors
from afterword_streams.backends.embedded.log import Row
from afterword_streams.consolidate.changes import stands
from afterword_streams.intake.amending import standing_event
from afterword_streams.intake.formats.event import Event
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.commands import decode_command
from afterword_streams.log.items import (
    decode_change,
    decode_entry,
    decode_extraction,
    decode_item,
    decode_window,
)
from afterword_streams.log.protocol import Codec

_PATIENCE_SECONDS = 60
_ROWS_AT_ONCE = 100
"""Few, so that neither the file's lock nor the interpreter is held for long."""

_TOPICS: dict[str, Callable[[Row], Any]] = {
    "turns": lambda row: msgspec.json.decode(row.value or b"", type=Event),
    "log": decode_item.read,
    "windows": decode_window.read,
    "extractions": decode_extraction.read,
    "commands": decode_command.read,
    "dead-letters": Codec(msgspec.json.Decoder(DeadLetter)).read,
    "memories": decode_entry.read,
    "changes": decode_change.read,
}


class _Owned(msgspec.Struct):
    """Whose record it is. Events and changes name their scope in fields of their own."""

    scope: Scope | None = None
    tenant_id: str | None = None
    user_id: str | None = None
    memory_namespace: str | None = None
    memory_group: str | None = None
    group: str | None = None


_owned = msgspec.json.Decoder(_Owned).decode


def scrub_log(path: Path, prefix: str, ledger: Ledger) -> None:
    """Blocks. On return neither the file nor its journal holds text that does not stand."""
    name, concerns = re.compile(re.escape(prefix) + r"\.(?:g\d+\.)?([a-z-]+)"), cache(ledger.concerns)
    require_room(path.parent, 2 * path.stat().st_size + MIB, "rewrite the log")
    with sorted_errors(path), closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as db:
        db.execute("PRAGMA secure_delete = ON")
        for place, topic in db.execute("SELECT id, topic FROM partitions").fetchall():
            kind = match[1] if (match := name.fullmatch(topic)) else ""
            if kind in ("memories", "turn-hashes"):
                _compact(db, place)
            if kind in _TOPICS:
                _blank_partition(db, place, ledger, concerns, _TOPICS[kind])
        # Even with `secure_delete`, rebalancing pages can leave copies of a row in unused space.
        db.execute("VACUUM")
        _empty_journal(db, path)


def _compact(db: sqlite3.Connection, place: int) -> None:
    newest = "SELECT max(offset) FROM records WHERE place = ?1 GROUP BY key"
    with db:
        db.execute(f"DELETE FROM records WHERE place = ?1 AND offset NOT IN ({newest})", (place,))


def _blank_partition(
    db: sqlite3.Connection,
    place: int,
    ledger: Ledger,
    concerns: Callable[[Scope], bool],
    decode: Callable[[Row], Any],
) -> None:
    query = "SELECT offset, timestamp, key, value FROM records WHERE place = ? AND offset > ? ORDER BY offset LIMIT ?"
    last = -1
    while rows := [Row(*each) for each in db.execute(query, (place, last, _ROWS_AT_ONCE))]:
        last = rows[-1].offset
        with db:
            for row in rows:
                if not ((scope := _scope_of(row)) and concerns(scope)):
                    continue
                try:
                    record = decode(row)
                    kept = _standing(record, row, ledger)
                except (ValueError, Rejected):  # Damaged, so its text cannot be told from the rest.
                    record = kept = None
                if kept is None:
                    db.execute("DELETE FROM records WHERE place = ? AND offset = ?", (place, row.offset))
                elif kept != record:
                    change = "UPDATE records SET value = ? WHERE place = ? AND offset = ?"
                    db.execute(change, (msgspec.json.encode(kept), place, row.offset))


def _scope_of(row: Row) -> Scope | None:
    try:
        owned = _owned(row.value or b"")
        if owned.scope:
            return owned.scope
        event = Event(owned.tenant_id, owned.user_id, memory_group=owned.memory_group or owned.group)
        return replace(event, memory_namespace=owned.memory_namespace).scope
    except (ValueError, Rejected):
        return None


def _standing(record: object, row: Row, ledger: Ledger) -> object:
    """A command stays without its text, since the audit log may have yet to copy it."""
    if isinstance(record, Event):
        return standing_event(record, row.timestamp * 1000, row.offset, ledger)
    if isinstance(record, Change):
        return record if stands(record, ledger) else None
    kept = ledger.standing(record)
    return (
        replace(record, content="", name=None, tags=(), attribute="", value="")
        if isinstance(record, Command) and not kept
        else kept
    )


def _empty_journal(db: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise Unavailable(f"cannot rewrite {path}: another program keeps its journal in use")
        time.sleep(0.05)
