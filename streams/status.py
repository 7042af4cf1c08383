"""Where every turn is, worked out from the stages' checkpoints. It needs no running worker."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from streams.log import Checkpoint, Log
from streams.topics import STAGES, StageName, Topics

POLL_SECONDS = 0.05


@dataclass
class Reading:
    """The sums over all partitions at one moment."""

    counts: Counter[str] = field(default_factory=Counter)
    lag: Counter[StageName] = field(default_factory=Counter)
    """Records that each stage has yet to finish."""
    waiting_on: dict[StageName, str] = field(default_factory=dict)

    def since(self, earlier: "Reading") -> "Reading":
        return Reading(self.counts - earlier.counts, self.lag, self.waiting_on)


class Status(msgspec.Struct):
    turns: int
    """Accepted, and not skipped since: `open_turns + waiting + extracted + dead_lettered`."""
    open_turns: int
    waiting: int
    extracted: int
    dead_lettered: int
    skipped: int
    skipped_by_reason: dict[str, int]
    rejected: int
    dead_letters: int
    dead_letters_by_reason: dict[str, int]
    expired_unread: int
    open_windows: int
    open_window_bytes: int
    windows: int
    windows_by_trigger: dict[str, int]
    model_calls: int
    model_tokens: dict[str, int]
    claims: int
    refused_by_reason: dict[str, int]
    commands_refused_by_reason: dict[str, int]
    operations: dict[str, int]
    store_writes: int
    write_amplification: float | None
    lag: dict[StageName, int]
    waiting_on: dict[StageName, str]


async def take_reading(log: Log, topics: Topics) -> Reading:
    reading = Reading()
    # Last stage first: a turn that moves on meanwhile is then seen as waiting, never counted twice.
    for stage in reversed(STAGES):
        for topic in topics.inputs(stage):
            checkpoints = await log.checkpoints(topics.group(stage), topic)
            for partition in range(await log.partitions(topic)):
                checkpoint, span = checkpoints.get(partition, Checkpoint()), await log.span(topic, partition)
                for tally in (checkpoint.counts, checkpoint.snapshot):
                    reading.counts.update(tally)
                    reading.counts.update({f"{stage}/{key}": amount for key, amount in tally.items()})
                reading.lag[stage] += max(0, span.end - max(span.start, checkpoint.through))
                if checkpoint.waiting_on:
                    reading.waiting_on[stage] = checkpoint.waiting_on
    return reading


def summarise(reading: Reading) -> Status:
    counts = reading.counts
    skipped, windows, dead = (_labelled(counts, name) for name in ("skipped", "windows", "dead_letters"))
    # What intake sent again after a crash reaches the windower twice, and is skipped as a repeat.
    accepted = max(counts["turns"], counts["received"])
    turns = accepted - sum(skipped.values()) + sum(_labelled(counts, "intake/skipped").values())
    dead_lettered = max(0, counts["turns_dead"] - counts["turns_retried"])
    return Status(
        turns=turns,
        open_turns=counts["open_turns"],
        waiting=max(0, turns - counts["open_turns"] - counts["extracted"] - dead_lettered),
        extracted=counts["extracted"],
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
        model_tokens=_labelled(counts, "tokens"),
        claims=counts["claims"],
        refused_by_reason=_labelled(counts, "refused"),
        commands_refused_by_reason=_labelled(counts, "commands_refused"),
        operations=_labelled(counts, "operations"),
        store_writes=counts["store_writes"],
        write_amplification=round(counts["store_writes"] / counts["turns"], 4) if counts["turns"] else None,
        lag={stage: reading.lag[stage] for stage in STAGES},
        waiting_on=reading.waiting_on,
    )


async def passed(log: Log, topics: Topics, stage: StageName, topic: str) -> None:
    """Wait until a stage has finished all that one of its inputs holds now."""
    ends = [await log.end(topic, partition) for partition in range(await log.partitions(topic))]
    while True:
        checkpoints = await log.checkpoints(topics.group(stage), topic)
        if all(checkpoints.get(partition, Checkpoint()).through >= end for partition, end in enumerate(ends)):
            return
        await asyncio.sleep(POLL_SECONDS)


async def settled(log: Log, topics: Topics) -> None:
    """Wait until all that was published before the call is in the store, or in an open window."""
    for stage in STAGES:
        for topic in topics.inputs(stage):
            await passed(log, topics, stage, topic)


def _labelled(counts: Mapping[str, int], name: str) -> dict[str, int]:
    prefix = name + ":"
    return {key.removeprefix(prefix): n for key, n in sorted(counts.items()) if key.startswith(prefix) and n}
