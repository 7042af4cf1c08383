"""Putting events on the input topic on someone's behalf. Nothing is written before it is redacted."""

from collections.abc import Awaitable, Callable

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.times import Clock
from afterword_core.records import Amendment, DeadLetter
from afterword_streams.intake.amending import amendment_of, changes_nothing, standing_event
from afterword_streams.intake.formats.event import BOUNDARIES, Event, event_rejection, id_fields, prepare
from afterword_streams.intake.formats.values import as_id, as_text
from afterword_streams.intake.stage import bad_input
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.protocol import Log, Outgoing, addressed
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.containment import send_dead_letters

FLUSH_BYTES = 2**20
PACED_FLUSH_BYTES = 2**17
"""About 500 short turns, which is all that a live turn can then find before it."""


class Publisher:
    """Publishes one request or set of files. Nothing is certain to be in the log until `flush` returns.

    An event with no id and no time is a record of its own each time it is published. The readers of
    lists and files give their turns ids, so that those can be sent again.
    """

    def __init__(
        self, log: Log, topics: Topics, input_partitions: int, clock: Clock, ledger: LogLedger | None = None
    ) -> None:
        self.events = self.turns = self.rejected = 0
        self.tenants: set[str] = set()
        """Those of which it has published a turn."""
        self.pace: Callable[[], Awaitable[None]] | None = None
        """Awaited between two writes of a long input."""
        self._log, self._topics, self._partitions, self._clock = log, topics, input_partitions, clock
        self._ledger = ledger
        self._records: list[Outgoing] = []
        self._dead: list[DeadLetter] = []
        self._deletes: list[Amendment] = []
        self._bytes = self._sent_us = 0
        self._unsealed: dict[tuple[Scope, str | None], None] = {}

    async def publish(self, event: Event) -> None:
        """Raises `Rejected` for a bad event, and leaves the rest as it was."""
        try:
            for field in id_fields(event):
                as_id(getattr(event, field), field)
            event.content = event.content and as_text(event.content)
            prepare(event)
        except Exception as error:
            raise event_rejection(event, error) from None
        await self.publish_prepared(event)

    async def publish_prepared(self, event: Event) -> None:
        """For an event that `prepare` has passed."""
        await self._queue(event)
        if event.type in ("turn", "edit"):
            self.turns += 1
            self.tenants.add(event.tenant_id or "")
            self._unsealed[event.scope.user, event.session_id] = None
        elif event.type in BOUNDARIES and not event.namespace:
            self._unsealed.pop((event.scope, event.session_id), None)
        self.events += 1

    def reject(self, error: Rejected, source: str, line: int, event: Event | None = None) -> None:
        self.rejected += 1
        self._dead.append(bad_input(error, as_text(source), 0, line, self._clock(), event))

    async def end_session(self, scope: Scope, session_id: str | None, *, seal: bool) -> None:
        """The input has no more of this session, in any namespace."""
        if (scope.user, session_id) in self._unsealed:
            del self._unsealed[scope.user, session_id]
            if seal:
                user_id, group = (None, scope.group) if scope.group else (scope.user_id, None)
                await self._queue(Event(scope.tenant_id, user_id, "close", session_id, memory_group=group))

    async def close_sessions(self) -> None:
        """Seal the sessions that the input left open."""
        for scope, session_id in list(self._unsealed):
            await self.end_session(scope, session_id, seal=True)

    async def flush(self) -> None:
        await self._log.append(self._topics.turns, self._records)
        await send_dead_letters(self._log, self._topics, self._dead)
        if (
            self._ledger
        ):  # Intake sends them too. From here on they hide their text, also while no worker runs.
            await self._ledger.send(self._deletes)
        self._records, self._dead, self._deletes, self._bytes = [], [], [], 0

    async def _queue(self, event: Event) -> None:
        # Always later than the last, so that events with no time of their own keep their order.
        event.sent_us = self._sent_us = max(self._clock(), self._sent_us + 1)
        if event.type == "delete" and not changes_nothing(event):
            self._deletes.append(amendment_of(event, event.sent_us))
        if self._ledger:
            event = standing_event(event, event.sent_us, 0, self._ledger)
        self._records.append(addressed(event.scope, self._partitions, event))
        self._bytes += len(self._records[-1].value)
        if self._bytes >= (PACED_FLUSH_BYTES if self.pace else FLUSH_BYTES):
            await self.flush()
            if self.pace:
                await self.pace()
