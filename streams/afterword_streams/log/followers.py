"""In-memory views of the small compacted topics."""

import asyncio
import secrets
from collections.abc import Callable

import msgspec

from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, Span, encode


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
