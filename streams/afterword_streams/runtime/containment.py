"""Keeping an error in the work on one record to that record.

Such work runs under `contained`, which turns a bug into a `Rejected`, and the record gets a dead letter.
A bug that fails every record would drain the topic that way. So before it writes such letters, a stage runs a
harmless record of its own through the same code, under `self_test`, and stops if that fails too. Counting failures
could not tell the two cases apart, and would let one user's records stop everyone's.
"""

import sqlite3
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from afterword.errors import AfterwordError, Misconfigured, Rejected
from afterword.records import Scope
from afterword.text import digest
from afterword_core.records import DeadLetter
from afterword_streams.log.protocol import (
    Log,
    Outgoing,
    encode,
)
from afterword_streams.log.topics import StageName, Topics

INTERNAL_ERROR = "internal_error"
PLUGIN_FAILED = "plugin_failed"
SELF_TEST_SCOPE = Scope("afterword", "self-test")
"""Owns the records of a self-test. Nothing of them is written."""

_NOT_THE_RECORD = (AfterwordError, OSError, MemoryError, sqlite3.OperationalError)
"""Afterword's own errors say what to do next, and the others come from the machine."""


logger = structlog.get_logger()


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


class Position(NamedTuple):
    topic: str
    partition: int
    offset: int


def dead_letter(
    stage: StageName, error: Rejected, position: Position, sent_us: int, scope: Scope | None = None
) -> DeadLetter:
    """A record that fails again for the same reason gets the same id, and is listed once."""
    id = digest(*map(str, position), error.reason)
    return DeadLetter(id, stage, error.reason, str(error), *position, sent_us, scope)


async def send_dead_letters(log: Log, topics: Topics, letters: Sequence[DeadLetter]) -> None:
    await log.append(topics.dead_letters, [_outgoing(each) for each in letters])
    for each in letters:
        where = {"topic": each.topic, "partition": each.partition, "offset": each.offset}
        if each.reason == INTERNAL_ERROR:
            logger.error(
                "dead letter", id=each.id, stage=each.stage, reason=each.reason, cause=each.detail, **where
            )
        else:
            logger.info("dead letter", id=each.id, stage=each.stage, reason=each.reason, **where)


def _outgoing(letter: DeadLetter) -> Outgoing:
    """What made a record unwritable may be in its letter too. Then only the reason and position are kept."""
    try:
        value = encode(letter)
    except Rejected:
        detail = letter.detail[:1000].encode(errors="replace").decode()
        return Outgoing(0, b"", encode(replace(letter, detail=detail, sent_us=0, scope=None, window=None)))
    return Outgoing(0, letter.scope.key if letter.scope else b"", value)
