"""Waiting until a generation's own stages have caught up with the live one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from afterword_core.records import Tick
from afterword_streams.log.barrier import Excused, settled, until
from afterword_streams.log.generations import Build
from afterword_streams.log.protocol import Checkpoint, Outgoing, encode
from afterword_streams.log.topics import StageName
from afterword_streams.runtime.context import Context

SEEDED = "seeded"
"""This key in a checkpoint's counts says that the partition's carried-over memories are written."""


@dataclass
class CatchUp:
    context: Context
    build: Build
    excused: Excused

    @property
    def own(self) -> tuple[StageName, ...]:
        """The stages that it does not share with the live generation. A trial's copy extracts nothing."""
        if self.build.trial and self.build.trial.promotion:
            return ("consolidate",)
        return self.build.generation.apart_from(self.context.generations.topics().generation)

    async def wait(self) -> None:
        if self.build.state == "building":
            await until(self._is_seeded)
        for _ in range(2):  # The second pass covers what came in during the first.
            await self.settle(self.own)

    async def settle(self, stages: Sequence[StageName]) -> None:
        log, topics, now_us = self.context.log, self.context.topics, self.context.clock()
        if "window" in stages:
            await settled(log, topics, ["intake"])
            tick = encode(Tick(replayed_until_us=now_us))
            await log.append(
                topics.log, [Outgoing(each, b"", tick) for each in range(self.context.partitions)]
            )
        await settled(log, topics, stages, excused=self.excused, backfill=False)
        if self.build.state == "building" or self.build.trial:
            for stage in stages:
                topic = topics.inputs(stage)[-1]
                ends = await log.ends(topic, range(await log.partitions(topic)))
                await until(partial(self._has_redone_backfill, stage, ends))

    async def _has_redone_backfill(self, stage: StageName, ends: dict[int, int]) -> bool:
        """As much of it as the live generation has read. The rest stays queued."""
        context, live = self.context, self.context.generations.topics()
        topic = context.topics.inputs(stage)[-1]
        queued = {} if self.build.trial else await context.log.checkpoints(live.group(stage), topic)
        for partition, own in (await context.log.checkpoints(context.topics.group(stage), topic)).items():
            theirs = {e.whose: e.offset for e in queued.get(partition, Checkpoint()).aside if e.backfill}
            for cursor in (each for each in own.aside if each.backfill):
                due = next(
                    (theirs[each] for each in cursor.whose.widening if each in theirs), ends[partition]
                )
                whose = cursor.tenant_id
                waits = whose and (self.excused(whose, None) or context.backfill_wait(whose))
                if cursor.offset < min(due, ends[partition]) and not waits:
                    return False
        return True

    async def _is_seeded(self) -> bool:
        topics = self.context.topics
        checkpoints = await self.context.log.checkpoints(topics.group("consolidate"), topics.commands)
        return sum(SEEDED in each.counts for each in checkpoints.values()) == self.context.partitions
