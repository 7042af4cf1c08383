"""The `upkeep` topic: each tenant's model calls of the day, and upkeep's progress in each partition."""

import asyncio
import secrets

import msgspec
from msgspec import Struct

from afterword.times import DAY
from afterword_streams.log.followers import Follower
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, TopicSpec, encode


class Call(Struct, tag="upkeep-call.v1"):
    """A bid for a tenant's nth call of a UTC day. The first in the log wins, so workers share one budget."""

    tenant_id: str
    day: int
    number: int
    bid: str


class Progress(Struct, tag="upkeep-progress.v1"):
    """Every scope that changed below this offset of a `memories` topic has had its upkeep run."""

    topic: str
    partition: int
    offset: int


_decode: Codec[Call | Progress] = Codec(msgspec.json.Decoder(Call | Progress))


class Journal(Follower):
    def __init__(self, log: Log, prefix: str) -> None:
        super().__init__(log, f"{prefix}.upkeep", self._note)
        self._last_calls: dict[str, Call] = {}
        self._offsets: dict[tuple[str, int], int] = {}
        self._won: dict[str, bool] = {}
        self._bidding = asyncio.Lock()

    async def resume(self, topic: str, partition: int) -> int:
        await self._log.ensure([TopicSpec(self._topic, 1, None)])
        await self.refresh()
        return self._offsets.get((topic, partition), 0)

    async def advance(self, topic: str, partition: int, offset: int) -> None:
        if offset > self._offsets.get((topic, partition), 0):
            await self._write(f"progress:{topic}:{partition}", Progress(topic, partition, offset))

    def calls(self, tenant_id: str, now_us: int) -> int:
        """The number of the tenant's calls today, as of the last `refresh`."""
        last = self._last_calls.get(tenant_id)
        return last.number + 1 if last and last.day >= now_us // DAY else 0

    async def take_call(self, tenant_id: str, limit: int, now_us: int) -> bool:
        """False if the budget is spent. A call is booked before it is made, so no crash makes it free."""
        async with self._bidding:
            await self.refresh()
            while (number := self.calls(tenant_id, now_us)) < limit:
                # Another worker's clock may already be in the next day.
                day = self._last_calls[tenant_id].day if number else now_us // DAY
                call = Call(tenant_id, day, number, secrets.token_hex(8))
                self._won = {call.bid: False}
                await self._write(f"call:{tenant_id}:{number}", call)
                if self._won[call.bid]:
                    return True
            return False

    async def _write(self, key: str, record: Call | Progress) -> None:
        await self._log.append(self._topic, [Outgoing(0, key.encode(), encode(record))])
        await self.refresh()

    def _note(self, record: Record) -> None:
        match _decode(record):
            case Progress() as progress:
                self._offsets[progress.topic, progress.partition] = progress.offset
            case Call() as call:
                last = self._last_calls.get(call.tenant_id)
                if last is None or (call.day, call.number) > (last.day, last.number):
                    self._last_calls[call.tenant_id] = call
                    if call.bid in self._won:
                        self._won[call.bid] = True
