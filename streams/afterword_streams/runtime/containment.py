"""Keeping an error in the work on one record to that record.

Such work runs under `contained`, which turns a bug into a `Rejected`, and the stage makes a dead letter of that.
A bug that fails every record would drain the topic that way. So before it writes such letters, a stage runs a
harmless record of its own through the same code, under `self_test`, and stops if that fails too. Counting failures
could not tell the two cases apart, and would let one user's records stop everyone's.
"""

import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from afterword.errors import AfterwordError, Misconfigured, Rejected
from afterword.records import Scope

INTERNAL_ERROR = "internal_error"
PLUGIN_FAILED = "plugin_failed"
SELF_TEST_SCOPE = Scope("afterword", "self-test")
"""Owns the records of a self-test. Nothing of them is written."""

_NOT_THE_RECORD = (AfterwordError, OSError, MemoryError, sqlite3.OperationalError)
"""Afterword's own errors say what to do next, and the others come from the machine."""


def rejection(error: Exception) -> Rejected:
    """Why to set a record aside. An error that is not the record's fault is raised again."""
    if isinstance(error, Rejected):
        return error
    if isinstance(error, _NOT_THE_RECORD):
        raise error
    return Rejected(INTERNAL_ERROR, describe(error))


@contextmanager
def contained() -> Iterator[None]:
    """Raises `Rejected` in place of a bug. A loop over turns calls `rejection`, which costs nothing until then."""
    try:
        yield
    except Exception as error:
        raise rejection(error) from None


@contextmanager
def self_test(stage: str) -> Iterator[None]:
    try:
        with contained():
            yield
    except Rejected as error:
        raise Misconfigured(
            f"the {stage} stage stopped, because it fails on every record, even a harmless one: {error}"
        ) from None


def describe(error: BaseException) -> str:
    """An error's type and place. Its message is left out, since it may quote a user."""
    places = [
        f" in {frame.f_globals.get('__name__')}.{frame.f_code.co_name}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return type(error).__name__ + "".join(places[-1:])
