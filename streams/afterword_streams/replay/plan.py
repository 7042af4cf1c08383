"""Where a new generation starts. Nothing is written here."""

import json
from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword_streams.log.generations import Build, Generations, Selection, Source, Trial
from afterword_streams.log.items import decode_window
from afterword_streams.log.protocol import Log, Span, record_at
from afterword_streams.log.topics import STAGES, Generation, StageName, Topics
from afterword_streams.transfer.copying import offsets

REPLAYED_SHARE = 13 / 14
"""The share of the retention that is replayed. Older records might expire first, so their memories are copied."""

_READER: dict[Source, StageName] = {
    "turns": "intake",
    "windows": "extract",
    "extractions": "consolidate",
    "memories": "consolidate",
}


async def plan(
    log: Log,
    generations: Generations,
    source: Source,
    selection: Selection,
    now_us: int,
    retention_us: int,
    trial: Trial | None = None,
) -> Build:
    parent, reader = generations.topics(), _READER[source]
    topics = [topic for topic in parent.inputs(reader) if topic != parent.commands]
    handled = {topic: await offsets(log, parent, reader, topic) for topic in topics}
    starts = {parent.commands: await offsets(log, parent, "consolidate", parent.commands)}
    if source == "memories":
        starts |= handled
    elif source != "turns":
        [topic], floor_us = topics, now_us - int(retention_us * REPLAYED_SHARE)
        starts[topic] = [
            min(offset, await log.offset_at(topic, partition, floor_us))
            for partition, offset in enumerate(handled[topic])
        ]
    if not trial:  # A trial leaves the live generation its backlog and its counts.
        await _refuse_if_behind(log, parent, reader, topics)
    return Build(
        generation=_child(parent.generation, max(generations.builds) + 1, reader),
        state="building",
        parent=parent.generation.number,
        source=source,
        selection=selection,
        starts=starts,
        unread_turns=await _unread_turns(log, generations, starts[parent.windows])
        if source == "windows" and not trial
        else 0,
        trial=trial,
    )


async def plan_copy(log: Log, generations: Generations, trial: Trial) -> Build:
    """It has `extractions` of its own, and never reads them, so it holds back the trimming of no other's."""
    parent = generations.topics()
    own = _child(parent.generation, max(generations.builds) + 1, "extract")
    starts = {parent.commands: await offsets(log, parent, "consolidate", parent.commands)}
    return Build(own, "building", parent.generation.number, "memories", starts=starts, trial=trial)


def plan_layout(generations: Generations, partitions: int) -> Build:
    """A generation with another partition count shares no stage, and is told where to start when it is promoted."""
    number = max(generations.builds) + 1
    own = Generation(number, number, number, number, layout=number)
    return Build(own, "building", generations.live.generation, "memories", partitions=partitions)


def _child(parent: Generation, number: int, first: StageName) -> Generation:
    own = STAGES[STAGES.index(first) : -1]
    return replace(parent, number=number, **dict.fromkeys(own, number))


async def _refuse_if_behind(log: Log, parent: Topics, reader: StageName, topics: Collection[str]) -> None:
    """Unfinished work that is older than every replayable record would be missing from the new generation."""
    oldest, cut = [], False
    for topic in topics:
        for partition in range(await log.partitions(topic)):
            start = (await log.span(topic, partition)).start
            cut = cut or start > 0
            if record := await record_at(log, topic, partition, start):
                oldest.append(record.timestamp)
    for stage in STAGES[STAGES.index(reader) + 1 :] if cut else ():
        topic = parent.inputs(stage)[-1]
        for partition, offset in enumerate(await offsets(log, parent, stage, topic)):
            record = await record_at(log, topic, partition, offset)
            if record and record.key and all(record.timestamp < each for each in oldest):
                raise Misconfigured(
                    f"tenant {json.loads(record.key)[0]} has unfinished work in {topic} that is older than all that"
                    " can be replayed; let it catch up first, or replay from a later topic"
                )


async def _unread_turns(log: Log, generations: Generations, starts: list[int]) -> int:
    """How many of the turns that the parent's extractor has finished lie before `starts`."""
    parent = generations.topics()
    counts: Counter[str] = Counter()
    for partition, checkpoint in (await log.checkpoints(parent.group("extract"), parent.windows)).items():
        counts.update(checkpoint.counts)
        async for batch in log.read(parent.windows, partition, Span(starts[partition], checkpoint.resume)):
            windows = {
                window.id: window
                for record in batch.records
                if (window := decode_window.unless_damaged(record))
                and not window.attempt
                and checkpoint.has_counted(window.scope, record.offset, window.backfill)
            }
            counts["extracted"] -= sum(window.turn_count for window in windows.values())
    skipped = sum(amount for key, amount in counts.items() if key.startswith("skipped:"))
    own = counts["extracted"] + skipped + counts["turns_dead"] - counts["turns_retried"]
    return max(0, own + generations.builds[parent.generation.extract].unread_turns)
