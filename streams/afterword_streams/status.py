"""Where every turn is, worked out from the stages' checkpoints. It needs no running worker."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from afterword.status import Status as Status
from afterword_extractors.llm.usage import NANO
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Checkpoint, Log
from afterword_streams.log.topics import STAGES, StageName, Topics

_COSTS = (
    *("model_calls", "tokens", "token_details", "nanodollars", "claims", "refused"),
    *("operations", "store_writes", "fresh_windows", "fresh_ms", "by"),
)
_GAUGES = ("open_", "store_applied", "store_lineage", "store_last_")


@dataclass
class Reading:
    """The sums over all partitions at one moment."""

    counts: Counter[str] = field(default_factory=Counter)
    lag: Counter[StageName] = field(default_factory=Counter)
    """Records that each stage has yet to finish."""
    waiting_on: dict[StageName, str] = field(default_factory=dict)
    generation: int = 1
    waiting_tenants: dict[str, str] = field(default_factory=dict)
    backfill_lag: Counter[StageName] = field(default_factory=Counter)

    def since(self, earlier: "Reading") -> "Reading":
        return replace(self, counts=self.counts - earlier.counts)

    def of(self, stages: Collection[StageName]) -> "Reading":
        """What some of the stages counted."""
        counts: Counter[str] = Counter()
        for key, amount in self.counts.items():
            stage, _, name = key.partition("/")
            counts[name] += amount * (stage in stages)
        return replace(self, counts=counts)


async def take_reading(log: Log, topics: Topics, *, with_lag: bool = True) -> Reading:
    """Sums the checkpoints of these topics' stages. `read_generation` adds the counts of earlier generations.

    The lag costs two requests for each partition.
    """
    reading = Reading(generation=topics.generation.number)
    # Last stage first: a turn that moves on meanwhile is then seen as waiting, never counted twice.
    for stage in reversed(STAGES):
        for topic in topics.inputs(stage):
            checkpoints = await log.checkpoints(topics.group(stage), topic)
            for partition in range(await log.partitions(topic)):
                checkpoint = checkpoints.get(partition, Checkpoint())
                for tally in (checkpoint.counts, checkpoint.snapshot):
                    reading.counts.update(tally)
                    reading.counts.update({f"{stage}/{key}": amount for key, amount in tally.items()})
                if with_lag:
                    span = await log.span(topic, partition)
                    reading.lag[stage] += max(0, span.end - max(span.start, checkpoint.through))
                    reading.backfill_lag[stage] += max(
                        0, checkpoint.live_through - max(span.start, checkpoint.through)
                    )
                _note_waits(reading, stage, checkpoint)
    return reading


def _note_waits(reading: Reading, stage: StageName, checkpoint: Checkpoint) -> None:
    if checkpoint.waiting_on:
        reading.waiting_on[stage] = checkpoint.waiting_on
    for cause, tenants in checkpoint.waiting_tenants.items():
        reading.waiting_on.setdefault(stage, cause)
        reading.waiting_tenants.update(dict.fromkeys(tenants, cause))


async def read_generation(
    log: Log, generations: Generations, number: int | None = None, *, with_lag: bool = True
) -> Reading:
    """Of the live generation, unless another is named."""
    topics = generations.topics(number)
    reading = await take_reading(log, topics, with_lag=with_lag)
    reading.counts["extracted"] += generations.builds[topics.generation.extract].unread_turns
    reading.counts.update(generations.builds[topics.generation.intake].carried)
    if reading.generation == generations.live.generation:
        reading.counts.update(generations.live.counts)
    return reading


def continued_costs(old: Reading, new: Reading) -> dict[str, int]:
    """What to add to a promoted generation's counts, so that its totals of cost continue the old one's."""
    keys = {key for key in (*old.counts, *new.counts) if key.partition(":")[0] in _COSTS}
    earlier_turns = old.counts["turns"] + old.counts["earlier_turns"] - new.counts["turns"]
    return {key: old.counts[key] - new.counts[key] for key in sorted(keys)} | {"earlier_turns": earlier_turns}


def continued_totals(old: Counter[str], new: Counter[str], carried: Mapping[str, int]) -> dict[str, int]:
    """What a generation must carry to have all the old one's totals. `new` includes what it has `carried` so far."""
    names = (name for name in sorted({*old, *new}) if "/" not in name.removeprefix("intake/"))
    gaps = {name: old[name] - new[name] + carried.get(name, 0) for name in names}
    return {name: gap for name, gap in gaps.items() if gap and not name.startswith(_GAUGES)}


def summarise(reading: Reading) -> Status:
    counts = reading.counts
    skipped, windows, dead = (_labelled(counts, name) for name in ("skipped", "windows", "dead_letters"))
    # What intake sent again after a crash reaches the windower twice, and is skipped as a repeat.
    accepted = max(counts["turns"], counts["received"])
    turns = accepted - sum(skipped.values()) + sum(_labelled(counts, "intake/skipped").values())
    # A replay may succeed with a dead-lettered window and with its retry. Those turns must count once.
    # So may it with a turn, whose retry is then skipped as a repeat.
    unretried = counts["turns_dead"] - counts["turns_retried"]
    turns += (needless := min(max(0, -unretried), counts["received_again"]))
    dead_lettered, extracted = max(0, unretried), counts["extracted"] + min(0, unretried) + needless
    paid_turns, tokens = counts["turns"] + counts["earlier_turns"], _labelled(counts, "tokens")
    refused, dollars = _labelled(counts, "refused"), counts["nanodollars"] / NANO
    costs = {"model_calls": counts["model_calls"], "tokens": sum(tokens.values()), "dollars": dollars}
    fates = {
        "merged": counts["operations:update"],
        "superseded": counts["operations:supersede"],
        "refused": sum(refused.values()),
    }
    unread = max(0, turns - extracted - dead_lettered)
    return Status(
        generation=reading.generation,
        turns=turns,
        open_turns=counts["open_turns"],
        waiting=max(0, unread - counts["open_turns"]),
        extracted=extracted,
        dead_lettered=dead_lettered,
        skipped=sum(skipped.values()),
        skipped_by_reason=skipped,
        rejected=sum(_labelled(counts, "intake/dead_letters").values()),
        dead_letters=sum(dead.values()),
        dead_letters_by_reason=dead,
        expired_unread=counts["expired_unread"],
        open_windows=counts["open_windows"],
        open_window_bytes=counts["open_bytes"],
        windows=sum(windows.values()),
        windows_by_trigger=windows,
        model_calls=counts["model_calls"],
        model_tokens=tokens,
        model_token_details=_labelled(counts, "token_details"),
        model_cost_dollars=dollars,
        claims=counts["claims"],
        refused_by_reason=refused,
        commands_refused_by_reason=_labelled(counts, "commands_refused"),
        operations=_labelled(counts, "operations"),
        store_writes=counts["store_writes"],
        write_amplification=ratio(counts["store_writes"], paid_turns),
        per_turn={name: ratio(amount, paid_turns) or 0 for name, amount in costs.items()},
        claims_per_memory=ratio(counts["claims"], counts["operations:add"]),
        shares={name: ratio(n, counts["claims"] + fates["refused"]) or 0 for name, n in fates.items()},
        mean_freshness_seconds=ratio(counts["fresh_ms"] / 1000, counts["fresh_windows"]),
        lag={stage: reading.lag[stage] for stage in STAGES},
        waiting_on=dict(reading.waiting_on.items()),
        waiting_tenants=dict(sorted(reading.waiting_tenants.items())),
        unread_namespace=counts["unread_namespace"],
        paid_turns=paid_turns,
        backfill_waiting=min(unread, max(0, counts["backfill_turns"] - counts["backfill_read"])),
        backfill_lag={stage: records for stage, records in reading.backfill_lag.items() if records},
    )


def ratio(amount: float, base: float) -> float | None:
    return float(f"{amount / base:.4g}") if base > 0 else None


def _labelled(counts: Mapping[str, int], name: str) -> dict[str, int]:
    prefix = name + ":"
    return {key.removeprefix(prefix): n for key, n in sorted(counts.items()) if key.startswith(prefix) and n}
