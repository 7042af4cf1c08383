"""Labelled events: reading the files, and checking that the labels fit the events."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, NamedTuple, TypeVar, cast

import msgspec

from afterword.errors import Misconfigured, Rejected
from afterword.records import Scope
from afterword.text import normalise
from afterword_streams.files.reader import read_events
from afterword_streams.intake.formats.event import Event, check

MAX_LINE_BYTES = 2**20


class Label(msgspec.Struct, frozen=True):
    user_id: str
    session_id: str
    session_type: Literal["preference", "goal", "fact", "activity", "no_memory"]
    tenant_id: str | None = None
    operation: Literal["add", "update", "delete"] | None = None
    memory_turns: tuple[str, ...] = ()
    details: dict[str, Any] = {}

    @property
    def memorable(self) -> bool:
        return self.session_type in ("preference", "goal", "fact")

    @property
    def item(self) -> str:
        """What a preference or a fact is about, normalised."""
        return self._named("item")

    @property
    def old_item(self) -> str:
        """What an update or a delete ends, normalised."""
        return (self._named("old_item") or self.item) if self.operation in ("update", "delete") else ""

    def _named(self, key: str) -> str:
        name = self.details.get(key) if self.session_type in ("preference", "fact") else None
        return normalise(name) if isinstance(name, str) else ""


class Question(msgspec.Struct, frozen=True):
    user_id: str
    question: Annotated[str, msgspec.Meta(pattern=r"\S")]
    turn_ids: tuple[str, ...] = ()
    answer: str | int | float = ""
    category: str | int = ""
    tenant_id: str | None = None


Line = TypeVar("Line")
T = TypeVar("T")


@dataclass
class Session:
    scope: Scope
    id: str
    number: int
    """Its place among the sessions, by first event."""
    turn_ids: set[str] = field(default_factory=set)
    user_turn_ids: set[str] = field(default_factory=set)
    end: datetime | None = None


class Asked(NamedTuple):
    scope: Scope
    question: str
    turn_ids: frozenset[str]
    user_turn_ids: frozenset[str]
    """Those of `turn_ids` that can be cited at all."""
    answer: str = ""
    category: str = ""


@dataclass
class Dataset:
    events: list[Event]
    sessions: list[Session]
    labels: list[tuple[Session, Label]]
    """In the order of their sessions."""
    questions: list[Asked]


def load(events: Sequence[Path], labels: Path | None, questions: Path | None, first: int | None) -> Dataset:
    """Keeps the `first` sessions, with the labels and questions that rest on them alone.

    Raises `Misconfigured` at the first bad line: a score over part of a file would mislead.
    """
    kept, index = read_index(events, first)
    labelled = read_lines(labels, Label, index.labelled) if labels else []
    asked = read_lines(questions, Question, index.asked) if questions else []
    dataset = Dataset(
        kept,
        index.kept,
        sorted((each for each in labelled if each), key=lambda each: each[0].number),
        [each for each in asked if each],
    )
    if not (dataset.labels or dataset.questions):
        raise Misconfigured("no label or question is about the sessions to be run")
    return dataset


def read_index(paths: Sequence[Path], first: int | None) -> tuple[list[Event], "Index"]:
    index = Index(first)
    return [event for path in paths for event in _events(path) if index.add(event)], index


class Index:
    """Every session of the event files, kept or not."""

    def __init__(self, first: int | None) -> None:
        self.users: dict[Scope, dict[str, Session]] = {}
        self._scopes: dict[str, set[Scope]] = {}
        self._first, self._count = first, 0
        self._labelled: set[int] = set()

    def add(self, event: Event) -> bool:
        """Whether the event is to be run."""
        if not event.session_id:
            return self._first is None or self._count <= self._first
        self._scopes.setdefault(event.scope.user_id, set()).add(event.scope)
        sessions = self.users.setdefault(event.scope, {})
        if event.session_id not in sessions:
            sessions[event.session_id] = Session(event.scope, event.session_id, self._count)
            self._count += 1
        session = sessions[event.session_id]
        if event.type == "turn" and event.turn_id:
            session.turn_ids.add(event.turn_id)
            if event.role == "user":
                session.user_turn_ids.add(event.turn_id)
        if time := event.timestamp:
            time = time.replace(tzinfo=time.tzinfo or UTC)
            session.end = max(time, session.end or time)
        return self.keeps(session)

    @property
    def kept(self) -> list[Session]:
        return [session for user in self.users.values() for session in user.values() if self.keeps(session)]

    def keeps(self, session: Session) -> bool:
        return self._first is None or session.number < self._first

    def labelled(self, label: Label) -> tuple[Session, Label] | None:
        session = self.users[self.scope(label.user_id, label.tenant_id)].get(label.session_id)
        if session is None:
            raise ValueError(f"the events hold no session {label.session_id!r} of this user")
        if session.number in self._labelled:
            raise ValueError(f"session {label.session_id!r} already has a label")
        if label.memorable and not label.memory_turns:
            raise ValueError(f"a {label.session_type} session needs `memory_turns`")
        if unknown := set(label.memory_turns) - session.turn_ids:
            raise ValueError(f"session {label.session_id!r} has no turn {min(unknown)!r}")
        if label.session_type in ("preference", "fact") and label.operation in ("update", "delete"):
            _check_ending(label, session)
        self._labelled.add(session.number)
        return (session, label) if self.keeps(session) else None

    def asked(self, question: Question) -> Asked | None:
        scope, turn_ids = self.scope(question.user_id, question.tenant_id), frozenset(question.turn_ids)
        answer = str(question.answer).strip()
        if not (turn_ids or answer):
            raise ValueError("a question needs `turn_ids`, an `answer` or both")
        holders = [each for each in self.users[scope].values() if each.turn_ids & turn_ids]
        for turn_id in sorted(turn_ids):
            if (count := sum(turn_id in each.turn_ids for each in holders)) != 1:
                raise ValueError(f"turn {turn_id!r} must be in one session of this user, and is in {count}")
        said = frozenset(turn_id for each in holders for turn_id in each.user_turn_ids & turn_ids)
        if not all(map(self.keeps, holders or self.users[scope].values())):
            return None
        return Asked(scope, question.question, turn_ids, said, answer, str(question.category))

    def scope(self, user_id: str, tenant_id: str | None) -> Scope:
        scopes = [scope for scope in self._scopes.get(user_id, ()) if tenant_id in (None, scope.tenant_id)]
        if not scopes:
            raise ValueError(f"the events hold no user {user_id!r}")
        if len(scopes) > 1:
            raise ValueError(f"several tenants have a user {user_id!r}, so `tenant_id` is needed")
        return scopes[0]


def _check_ending(label: Label, session: Session) -> None:
    if not label.old_item:
        raise ValueError("an update or a delete needs text in `details.item` or `details.old_item`")
    if session.end is None:
        raise ValueError("an update or a delete needs a `timestamp` on its session's events")


def _events(path: Path) -> Iterator[Event]:
    with _opened(path) as file:
        for place, event in read_events(file):
            try:
                if isinstance(event, Rejected):
                    raise event
                check(event)
            except Rejected as error:
                raise Misconfigured(f"{path}:{place}: {error}") from None
            yield event


def read_lines(path: Path, shape: type[Line], place: Callable[[Line], T]) -> list[T]:
    placed = []
    with _opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            try:
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    placed.append(place(msgspec.json.decode(line, type=shape)))
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise Misconfigured(f"{path}:{number}: {error}") from None
    if not placed:
        raise Misconfigured(f"{path} is empty")
    return placed


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (OSError, EOFError, zlib.error) as error:
        raise Misconfigured(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
