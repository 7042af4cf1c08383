"""Publishing turns without waiting for the network.

- Each event is either acknowledged by the server or handed to `on_unsent`, once.
- Events go out in order, with the id and the time that they got on entry, so a retry adds nothing.
- An edit or a delete is never given up while the publisher is open, and closing it with one unsent raises.
- The buffer is in memory: what it holds when the process is killed is lost.
"""

import atexit
import logging
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, NamedTuple, Self
from uuid import uuid4

import msgspec

from afterword.client._events import event_scope, event_tags
from afterword.client.clients import Client
from afterword.client.errors import ApiError, Forbidden, Invalid, ServerUnavailable
from afterword.errors import AfterwordError
from afterword.records import Scope

logger = logging.getLogger(__name__)

BATCH_EVENTS, BATCH_BYTES = 500, 4 * 2**20
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0


class Unsent(NamedTuple):
    """An event that was not acknowledged. It may have arrived, and is safe to give to `Client.publish` later."""

    event: dict[str, Any]
    reason: str
    """`buffer_full`, `too_large`, `closed`, `failed`, or the reason of the client's error or the server's refusal."""
    detail: str


class NotTakenBack(AfterwordError):
    """Edits or deletes did not reach the server, so their old text is still remembered."""

    def __init__(self, events: list[dict[str, Any]]) -> None:
        super().__init__(f"{len(events)} edits or deletes were not sent; give `events` to `Client.publish`")
        self.events = events


class _Waiting(NamedTuple):
    event: dict[str, Any]
    size: int
    give_up_at: float


_Problem = tuple[str, str]


def is_passing(error: ApiError) -> bool:
    """Whether the same call may work later."""
    return isinstance(error, ServerUnavailable) or error.status == 408 or error.status >= 500


def _takes_back(event: Mapping[str, Any]) -> bool:
    return event.get("type") in ("edit", "delete")


def _log_unsent(unsent: Unsent) -> None:
    logger.warning("an event was not sent to Afterword (%s): %s", unsent.reason, unsent.detail)


class BufferedPublisher:
    """One serves all the chats of a process, from any thread or event loop. It sends on a thread of its own.

    `on_unsent` runs on that thread, or on the caller's for an event that is refused on entry.
    """

    def __init__(
        self,
        client: Client,
        *,
        on_unsent: Callable[[Unsent], object] = _log_unsent,
        max_events: int = 10_000,
        max_bytes: int = 32 * 2**20,
        retry_seconds: float = 300,
    ) -> None:
        self.sent = self.unsent = self.waiting = 0
        """Counts of events. They add up to all that were given."""
        self._client, self._on_unsent, self._retry_seconds = client, on_unsent, retry_seconds
        self._max_events, self._max_bytes = max_events, max_bytes
        self._queue: deque[_Waiting] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_turn(
        self,
        scope: Scope,
        session_id: str,
        role: str,
        content: str,
        *,
        turn_id: str | None = None,
        name: str | None = None,
        timestamp: datetime | None = None,
        tags: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> bool:
        """Queue a turn. False means that it went to `on_unsent` instead."""
        text = content.encode(errors="replace").decode()
        return self._enter(
            scope,
            group,
            session_id,
            turn_id,
            timestamp,
            role=role,
            content=text,
            name=name,
            **event_tags(tags),
        )

    def edit_turn(
        self,
        scope: Scope,
        session_id: str,
        turn_id: str,
        role: str,
        content: str,
        *,
        memory: bool = True,
        group: str | None = None,
    ) -> bool:
        """Queue a new text for a turn, or a regenerated reply."""
        text = content.encode(errors="replace").decode()
        return self._enter(
            scope, group, session_id, turn_id, type="edit", role=role, content=text, memory=memory and None
        )

    def delete_turn(self, scope: Scope, session_id: str, turn_id: str, *, group: str | None = None) -> bool:
        """Queue the taking back of a turn."""
        return self._enter(scope, group, session_id, turn_id or "", type="delete")

    def delete_session(self, scope: Scope, session_id: str, *, group: str | None = None) -> bool:
        """Queue the taking back of every turn of a session so far."""
        return self._enter(scope, group, session_id, type="delete", memory_all=True)

    def flush_session(self, scope: Scope, session_id: str, *, group: str | None = None) -> bool:
        """Queue the sealing of a session's window, behind its turns."""
        return self._enter(scope, group, session_id, type="flush")

    def close_session(self, scope: Scope, session_id: str, *, group: str | None = None) -> bool:
        """Queue the end of a session, behind its turns."""
        return self._enter(scope, group, session_id, type="close")

    def merge(self, account: Scope, from_user_id: str) -> bool:
        """Queue the merge of another user id into the account. The client needs a tenant's key."""
        return self._enter(account.user, None, None, type="merge", from_user_id=from_user_id)

    def drain(self, timeout_seconds: float = 10) -> bool:
        """Wait until each event has been sent or reported. False if some still wait."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.waiting, timeout_seconds)

    def close(self, timeout_seconds: float = 10) -> None:
        """Drain, and report what is left. It also runs at exit. The client stays open.

        Without an `on_unsent` of your own, it raises `NotTakenBack` if an edit or a delete is left.
        """
        self.drain(timeout_seconds)
        atexit.unregister(self.close)
        with self._changed:
            self._closed.set()
            left = self._take(len(self._queue))
        self._report(left, dict.fromkeys(range(len(left)), ("closed", "the publisher was closed first")))
        if self._on_unsent is _log_unsent and (
            lost := [each.event for each in left if _takes_back(each.event)]
        ):
            raise NotTakenBack(lost)

    def _enter(
        self,
        scope: Scope,
        group: str | None,
        session_id: str | None,
        turn_id: str | None = None,
        timestamp: datetime | None = None,
        **fields: object,
    ) -> bool:
        event = event_scope(scope, group) | {
            "session_id": session_id,
            "turn_id": turn_id if fields.get("type") in ("edit", "delete") else turn_id or uuid4().hex,
            "timestamp": (timestamp or datetime.now(UTC)).isoformat(),
            **{name: value for name, value in fields.items() if value is not None},
        }
        give_up_at = math.inf if _takes_back(event) else time.monotonic() + self._retry_seconds
        entry = _Waiting(event, len(msgspec.json.encode(event)), give_up_at)
        with self._changed:
            self.waiting += 1
            if not (problem := self._refusal(entry)):
                self._start()
                self._queue.append(entry)
                self._bytes += entry.size
                self._changed.notify_all()
                return True
        self._report([entry], {0: problem})
        return False

    def _refusal(self, entry: _Waiting) -> _Problem | None:
        size, spare = entry.size, 2 if _takes_back(entry.event) else 1
        if self._closed.is_set():
            return "closed", "the publisher is closed"
        if size > BATCH_BYTES:
            return "too_large", f"the event has more than {BATCH_BYTES:,} bytes"
        if len(self._queue) >= spare * self._max_events or self._bytes + size > spare * self._max_bytes:
            return "buffer_full", "the publisher's buffer is full"
        return None

    def _start(self) -> None:
        """On demand, since a thread does not outlive a server's fork."""
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, name="afterword-publisher", daemon=True)
            self._thread.start()
            atexit.register(self.close)

    def _run(self) -> None:
        limit, pause = BATCH_EVENTS, _FIRST_PAUSE_SECONDS
        while batch := self._next_batch(limit):
            try:
                rejected = self._client.publish([each.event for each in batch]).rejected
            except ApiError as error:
                if is_passing(error):
                    overdue = takewhile(lambda each: each.give_up_at <= time.monotonic(), batch)
                    self._fail(len(list(overdue)), error.reason, str(error))
                    self._closed.wait(random.uniform(pause / 2, pause))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                elif isinstance(error, Forbidden | Invalid) and len(batch) > 1:
                    # One event can have a whole request refused, so halve it until that one is alone.
                    limit = len(batch) // 2
                else:
                    self._fail(len(batch), error.reason, str(error))
            except Exception as error:
                self._fail(len(batch), "failed", f"the client raised {type(error).__name__}")
            else:
                self._report(
                    self._take(len(batch)), {bad.index: (bad.reason, bad.detail) for bad in rejected}
                )
                limit, pause = min(2 * limit, BATCH_EVENTS), _FIRST_PAUSE_SECONDS

    def _next_batch(self, limit: int) -> list[_Waiting]:
        """It stays at the head of the queue until it is settled. Empty once closed."""
        batch: list[_Waiting] = []
        size = 0
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed.is_set())
            for entry in self._queue:
                size += entry.size
                if len(batch) == limit or size > BATCH_BYTES:
                    break
                batch.append(entry)
        return batch

    def _take(self, count: int) -> list[_Waiting]:
        """Nothing, if `close` took it while it was in flight."""
        with self._changed:
            taken = [self._queue.popleft() for _ in range(min(count, len(self._queue)))]
            self._bytes -= sum(each.size for each in taken)
        return taken

    def _fail(self, count: int, reason: str, detail: str) -> None:
        self._report(self._take(count), dict.fromkeys(range(count), (reason, detail)))

    def _report(self, entries: Sequence[_Waiting], problems: Mapping[int, _Problem]) -> None:
        """Those with no problem at their index were sent."""
        failed = [Unsent(each.event, *problems[n]) for n, each in enumerate(entries) if n in problems]
        for unsent in failed:
            try:
                self._on_unsent(unsent)
            except Exception as error:
                logger.error("on_unsent raised %s", type(error).__name__)
                _log_unsent(unsent)
        with self._changed:
            self.sent += len(entries) - len(failed)
            self.unsent += len(failed)
            self.waiting -= len(entries)
            self._changed.notify_all()
