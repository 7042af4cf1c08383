"""SQLite's errors, sorted by what to do next."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterword.errors import Misconfigured, Unavailable

_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL)
_FORBIDDEN = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_NO_ROOM_FOR_INDEX = "SQLITE_IOERR_SHMSIZE"
"""On a full disk SQLite fails with this while it opens the file, as it makes the journal's index."""


def damaged(log_file: Path | str, state: str = "damaged") -> Misconfigured:
    return Misconfigured(
        f"{log_file} is {state}, and cannot be rebuilt; restore the data folder from a backup,"
        " or move the folder away to start empty"
    )


def is_damage(error: Exception) -> bool:
    """Afterword's queries are fixed, so an error that the system did not cause lies in the file's content."""
    system = (*_PASSING, *_FORBIDDEN, sqlite3.SQLITE_FULL)
    return not isinstance(error, sqlite3.ProgrammingError) and _code(error) not in system


@contextmanager
def sorted_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    # Python raises the second when SQLite's message quotes bytes of a damaged schema.
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if is_damage(error):
            raise damaged(path) from None
        if (
            _code(error) == sqlite3.SQLITE_FULL
            or getattr(error, "sqlite_errorname", "") == _NO_ROOM_FOR_INDEX
        ):
            raise Unavailable(f"not enough disk space to write to {path}, so free some") from None
        if _code(error) in _FORBIDDEN:
            raise Misconfigured(f"cannot open {path}: {error}") from None
        if _code(error) in _PASSING:
            raise Unavailable(f"cannot use {path}: {error}") from None
        raise


def _code(error: Exception) -> int:
    """The low byte of an extended result code is its primary code."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
