"""Each tenant's work by day and trigger.

The stages commit running totals by tenant and trigger with their checkpoints. Once a UTC day, the first process that
runs a stage copies those to the `usage` topic. A day's work is the difference to the next copy, so it is as exact as
`afterword status`. That leaves out replays, whose checkpoints may be dropped, so they write their own bill.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import asdict

from afterword.times import DAY, Clock, to_datetime
from afterword.usage import DayUsage, Rise, Usage, Work
from afterword_extractors.llm.usage import NANO
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Codec, Log, Outgoing, encode, record_at
from afterword_streams.runtime.tally import BY_TRIGGER, added
from afterword_streams.status import ratio
from afterword_streams.tenant_status import counts_by_tenant

RISE = 1.5

Totals = dict[str, dict[str, int]]
"""By tenant, and then by `trigger:figure`."""


class DayStart(msgspec.Struct, tag="day-start.v1"):
    day: int
    totals: Totals


class Replayed(msgspec.Struct, tag="replayed.v1"):
    day: int
    amounts: Totals


_decode: Codec[DayStart | Replayed] = Codec(msgspec.json.Decoder(DayStart | Replayed))


class ReplayBill:
    """What this process has paid for generations that are not live, since it last wrote."""

    def __init__(self, log: Log, topic: str, clock: Clock) -> None:
        self._log, self._topic, self._clock = log, topic, clock
        self._unwritten: list[Totals] = []

    def charge(self, tenant_id: str, tokens: int, nanodollars: int) -> None:
        figures = {"replay:model_calls": 1, "replay:tokens": tokens, "replay:nanodollars": nanodollars}
        self._unwritten.append({tenant_id: figures})

    async def write(self) -> None:
        if count := len(self._unwritten):
            record = Replayed(self._clock() // DAY, added(self._unwritten))
            await self._log.append(self._topic, [Outgoing(0, b"", encode(record))])
            del self._unwritten[:count]


async def begin_day(log: Log, generations: Generations, now_us: int) -> None:
    """Call it before any work of a day. Only a day's first copy counts, so this spares the topic most others."""
    topic, day = generations.topics().usage, now_us // DAY
    last = await record_at(log, topic, 0, end - 1) if (end := await log.end(topic, 0)) else None
    if not (last and isinstance(noted := _decode.unless_damaged(last), DayStart) and noted.day >= day):
        await log.append(topic, [Outgoing(0, b"", encode(DayStart(day, await _totals(log, generations))))])


async def read_usage(
    log: Log, generations: Generations, now_us: int, days: int, tenant_id: str | None = None
) -> Usage:
    """Of today and the days before it, for one tenant or for all."""
    topic, first = generations.topics().usage, now_us // DAY - days + 1
    starts: dict[int, Totals] = {}
    work: dict[int, list[Totals]] = defaultdict(list)
    # A day earlier, since the log's clock is not the workers'.
    async for each in _decode.all_in(log, topic, 0, await log.offset_at(topic, 0, (first - 1) * DAY)):
        if each.day >= first and isinstance(each, Replayed):
            work[each.day].append(_only(tenant_id, each.amounts))
        elif each.day >= first and isinstance(each, DayStart):
            starts.setdefault(each.day, _only(tenant_id, each.totals))
    numbers = sorted(starts)
    ends = [*(starts[day] for day in numbers[1:]), _only(tenant_id, await _totals(log, generations))]
    for day, end in zip(numbers, ends, strict=False):
        work[day].append({whose: Counter(end[whose]) - Counter(starts[day].get(whose, {})) for whose in end})
    by_tenant: dict[str, list[DayUsage]] = defaultdict(list)
    for day in sorted(work):
        for whose, counts in added(work[day]).items():
            if counts:
                by_tenant[whose].append(_day_usage(day, whose, counts, by_tenant[whose]))
    rows = (each for own in by_tenant.values() for each in own)
    return Usage(sorted(rows, key=lambda each: (each.day, -each.dollars, -each.tokens, -each.store_writes)))


async def _totals(log: Log, generations: Generations) -> Totals:
    return {
        tenant_id: {
            name.removeprefix(BY_TRIGGER): n for name, n in counts.items() if name.startswith(BY_TRIGGER)
        }
        for tenant_id, counts in (await counts_by_tenant(log, generations)).items()
    }


def _only(tenant_id: str | None, totals: Totals) -> Totals:
    return totals if tenant_id is None else {tenant_id: totals.get(tenant_id, {})}


def _day_usage(day: int, tenant_id: str, counts: Mapping[str, int], earlier: Sequence[DayUsage]) -> DayUsage:
    figures: dict[str, Counter[str]] = defaultdict(Counter)
    for key, amount in sorted(counts.items()):
        trigger, _, name = key.partition(":")
        figures[trigger][name] = amount
    whole, parts = (
        _work(sum(figures.values(), Counter())),
        {name: _work(each) for name, each in figures.items()},
    )
    rose = list(_rises(whole, parts, earlier)) if earlier else []
    date = to_datetime(day * DAY).date()
    return DayUsage(**asdict(whole), day=date, tenant_id=tenant_id, by_trigger=parts, rose=rose)


def _work(counts: Counter[str]) -> Work:
    turns, writes, dollars = counts["turns"], counts["store_writes"], counts["nanodollars"] / NANO
    return Work(
        turns,
        counts["windows"],
        counts["model_calls"],
        counts["tokens"],
        dollars,
        writes,
        ratio(writes, turns),
    )


def _rises(whole: Work, parts: Mapping[str, Work], earlier: Sequence[DayUsage]) -> Iterator[Rise]:
    """A bill is compared day for day, and writes turn for turn."""

    def risen(
        figure: Literal["tokens", "dollars", "write_amplification"], name: str, now: int, before: int
    ) -> Iterator[Rise]:
        """`now` and `before` are how many days or turns the figure is spread over."""
        usual = sum(getattr(each, name) for each in earlier) / before if before else 0
        if now and before and 0 < getattr(whole, name) >= RISE * usual * now:

            def gain(trigger: str) -> float:
                was = sum(getattr(each.by_trigger.get(trigger), name, 0) for each in earlier)
                return float(getattr(parts[trigger], name) / now - was / before)

            yield Rise(figure, usual, max(parts, key=gain))

    yield from risen("tokens", "tokens", 1, len(earlier))
    yield from risen("dollars", "dollars", 1, len(earlier))
    yield from risen("write_amplification", "store_writes", whole.turns, sum(each.turns for each in earlier))
