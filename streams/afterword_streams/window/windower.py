"""Session windows, as a pure function of one partition of `log`.

- The clock is the greatest append time seen, so a backlog fires nothing early.
- An id already seen in its session, open or sealed, is skipped.
- Each namespace of a session has windows of its own. A boundary in the default one seals those of all.
- A session's first turn makes the user's other open windows idle sooner, unless their chats go on. So what was said
  in one chat is known in the next, and chats that run side by side are cut once at most for each new one. A boundary
  seals those that were left before its own window, since that may correct them or ask to forget them.
- A window has the cuts that its turns name, or else the given policies', which must not change.
- Reading again from `held_offset`, and knowing what was sealed, cuts the same windows.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import attrgetter

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from afterword.policy import Policies, Policy
from afterword.records import Scope, Trigger, Turn, Window
from afterword.text import digest, estimate_tokens
from afterword.times import SECOND
from afterword_core.records import Boundary, Cuts, LogItem, Said, Tick
from afterword_extractors.prompts.transcript import shown_tokens
from afterword_streams.runtime.containment import rejection

MAX_SPAN = 1_000_000
"""Offsets that a window may stay open for. It bounds the re-read after a rebalance."""
QUIET_SECONDS = 30
"""How soon a window is idle once its user has begun another session."""

Session = tuple[Scope, str]
Seen = dict[str, int]
"""Event ids, each with the offset at which it was first taken."""

_BREAKS = (re.compile(r".*(?:[.!?]\s|[\n。！？])", re.DOTALL), re.compile(r".*\s", re.DOTALL))
_NEWLINE = b"\n"
_encode = msgspec.json.Encoder().encode
_decode_rows = msgspec.json.Decoder().decode_lines
_decode_session = msgspec.json.Decoder(list[str]).decode


def cuts_of(policy: Policy) -> Cuts:
    abridged = bool(policy.model and not policy.extractor)
    return Cuts(policy.idle_seconds, policy.window_tokens, policy.window_seconds, abridged)


class Gauges(Struct, gc=False):
    """What is open of one tenant."""

    open_windows: int = 0
    open_turns: int = 0
    open_bytes: int = 0


class _Open(Struct, order=True, gc=False):
    """Ordered by first offset. A worker holds many, so its session and turns are kept as bytes."""

    offset: int
    serial: int
    """Counts the cuts before it. The windows of a split turn can share an offset."""
    session: bytes
    cuts: Cuts
    gauges: Gauges
    opened_us: int
    last_us: int
    earliest_said_us: int
    latest_said_us: int
    earlier: Seen | None
    """The ids of the session's sealed windows."""
    rows: bytes
    """A line for each turn. Empty once sealed."""
    tokens: int = 0
    active: bool = False
    """Whether it has had a turn since its user last began a session."""
    left: bool = False
    """Whether its user seems to have left it for that session."""

    @property
    def idle_us(self) -> int:
        seconds = self.cuts.idle_seconds
        return int((min(seconds, QUIET_SECONDS) if self.left else seconds) * SECOND)

    @property
    def turns(self) -> list[Turn]:
        return [Turn(*row) for row in _decode_rows(self.rows)]

    @property
    def deadline(self) -> tuple[int, Trigger]:
        idle_us = self.last_us + self.idle_us
        age_us = self.opened_us + int(self.cuts.window_seconds * SECOND)
        return (idle_us, "idle") if idle_us <= age_us else (age_us, "age")

    def first_offset(self, id: str) -> int | None:
        # Quotes inside a JSON string are escaped, so no text can pass for the start of a row.
        if (start := self.rows.find(b"[" + _encode(id) + b",")) < 0:
            return self.earlier.get(id) if self.earlier else None
        [row] = _decode_rows(self.rows[start : self.rows.index(_NEWLINE, start)])
        return Turn(*row).offset

    def cut_by(self, turn: Turn, tokens: int) -> Trigger | None:
        """Event times cut as the clock would have, so a backfill gives the windows of live traffic."""
        said, cuts, idle_us = turn.said_us, self.cuts, self.idle_us
        if said - self.latest_said_us >= idle_us or self.earliest_said_us - said >= idle_us:
            return "idle"
        if said - self.earliest_said_us >= cuts.window_seconds * SECOND:
            return "age"
        return "size" if self.tokens + tokens > cuts.window_tokens else None


class Windower:
    def __init__(
        self, policies: Policies, sealed_ids: Callable[[Session], Seen], max_span: int = MAX_SPAN
    ) -> None:
        """`sealed_ids` must know every window returned by an earlier `collect`."""
        self.clock_us = 0
        self.open_turns = self.open_bytes = 0
        self.by_tenant: dict[str, Gauges] = defaultdict(Gauges)
        self._sealed_ids, self._max_span = sealed_ids, max_span
        self._default_cuts = cuts_of(policies.default)
        self._cuts = {tenant_id: cuts_of(policy) for tenant_id, policy in policies.tenants.items()}
        self._open: dict[bytes, _Open] = {}
        self._namespaced: dict[bytes, set[bytes]] = {}
        """For a session's default namespace, the keys of `_open` under which its others are."""
        self._active: dict[bytes, dict[bytes, None]] = {}
        """By user, the keys of `_open` whose windows are `active`."""
        self._left: dict[bytes, dict[bytes, None]] = {}
        """Likewise, those that are `left`."""
        self._closed_seen: dict[bytes, Seen] = {}
        self._sealed: list[Window] = []
        # Heaps, in which a sealed window or an outdated deadline is put right when it surfaces.
        self._by_deadline: list[tuple[int, _Open]] = []
        self._by_offset: list[_Open] = []

    @property
    def open_windows(self) -> int:
        return len(self._open)

    @property
    def held_offset(self) -> int | None:
        """The oldest record still needed."""
        while self._by_offset and not self._by_offset[0].rows:
            heapq.heappop(self._by_offset)
        return self._by_offset[0].offset if self._by_offset else None

    @property
    def next_deadline_us(self) -> int | None:
        while self._by_deadline:
            due_us, window = self._by_deadline[0]
            if not window.rows:
                heapq.heappop(self._by_deadline)
            elif (later_us := window.deadline[0]) > due_us:
                heapq.heapreplace(self._by_deadline, (later_us, window))
            else:
                return due_us
        return None

    def feed(self, item: LogItem, offset: int, appended_us: int, tally: Counter[str]) -> None:
        """Raises `Rejected` for a turn that it cannot take, and is then as if the record had been a tick."""
        if appended_us > self.clock_us:
            self._advance(appended_us)
        while self._by_offset and offset - self._by_offset[0].offset >= self._max_span:
            if (oldest := heapq.heappop(self._by_offset)).rows:
                self._seal(oldest, "age")
        if isinstance(item, Tick) and item.replayed_until_us is not None:
            self._seal_idle_by(item.replayed_until_us)
        if not isinstance(item, Said | Boundary):
            return
        session = _encode((item.session_id, *item.scope.ids))
        if isinstance(item, Said):
            self._take(session, item, offset, tally)
            return
        for each in (session, *sorted(self._namespaced.get(session, ()))):
            if (window := self._open.get(each)) and window.first_offset(item.id) is None:
                left = sorted(self._open[key] for key in self._left.get(item.scope.key, ()))
                for earlier in (other for other in left if other < window):
                    if _decode_session(earlier.session)[0] != item.session_id:
                        self._seal(earlier, "idle")
                self._seal(window, item.trigger, boundary_id=item.id)[item.id] = offset

    def collect(self) -> list[Window]:
        """The windows sealed since the last call."""
        sealed, self._sealed = self._sealed, []
        self._closed_seen.clear()
        if max(len(self._by_deadline), len(self._by_offset)) > 2 * len(self._open) + 1000:
            self._by_deadline = sorted(each for each in self._by_deadline if each[1].rows)
            self._by_offset = sorted(each for each in self._by_offset if each.rows)
        return sealed

    def _advance(self, appended_us: int) -> None:
        self.clock_us = appended_us
        while (due_us := self.next_deadline_us) is not None and due_us <= appended_us:
            window = self._by_deadline[0][1]
            self._seal(window, window.deadline[1])

    def _seal_idle_by(self, sent_us: int) -> None:
        for window in list(self._open.values()):
            if max(turn.sent_us for turn in window.turns) + window.idle_us <= sent_us:
                self._seal(window, "idle")

    def _take(self, session: bytes, item: Said, offset: int, tally: Counter[str]) -> None:
        turn, window = item.turn, self._open.get(session)
        # All that depends on the turn's text is worked out before any window changes.
        try:
            first_offset = (
                window.first_offset(turn.id) if window else self._seen_when_closed(session, item).get(turn.id)
            )
            if first_offset == offset:  # It is no repeat, only read again after a crash.
                self._leave_others(session, item, offset)
                return
            if first_offset is not None:
                tally["skipped:repeat"] += 1
                return
            turn.offset = offset
            cuts = item.cuts or self._cuts.get(item.scope.tenant_id, self._default_cuts)
            tokens, most = estimate_tokens(turn.content), cuts.window_tokens // 2
            # A turn is split by its whole size, so that its parts and their ids never depend on the prompt.
            parts = [(each, _size(each, cuts)) for each in split(turn, most)] if tokens > most else ()
            if cuts.abridged and not parts:
                tokens = _size(turn, cuts)
        except Exception as error:
            raise rejection(error) from None
        if not window:
            self._leave_others(session, item, offset)
        if window and window.cuts is not cuts and window.cuts != cuts:
            # Otherwise a window's cuts could depend on turns that are sealed, and so are not read again.
            self._seal(window, "flush")
            window = None
        if not parts:
            self._add(window or self._start(session, turn, cuts, self.clock_us), turn, tokens)
        for part, tokens in parts:
            window = self._open.get(session)
            taken_at = window.first_offset(part.id) if window else self._closed_seen[session].get(part.id)
            if taken_at is None:
                self._add(window or self._start(session, part, cuts, self.clock_us), part, tokens)

    def _leave_others(self, session: bytes, item: Said, offset: int) -> None:
        """If the turn begins its session. One from before a window began, as in a backfill, does not hurry that one."""
        if session in self._open or any(0 <= each < offset for each in self._closed_seen[session].values()):
            return
        said_us = item.turn.said_us
        for key in self._active.pop(item.scope.key, ()):
            window = self._open[key]
            window.active = False
            window.left = said_us >= window.earliest_said_us and _decode_session(key)[0] != item.session_id
            if not window.left:
                continue
            self._left.setdefault(item.scope.key, {})[key] = None
            if window.deadline[0] <= self.clock_us or said_us - window.latest_said_us >= window.idle_us:
                self._seal(window, "idle")
            else:
                heapq.heappush(self._by_deadline, (window.deadline[0], window))

    def _seen_when_closed(self, session: bytes, item: Said) -> Seen:
        if session not in self._closed_seen:
            self._closed_seen[session] = self._sealed_ids((item.scope, item.session_id))
        return self._closed_seen[session]

    def _add(self, window: _Open, turn: Turn, tokens: int) -> None:
        if window.rows and (trigger := window.cut_by(turn, tokens)):
            window = self._cut(window, trigger, turn)
        window.rows = b"".join((window.rows, _encode(astuple(turn)), _NEWLINE))
        window.tokens += tokens
        if not window.active:
            user = _encode(_decode_session(window.session)[1:3])
            if window.left:
                _drop(self._left, user, window.session)
            window.active, window.left = True, False
            self._active.setdefault(user, {})[window.session] = None
        window.last_us = self.clock_us
        if turn.said_us > window.latest_said_us:
            window.latest_said_us = turn.said_us
        elif turn.said_us < window.earliest_said_us:
            window.earliest_said_us = turn.said_us
        self.open_turns += (counts := turn.counts)
        self.open_bytes += len(turn.content)
        window.gauges.open_turns += counts
        window.gauges.open_bytes += len(turn.content)

    def _cut(self, window: _Open, trigger: Trigger, following: Turn) -> _Open:
        """Seals a window and starts the next. An assistant's question goes with its answer: each fills half at most."""
        if trigger != "size" or following.role != "user" or (question := window.turns[-1]).role == "user":
            self._seal(window, trigger)
            return self._start(window.session, following, window.cuts, self.clock_us, window.serial + 1)
        window.rows = window.rows[: window.rows.rindex(_NEWLINE, 0, -1) + 1]
        self._release(window, [question])
        self._seal(window, trigger)
        carried = self._start(window.session, question, window.cuts, window.last_us, window.serial + 1)
        self._add(carried, question, _size(question, window.cuts))
        return carried

    def _start(self, session: bytes, first: Turn, cuts: Cuts, at_us: int, serial: int = 0) -> _Open:
        times, earlier = (at_us, at_us, first.said_us, first.said_us), self._closed_seen.pop(session) or None
        gauges = self.by_tenant[_decode_session(session)[1]]
        gauges.open_windows += 1
        window = _Open(first.offset, serial, session, cuts, gauges, *times, earlier, b"")
        self._open[session] = window
        if default := _in_default_namespace(session):
            self._namespaced.setdefault(default, set()).add(session)
        heapq.heappush(self._by_deadline, (window.deadline[0], window))
        heapq.heappush(self._by_offset, window)
        return window

    def _release(self, window: _Open, turns: list[Turn]) -> None:
        count, size = sum([turn.counts for turn in turns]), sum([len(turn.content) for turn in turns])
        self.open_turns -= count
        self.open_bytes -= size
        window.gauges.open_turns -= count
        window.gauges.open_bytes -= size

    def _seal(self, window: _Open, trigger: Trigger, boundary_id: str | None = None) -> Seen:
        """Returns all that its session has now seen."""
        session_id, *ids = _decode_session(window.session)
        scope = Scope(*ids)
        turns = sorted(window.turns, key=attrgetter("said_us"))
        self._release(window, turns)
        window.gauges.open_windows -= 1
        id = digest(*scope.salt, session_id, *[turn.id for turn in turns])
        backfill = all(turn.backfill for turn in turns)
        self._sealed.append(Window(id, scope, session_id, trigger, turns, boundary_id, backfill=backfill))
        seen = self._closed_seen[window.session] = window.earlier or {}
        seen.update({turn.id: turn.offset for turn in turns})
        del self._open[window.session]
        if window.active or window.left:
            _drop(self._active if window.active else self._left, scope.key, window.session)
        if scope.namespace and (default := _in_default_namespace(window.session)):
            self._namespaced[default].remove(window.session)
            if not self._namespaced[default]:
                del self._namespaced[default]
        window.rows, window.earlier = b"", None
        return seen


def _drop(by_user: dict[bytes, dict[bytes, None]], user: bytes, session: bytes) -> None:
    del by_user[user][session]
    if not by_user[user]:
        del by_user[user]


def _in_default_namespace(session: bytes) -> bytes | None:
    """The key of the same session there, or None if that is where it is."""
    session_id, tenant_id, user_id, *namespace = _decode_session(session)
    return _encode((session_id, tenant_id, user_id)) if namespace else None


def _size(turn: Turn, cuts: Cuts) -> int:
    """The tokens that the tenant's extractor will read of a turn. Only the model's transcript is abridged."""
    return shown_tokens(turn) if cuts.abridged else estimate_tokens(turn.content)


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
