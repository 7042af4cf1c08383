"""The `spend` topic: what each process has paid for each tenant, by UTC day."""

import secrets
from collections import defaultdict
from collections.abc import Collection

import msgspec
from msgspec import Struct

from afterword.times import DAY, Clock
from afterword_streams.log.followers import Follower
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, encode
from afterword_streams.tenants.budget import Amount

_NOTHING = Amount(0, 0)


class Paid(Struct, tag="paid.v1"):
    """One process's totals of a day so far, so a record that is written twice adds nothing."""

    process: str
    day: int
    totals: dict[str, Amount]
    """By tenant. It lists only those that have changed since the process's last record."""


_decode = Codec(msgspec.json.Decoder(Paid))


class _Day:
    def __init__(self) -> None:
        self.by_process: dict[str, dict[str, Amount]] = defaultdict(dict)
        self.totals: dict[str, Amount] = {}

    def raise_to(self, process: str, tenant_id: str, amount: Amount) -> None:
        before, total = (
            self.by_process[process].get(tenant_id, _NOTHING),
            self.totals.get(tenant_id, _NOTHING),
        )
        if amount > before:
            self.by_process[process][tenant_id] = amount
            self.totals[tenant_id] = Amount(
                total.tokens + amount.tokens - before.tokens,
                total.nanodollars + amount.nanodollars - before.nanodollars,
            )


class DailySpend(Follower):
    """A process's own charges count at once. Those of others count once they are written and `refresh` has run."""

    def __init__(self, log: Log, topic: str, clock: Clock) -> None:
        super().__init__(log, topic, self._note)
        self._clock, self._process = clock, secrets.token_hex(8)
        self._days: dict[int, _Day] = defaultdict(_Day)
        self._read_from_day: int | None = None
        self.unwritten: set[str] = set()
        """The tenants with charges that no other process can know of yet."""

    @property
    def day(self) -> int:
        return self._clock() // DAY

    @property
    def tenants(self) -> Collection[str]:
        """Those that have spent today."""
        return self._days[self.day].totals.keys()

    def of(self, tenant_id: str) -> Amount:
        return self._days[self.day].totals.get(tenant_id, _NOTHING)

    def charge(self, tenant_id: str, tokens: int, nanodollars: int) -> None:
        today = self._days[self.day]
        own = today.by_process[self._process].get(tenant_id, _NOTHING)
        today.raise_to(self._process, tenant_id, Amount(own.tokens + tokens, own.nanodollars + nanodollars))
        self.unwritten.add(tenant_id)

    async def write(self) -> None:
        tenants, self.unwritten = self.unwritten, set()
        day = self.day
        own = self._days[day].by_process[self._process]
        if totals := {each: own[each] for each in tenants if each in own}:
            try:
                await self._log.append(self._topic, [_record(Paid(self._process, day, totals))])
            except BaseException:
                self.unwritten |= tenants
                raise

    async def refresh(self) -> None:
        if (day := self.day) != self._read_from_day:
            self._position = max(self._position, await self._log.offset_at(self._topic, 0, day * DAY))
            self._read_from_day = day
            for past in [each for each in self._days if each < day]:
                del self._days[past]
        await super().refresh()

    def summary(self) -> list[Outgoing]:
        """Records that say all that the topic says of today."""
        day = self.day
        return [_record(Paid(each, day, own)) for each, own in self._days[day].by_process.items() if own]

    def _note(self, record: Record) -> None:
        if paid := _decode.unless_damaged(record):
            for tenant_id, amount in paid.totals.items():
                self._days[paid.day].raise_to(paid.process, tenant_id, amount)


def _record(paid: Paid) -> Outgoing:
    return Outgoing(0, paid.process.encode(), encode(paid))
