"""Each tenant's work by day and trigger.

The stages commit running totals by tenant and trigger with their checkpoints. Once a UTC day, the first process that
runs a stage copies those to the `usage` topic. A day's work is the difference to the next copy, so it is as exact as
`afterword status`, and leaves out replays as that does.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import asdict

from afterword.times import DAY, to_datetime
from afterword.usage import DayUsage, Rise, Usage, Work
from afterword_extractors.llm.usage import NANO
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Codec, Log, Outgoing, encode, record_at
from afterword_streams.runtime.tally import BY_TRIGGER
from afterword_streams.status import ratio
from afterword_streams.tenant_status import counts_by_tenant

RISE = 1.5

Totals = dict[str, dict[str, int]]
"""By tenant, and then by `trigger:figure`."""


class DayStart(msgspec.Struct, tag="day-start.v1"):
    day: int
    totals: Totals


_decode = Codec(msgspec.json.Decoder(DayStart))


async def begin_day(log: Log, generations: Generations, now_us: int) -> None:
    """Call it before any work of a day. It does nothing if another process already has."""
    topic, day = generations.topics().usage, now_us // DAY
    last = await record_at(log, topic, 0, end - 1) if (end := await log.end(topic, 0)) else None
    if not (last and (noted := _decode.unless_damaged(last)) and noted.day >= day):
        await log.append(topic, [Outgoing(0, b"", encode(DayStart(day, await _totals(log, generations))))])


async def read_usage(
    log: Log, generations: Generations, now_us: int, days: int, tenant_id: str | None = None
) -> Usage:
    """Of today and the days before it, for one tenant or for all."""
    topic, first = generations.topics().usage, now_us // DAY - days + 1
    starts: dict[int, Totals] = {}
    # A day earlier, since the log's clock is not the workers'.
    async for each in _decode.all_in(log, topic, 0, await log.offset_at(topic, 0, (first - 1) * DAY)):
        if each.day >= first:
            starts.setdefault(each.day, _only(tenant_id, each.totals))
    numbers = sorted(starts)
    ends = [*(starts[day] for day in numbers[1:]), _only(tenant_id, await _totals(log, generations))]
    by_tenant: dict[str, list[DayUsage]] = defaultdict(list)
    for day, end in zip(numbers, ends, strict=False):
        for whose, counts in end.items():
            if worked := Counter(counts) - Counter(starts[day].get(whose, {})):
                by_tenant[whose].append(_day_usage(day, whose, worked, by_tenant[whose]))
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

            def added(trigger: str) -> float:
                was = sum(getattr(each.by_trigger.get(trigger), name, 0) for each in earlier)
                return float(getattr(parts[trigger], name) / now - was / before)

            yield Rise(figure, usual, max(parts, key=added))

    yield from risen("tokens", "tokens", 1, len(earlier))
    yield from risen("dollars", "dollars", 1, len(earlier))
    yield from risen("write_amplification", "store_writes", whole.turns, sum(each.turns for each in earlier))
