"""Putting events on the input topic on someone's behalf. Nothing is written before it is redacted."""

from collections import Counter

from afterword.errors import Rejected
from afterword.records import DeadLetter, Scope
from afterword.text import digest
from afterword.times import Clock
from streams.dead_letters import send_dead_letters
from streams.formats.events import Event, check, clean
from streams.formats.items import fingerprint
from streams.log import Log, Outgoing, addressed
from streams.stages.intake import bad_input
from streams.topics import Topics

FLUSH_BYTES = 2**20


class Publisher:
    """Publishes one file or list. Nothing is certain to be in the log until `flush` returns."""

    def __init__(self, log: Log, topics: Topics, input_partitions: int, clock: Clock) -> None:
        self.events = self.turns = self.rejected = 0
        self._log, self._topics, self._partitions, self._clock = log, topics, input_partitions, clock
        self._records: list[Outgoing] = []
        self._dead: list[DeadLetter] = []
        self._bytes = self._sent_us = 0
        self._equal_before: Counter[str] = Counter()
        self._unsealed: dict[tuple[Scope, str], None] = {}

    async def publish(self, event: Event) -> None:
        """Raises `Rejected` for a bad event, and leaves the rest as it was."""
        check(event)
        clean(event)
        check(event)
        if event.turn_id is None:
            # The same file gives the same ids, while a second "yes" in it is a second turn.
            content = fingerprint(event)
            self._equal_before[content] += 1
            event.turn_id = digest(content, str(self._equal_before[content]))
        if event.type == "turn":
            self.turns += 1
            self._unsealed[event.scope, event.session_id or ""] = None
        elif event.type in ("close", "flush"):
            self._unsealed.pop((event.scope, event.session_id or ""), None)
        self.events += 1
        await self._queue(event)

    def reject(self, error: Rejected, source: str, line: int, event: Event | None = None) -> None:
        self.rejected += 1
        self._dead.append(bad_input(error, source, 0, line, self._clock(), event))

    def start_source(self) -> None:
        self._equal_before.clear()

    async def close_sessions(self) -> None:
        """Seal the sessions that the input left open."""
        for scope, session_id in self._unsealed:
            await self._queue(Event(scope.tenant_id, scope.user_id, "close", session_id))
        self._unsealed.clear()

    async def flush(self) -> None:
        await self._log.append(self._topics.turns, self._records)
        await send_dead_letters(self._log, self._topics, self._dead)
        self._records, self._dead, self._bytes = [], [], 0

    async def _queue(self, event: Event) -> None:
        # Always later than the last, so that events with no time of their own keep their order.
        event.sent_us = self._sent_us = max(self._clock(), self._sent_us + 1)
        self._records.append(addressed(event.scope, self._partitions, event))
        self._bytes += len(self._records[-1].value)
        if self._bytes >= FLUSH_BYTES:
            await self.flush()
