"""Session windows, as a pure function of one partition of `log`.

- The clock is the greatest append time seen, so a backlog fires nothing early.
- An id already seen in its session, open or sealed, is skipped.
- Reading again from `held_offset`, and knowing what was sealed, cuts the same windows.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.policy import Policies, Policy
from afterword.records import Boundary, Said, Scope, Tick, Trigger, Turn, Window
from afterword.text import digest, estimate_tokens
from afterword.times import SECOND

MAX_SPAN = 1_000_000
"""Offsets that a window may stay open for. It bounds the re-read after a rebalance."""

Session = tuple[Scope, str]
Seen = dict[str, int]
"""Event ids, each with the offset at which it was first taken."""

_BREAKS = (re.compile(r".*(?:[.!?]\s|[\n。！？])", re.DOTALL), re.compile(r".*\s", re.DOTALL))


@dataclass(slots=True, eq=False)
class _Open:
    session: Session
    policy: Policy
    opened_us: int
    last_us: int
    earliest_said_us: int
    latest_said_us: int
    seen: Seen
    turns: list[Turn] = field(default_factory=list)
    """Empty once sealed."""
    tokens: int = 0

    @property
    def deadline(self) -> tuple[int, Trigger]:
        idle_us = self.last_us + int(self.policy.idle_seconds * SECOND)
        age_us = self.opened_us + int(self.policy.window_seconds * SECOND)
        return (idle_us, "idle") if idle_us <= age_us else (age_us, "age")

    def cut_by(self, turn: Turn, tokens: int) -> Trigger | None:
        """Event times cut as the clock would have, so a backfill gives the windows of live traffic."""
        said, policy = turn.said_us, self.policy
        if max(said - self.latest_said_us, self.earliest_said_us - said) >= policy.idle_seconds * SECOND:
            return "idle"
        if said - self.earliest_said_us >= policy.window_seconds * SECOND:
            return "age"
        return "size" if self.tokens + tokens > policy.window_tokens else None


class Windower:
    def __init__(
        self, policies: Policies, sealed_ids: Callable[[Session], Seen], max_span: int = MAX_SPAN
    ) -> None:
        """`sealed_ids` must know every window returned by an earlier `collect`."""
        self.clock_us = 0
        self.open_turns = self.open_bytes = 0
        self._policies, self._sealed_ids, self._max_span = policies, sealed_ids, max_span
        self._open: dict[Session, _Open] = {}
        self._closed_seen: dict[Session, Seen] = {}
        self._sealed: list[Window] = []
        # Heaps, in which a sealed window or an outdated deadline is put right when it surfaces.
        self._by_deadline: list[tuple[int, int, int, _Open]] = []
        self._by_offset: list[tuple[int, int, _Open]] = []
        self._opened = 0

    @property
    def open_windows(self) -> int:
        return len(self._open)

    @property
    def held_offset(self) -> int | None:
        """The oldest record still needed."""
        while self._by_offset and not self._by_offset[0][2].turns:
            heapq.heappop(self._by_offset)
        return self._by_offset[0][0] if self._by_offset else None

    @property
    def next_deadline_us(self) -> int | None:
        while self._by_deadline:
            due_us, offset, serial, window = self._by_deadline[0]
            if not window.turns:
                heapq.heappop(self._by_deadline)
            elif (later_us := window.deadline[0]) > due_us:
                heapq.heapreplace(self._by_deadline, (later_us, offset, serial, window))
            else:
                return due_us
        return None

    def feed(self, item: Said | Boundary | Tick, offset: int, appended_us: int, tally: Counter[str]) -> None:
        self._advance(offset, appended_us)
        if isinstance(item, Tick):
            if item.replayed_until_us is not None:
                self._seal_idle_by(item.replayed_until_us)
            return
        session = item.scope, item.session_id
        window = self._open.get(session)
        seen = window.seen if window else self._seen_when_closed(session)
        if isinstance(item, Boundary):
            if window and item.id not in seen:
                seen[item.id] = offset
                self._seal(window, item.trigger, item.id)
            return
        tally["received"] += 1
        first_offset = seen.get(item.turn.id)
        if first_offset is None:
            item.turn.offset = offset
            policy = self._policies.of(item.scope.tenant_id)
            for part in split(item.turn, policy.window_tokens // 2):
                if part.id not in seen:
                    seen[part.id] = offset
                    self._add(session, part, policy, seen)
        elif first_offset != offset:  # At the same offset it is no repeat, only read again after a crash.
            tally["skipped:repeat"] += 1

    def collect(self) -> list[Window]:
        """The windows sealed since the last call."""
        sealed, self._sealed = self._sealed, []
        self._closed_seen.clear()
        if max(len(self._by_deadline), len(self._by_offset)) > 2 * len(self._open) + 1000:
            self._by_deadline = sorted(each for each in self._by_deadline if each[3].turns)
            self._by_offset = sorted(each for each in self._by_offset if each[2].turns)
        return sealed

    def _advance(self, offset: int, appended_us: int) -> None:
        if appended_us > self.clock_us:
            self.clock_us = appended_us
            while (due_us := self.next_deadline_us) is not None and due_us <= appended_us:
                window = self._by_deadline[0][3]
                self._seal(window, window.deadline[1])
        while self._by_offset and offset - self._by_offset[0][0] >= self._max_span:
            window = heapq.heappop(self._by_offset)[2]
            if window.turns:
                self._seal(window, "age")

    def _seal_idle_by(self, sent_us: int) -> None:
        for window in list(self._open.values()):
            if max(turn.sent_us for turn in window.turns) + window.policy.idle_seconds * SECOND <= sent_us:
                self._seal(window, "idle")

    def _seen_when_closed(self, session: Session) -> Seen:
        if session not in self._closed_seen:
            self._closed_seen[session] = self._sealed_ids(session)
        return self._closed_seen[session]

    def _add(self, session: Session, turn: Turn, policy: Policy, seen: Seen) -> None:
        window, tokens = self._open.get(session), estimate_tokens(turn.content)
        if window and (trigger := window.cut_by(turn, tokens)):
            # Keep the assistant's question with its answer. Each fills half a window at most.
            carry = trigger == "size" and turn.role == "user" and window.turns[-1].role == "assistant"
            asked_us = window.last_us
            question = window.turns.pop() if carry else None
            self._seal(window, trigger)
            window = None
            if question:
                self._account(question, -1)
                window = self._start(session, question, policy, seen, asked_us)
                self._append(window, question, estimate_tokens(question.content))
        self._append(window or self._start(session, turn, policy, seen, self.clock_us), turn, tokens)

    def _start(self, session: Session, first: Turn, policy: Policy, seen: Seen, at_us: int) -> _Open:
        window = self._open[session] = _Open(
            session, policy, at_us, at_us, first.said_us, first.said_us, seen
        )
        self._opened += 1
        heapq.heappush(self._by_deadline, (window.deadline[0], first.offset, self._opened, window))
        heapq.heappush(self._by_offset, (first.offset, self._opened, window))
        return window

    def _append(self, window: _Open, turn: Turn, tokens: int) -> None:
        window.turns.append(turn)
        window.tokens += tokens
        window.last_us = self.clock_us
        window.earliest_said_us = min(window.earliest_said_us, turn.said_us)
        window.latest_said_us = max(window.latest_said_us, turn.said_us)
        self._account(turn, 1)

    def _account(self, turn: Turn, sign: int) -> None:
        self.open_turns += 0 if turn.continues else sign
        self.open_bytes += sign * len(turn.content)

    def _seal(self, window: _Open, trigger: Trigger, boundary_id: str | None = None) -> None:
        scope, session_id = window.session
        turns = sorted(window.turns, key=lambda turn: turn.said_us)
        for turn in turns:
            self._account(turn, -1)
        id = digest(scope.tenant_id, scope.user_id, session_id, *[turn.id for turn in turns])
        self._sealed.append(Window(id, scope, session_id, trigger, turns, boundary_id))
        self._closed_seen[window.session] = self._open.pop(window.session).seen
        window.turns, window.seen = [], {}


def split(turn: Turn, tokens: int) -> list[Turn]:
    """Parts within a size, cut between sentences where possible. The last part keeps the turn's id."""
    if estimate_tokens(turn.content) <= tokens:
        return [turn]
    pieces, start = [], 0
    while start < len(turn.content):
        pieces.append(_head(turn.content[start : start + 3 * tokens], tokens))
        start += len(pieces[-1])
    parts = [
        replace(turn, id=f"{turn.id}/{n}", content=text, continues=True) for n, text in enumerate(pieces[:-1])
    ]
    return [*parts, replace(turn, content=pieces[-1])]


def _head(text: str, tokens: int) -> str:
    if estimate_tokens(text) <= tokens:
        return text
    while (size := estimate_tokens(text)) > tokens:
        text = text[: len(text) * tokens // size]
    found = (match for pattern in _BREAKS if (match := pattern.match(text)) and match.end() > len(text) // 2)
    return next((match.group() for match in found), text)
