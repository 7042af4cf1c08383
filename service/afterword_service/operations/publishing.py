"""Publishing files to the input topic: read them all, sort, then send."""

import contextlib
import hashlib
import io
import os
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from rich.progress import Progress

from afterword.errors import AfterwordError, Misconfigured, Rejected
from afterword.times import wall_clock
from afterword_service.app.progress import progress_bar
from afterword_service.operations.file_problems import NOT_A_MESSAGE, FileProblems
from afterword_streams.files.ordering import Sorter
from afterword_streams.files.reader import UNNAMED_SESSION, Place, ReadOptions, read_events
from afterword_streams.intake.formats.dates import DateOrder, Dates
from afterword_streams.intake.formats.event import (
    BOUNDARIES,
    Event,
    as_heard,
    event_rejection,
    fingerprint,
    prepare,
)
from afterword_streams.intake.formats.mapping import Field
from afterword_streams.intake.formats.unread import shown
from afterword_streams.intake.publisher import Publisher
from afterword_streams.log.protocol import encode

STANDARD_INPUT = Path("-")
MAX_REPORTED_LINES = 100
STEP = 1000
"""Events between two updates of the progress bar, and dead letters between two writes."""

_MISSING: dict[str, Field] = {
    "missing_tenant": "tenant_id",
    "missing_user": "user_id",
    "missing_session": "session_id",
}
_FLAGS = {
    "missing_tenant": "--tenant",
    "missing_user": "--user",
    "unknown_role": "--role NAME=user or --role NAME=assistant for each of the file's own names",
    "ambiguous_date": "--date-order dmy or --date-order mdy",
}


@dataclass
class Files:
    paths: Sequence[Path]
    report: Callable[[str], None]
    """Given one line for each problem, and for each guess."""
    tenant: str | None = None
    user: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    fields: dict[Field, str] = field(default_factory=dict)
    seal: bool = True
    """Whether the end of a session's events closes it."""
    problems: int = 0
    _last_problem: str = ""
    roles: dict[str, str] = field(default_factory=dict)
    namespace: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    backfill: bool = False

    def check(self) -> None:
        """Raises `Misconfigured` for a bad path or encoding. No file is opened: closing a pipe would end its writer."""
        for path in self.paths:
            if path != STANDARD_INPUT and (path.is_dir() or not os.access(path, os.R_OK)):
                denied = "permission denied" if path.exists() else "no such file"
                raise Misconfigured(f"cannot read {path}: {'it is a folder' if path.is_dir() else denied}")
        try:
            io.TextIOWrapper(io.BytesIO(b"ab\xff"), self.encoding or "utf-8", errors="replace").read()
        except (LookupError, UnicodeError):
            raise Misconfigured("--encoding must be a name such as utf-8, utf-16-le or cp1250") from None

    def problem(self, message: str) -> None:
        """Report a problem, unless it repeats the last one, as the bad turns of one line often do."""
        if message == self._last_problem:
            return
        self.problems, self._last_problem = self.problems + 1, message
        if self.problems <= MAX_REPORTED_LINES:
            self.report(message)
        elif self.problems == MAX_REPORTED_LINES + 1:
            self.report("more lines are bad; they are in the dead letters")


async def publish_files(publisher: Publisher, files: Files) -> None:
    try:
        with progress_bar() as progress, contextlib.closing(Sorter(wall_clock())) as sorter:
            for path in files.paths:
                await _Source(path, files, publisher, sorter).load(progress)
            task = progress.add_task("Publishing", total=len(sorter))
            for done, (event, ends_session) in enumerate(sorter.in_order()):
                await publisher.publish_prepared(event)
                if ends_session:
                    await publisher.end_session(event.scope, event.session_id, seal=files.seal)
                if done % STEP == 0:
                    progress.update(task, completed=done)
            progress.remove_task(task)
    except sqlite3.OperationalError as error:
        raise AfterwordError(
            f"cannot sort or store the input: {error}; TMPDIR names the folder for sorting"
        ) from None
    await publisher.flush()


class _Source:
    """One file, on its way into the sorter."""

    def __init__(self, path: Path, files: Files, publisher: Publisher, sorter: Sorter) -> None:
        self._path, self._files, self._publisher, self._sorter = path, files, publisher, sorter
        self._name = "standard input" if path == STANDARD_INPUT else str(path)
        self._options = ReadOptions(
            files.encoding, Dates(files.date_order), files.fields, self._guessed, files.roles
        )
        if files.user and "user_id" not in files.fields:
            self._options.accounts = set()
        self._guesses: set[str] = set()
        self._untimed_session: str | None = None
        self._problems = FileProblems(self._name, files.problem)
        self._untimed_turns = 0
        self._unread: Counter[str] = Counter()
        self._place: Place | None = None

    async def load(self, progress: Progress) -> None:
        try:
            with seekable(self._path) as file, self._sorter.source(cache(lambda: _digest(file))):
                task = progress.add_task("Reading", total=file.seek(0, os.SEEK_END))
                for count, (place, event) in enumerate(self._events(file), 1):
                    self._take(place, event)
                    if count % STEP == 0:
                        progress.update(task, completed=file.tell())
                        await self._publisher.flush()
                progress.remove_task(task)
        except OSError as error:
            raise AfterwordError(f"cannot read {self._name}: {error.strerror}") from None
        if len(self._options.accounts or ()) > 1:
            raise Misconfigured(
                f"{self._name} holds the chats of several accounts, whom --user would make one; leave it out"
            )
        self._problems.finish()
        if self._untimed_turns:
            self._warn_of_untimed_turns()
        for name in sorted(map(shown, self._options.speakers.unread)):
            self._files.report(
                f"{self._name}: `{name}` is not read, and differs within a session; if it names the speaker, give"
                f" --field name={name}"
            )
        for name, count in self._unread.items():
            self._files.report(
                f"{self._name}: `{name}` is not read, so {count:,} of its turns go to the default namespace; to keep"
                f" them apart, give --field memory_namespace={name}"
            )

    def _warn_of_untimed_turns(self) -> None:
        named = self._files.fields.get("timestamp")
        advice = f"check --field timestamp={named}" if named else "if it has one, give --field timestamp=NAME"
        self._files.report(
            f"{self._name}: no time was recognised for {self._untimed_turns:,} of its turns, so they are dated"
            f" now and only dispute dated facts; {advice}"
        )

    def _events(self, file: BinaryIO) -> Iterator[tuple[Place, Event | Rejected]]:
        """At the first ambiguous date or speaker, look whether the rest of the file settles it, and then go on."""
        options, dates, done = self._options, self._options.dates, 0
        for found in read_events(file, options):
            if dates.met_ambiguous or options.speakers.met:
                break
            done += 1
            yield found
        else:
            return
        deque(read_events(file, self._options), maxlen=0)
        if dates.met_ambiguous:
            options.dates = Dates(dates.shown.pop() if len(dates.shown) == 1 else None)
            if options.speakers.met:
                deque(read_events(file, options), maxlen=0)
        yield from islice(read_events(file, self._options), done, None)

    def _take(self, place: Place, event: Event | Rejected) -> None:
        if place != self._place:
            self._place = place
            self._sorter.start_object()
        if isinstance(event, Rejected):
            self._reject(place, event, None)
            return
        try:
            if event.type == "turn" and not (event.role or event.tenant_id):
                raise Rejected(NOT_A_MESSAGE, "`role` is missing or empty")
            self._fill_in(event)
            prepare(event)
            encode(event)
        except Exception as error:
            self._reject(place, event_rejection(event, error), event)
        else:
            if event.type != "turn" or event.content or not event.memory:
                self._problems.usable(place)
            self._untimed_turns += event.type == "turn" and bool(event.content) and not event.timestamp
            if event.memory_unread and event.content:
                self._unread[event.memory_unread] += 1
            self._sorter.add(event)

    def _fill_in(self, event: Event) -> None:
        """A field that `--field` names is never filled in: a mistyped path would make one user of many."""
        named = self._files.fields
        is_bare = event.session_id == UNNAMED_SESSION or not (event.session_id or event.user_id)
        if is_bare and "session_id" not in named and (event.type == "turn" or event.type in BOUNDARIES):
            event.session_id = self._session_for(event)
        if "tenant_id" not in named:
            event.tenant_id = event.tenant_id or self._files.tenant
        if "user_id" not in named:
            event.user_id = event.user_id or self._files.user
        if "memory_namespace" not in named and event.memory_namespace is None and event.type != "merge":
            event.memory_namespace = self._files.namespace
        if event.memory_namespace and not event.is_wide:
            event.memory_unread = None
        event.memory_backfill |= self._files.backfill and event.type == "turn"
        if self._files.tags and event.type != "erase":
            event.memory_tags = self._files.tags | (event.memory_tags or {})

    def _session_for(self, event: Event) -> str:
        """A file that names no sessions is one session. If it has no times either, its first turn gives the id."""
        if event.timestamp is None and self._untimed_session is None and (heard := as_heard(event)).content:
            self._untimed_session = f"{UNNAMED_SESSION}-{fingerprint(heard)}"
        return self._untimed_session or UNNAMED_SESSION

    def _reject(self, place: Place, error: Rejected, event: Event | None) -> None:
        self._publisher.reject(error, f"{self._name}:{place.member}".removesuffix(":"), place.line, event)
        advice = f"; give {_FLAGS[error.reason]}" if error.reason in _FLAGS else ""
        if (missing := _MISSING.get(error.reason)) and missing in self._files.fields:
            advice = f"; check --field {missing}={self._files.fields[missing]}"
        self._problems.bad(place, error.reason, f"{error}{advice}")

    def _guessed(self, encoding: str) -> None:
        if encoding not in self._guesses:
            self._guesses.add(encoding)
            self._files.report(
                f"{self._name} is not UTF-8 and was read as {encoding}; --encoding names another"
            )


def _digest(file: BinaryIO) -> str:
    """A hash of the whole file. It may be asked for in the middle of reading, so the file keeps its position."""
    position = file.tell()
    file.seek(0)
    whole = hashlib.file_digest(cast(io.BufferedReader, file), "blake2b")
    file.seek(position)
    return whole.hexdigest()


@contextlib.contextmanager
def seekable(path: Path) -> Iterator[BinaryIO]:
    """A pipe is copied to a file that has no name, since a zip is read from its end."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        if file.seekable() and file.tell() == 0:
            yield file
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                yield copy
