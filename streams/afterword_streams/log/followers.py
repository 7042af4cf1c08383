"""In-memory views of the small compacted topics."""

import asyncio
import secrets
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from afterword.records import Scope, Turn
from afterword_core.erasure import reached
from afterword_core.records import Amendment, AnyErasure, Erasure, Merge
from afterword_streams.log.amendments import Amendments
from afterword_streams.log.merges import Merges
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, Span, encode

ErasuresRecord = AnyErasure | Amendment | Merge
"""A record of the `erasures` topic."""
decode_erasure: Codec[ErasuresRecord] = Codec(msgspec.json.Decoder(ErasuresRecord))


class Follower:
    """Feeds each record of a one-partition topic to a function, once."""

    def __init__(self, log: Log, topic: str, apply: Callable[[Record], None]) -> None:
        self._log, self._topic, self._apply = log, topic, apply
        self._position = 0
        self._started = self._finished = 0
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        """On return, all that was appended before the call is applied. Concurrent calls share one read."""
        needed = self._started + 1
        async with self._lock:
            if self._finished >= needed:
                return
            self._started += 1
            end = await self._log.end(self._topic, 0)
            if end > self._position:
                async for batch in self._log.read(self._topic, 0, Span(self._position, end)):
                    for record in batch.records:
                        self._apply(record)
                self._position = end
            self._finished = self._started


class Erasures(Follower):
    NEVER = -(2**62)

    def __init__(self, log: Log, topic: str) -> None:
        super().__init__(log, topic, self._read)
        self.merges = Merges()
        """They share the topic, since they decide whom an erasure covers."""
        self.removals_end = 0
        """The offset after the last record that removes text."""
        self._until: dict[tuple[str, str | None, str | None], int] = {}
        self.amendments = Amendments(self.merges)

    def _read(self, record: Record) -> None:
        found = decode_erasure(record)
        if isinstance(found, Merge):
            self.merges.note(found)
            if self.until(Scope(found.tenant_id, found.user_id)) == self.NEVER:
                return
        else:
            self.note(found)
        self.removals_end = record.offset + 1

    def note(self, erasure: Erasure | Amendment) -> None:
        if isinstance(erasure, Amendment):
            self.amendments.note(erasure)
            return
        whose = erasure.tenant_id, erasure.user_id, erasure.namespace
        self._until[whose] = max(erasure.until_us, self._until.get(whose, self.NEVER))

    def until(self, scope: Scope) -> int:
        """An account's erasure covers its former ids too."""
        if self.merges.is_merged(scope):
            return max(map(self._own_until, self.merges.onward(scope)))
        return self._own_until(scope)

    def _own_until(self, scope: Scope) -> int:
        get, tenant_id, never = self._until.get, scope.tenant_id, self.NEVER
        return max(
            get((tenant_id, scope.user_id, None), never),
            get((tenant_id, scope.user_id, scope.namespace), never),
            get((tenant_id, None, None), never),
            get((tenant_id, None, scope.namespace), never),
        )

    def cover(self, scope: Scope, said_us: int, sent_us: int) -> bool:
        return bool(self._until) and reached(said_us, sent_us, self.until(scope))

    def blank(self, scope: Scope, turn: Turn) -> Turn:
        """The turn, without its text if that is erased."""
        return (
            replace(turn, content="", name=None, tags=None)
            if self.cover(scope, turn.said_us, turn.sent_us)
            else turn
        )


class Identity(msgspec.Struct, tag="identity.v1"):
    id: str


async def log_identity(log: Log, control_topic: str) -> str:
    """A random name for this set of topics. A store records it, since its positions are offsets into them."""
    found: list[str] = []
    decode = Codec(msgspec.json.Decoder(Identity))

    def collect(record: Record) -> None:
        if (record.key or b"").startswith(b"identity:"):
            found.append(decode(record).id)

    follower = Follower(log, control_topic, collect)
    await follower.refresh()
    if not found:
        # Workers may race here. Each proposal has its own key, so compaction keeps the first, which wins.
        proposal = Identity(secrets.token_hex(8))
        await log.append(control_topic, [Outgoing(0, f"identity:{proposal.id}".encode(), encode(proposal))])
        await follower.refresh()
    return found[0]
