"""Sending the live generation's unfinished work to a generation with another partition count."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope, Window
from afterword_core.records import Boundary, Extraction, Said, Tick
from afterword_streams.dead_letters import Position, dead_letter, send_dead_letters
from afterword_streams.extract import output
from afterword_streams.log.protocol import Checkpoint, Codec, Span, addressed, record_at
from afterword_streams.log.resending import Inner, for_another_log, without_removed
from afterword_streams.log.topics import StageName
from afterword_streams.replay.in_transit import in_transit
from afterword_streams.replay.plan import offsets
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import EXPIRED, Lease, report_expired
from afterword_streams.runtime.outputs import Describe
from afterword_streams.runtime.tenant_counts import GAUGE, TenantCounts, added, tallies
from afterword_streams.window import stage as window_stage

T = TypeVar("T")

_READERS = 16
_RECORDS_PER_APPEND = 1000


class Leftovers:
    def __init__(self, live: Context, target: Context) -> None:
        self._live, self._target, self._log = live, target, live.log
        self.corrections = tallies()
        """By tenant, what to add to the live counts so that no turn is counted twice or never."""
        self.finished = tallies()
        """By tenant, the counts of windows that were extracted behind an unfinished one. The totals have them."""
        self.unread: Counter[str] = Counter()
        """The counts of the records that could not move, being damaged or expired."""

    async def prepare(self) -> None:
        """All that can be done before the pause. The target's stages will skip what its topics now hold."""
        stages: tuple[StageName, ...] = ("window", "extract", "consolidate")
        for stage in stages:
            topic = self._target.topics.inputs(stage)[-1]
            ends = await self._log.ends(topic, range(self._target.partitions))
            await self._start_at(stage, topic, [ends[each] for each in sorted(ends)])
        await self._of_each_partition("window", self._recall_windows)
        await self._of_each_partition("extract", self._recall_extractions)

    async def send_turns(self) -> None:
        """Open windows, sealed ones and extractions. Intake will go on where the live one is."""
        live = self._live.topics
        for topic in live.inputs("intake"):
            starts = await offsets(self._log, live, "intake", topic)
            for partition, checkpoint in (await self._log.checkpoints(live.group("intake"), topic)).items():
                starts[partition] = checkpoint.offset  # Even if it has expired, which intake then reports.
            await self._start_at("intake", topic, starts)
        await self._of_each_partition("window", self._send_open_turns)
        await self._of_each_partition("extract", self._send_windows)
        await self._of_each_partition("consolidate", self._send_extractions)

    async def send_moves(self, unapplied: Sequence[int]) -> None:
        """Memories on their way to a merged user's account. The argument is that of `in_transit`."""
        live, number = self._live, self._target.topics.generation.number
        moves = in_transit(self._log, live.generations, live.erasures, unapplied)
        await self._send(
            self._target.topics.commands,
            ((each.account, replace(each, generation=number, built=[])) async for each in moves),
        )

    async def _start_at(self, stage: StageName, topic: str, starts: Sequence[int]) -> None:
        topics = self._target.topics
        group = topics.group(stage)
        found = await self._log.checkpoints(group, topic)
        for partition, offset in enumerate(starts):
            before = found.get(partition, Checkpoint())
            counts = TenantCounts(self._log, topics.tenant_counts, group, topic, partition)
            nothing_open = {
                tenant_id: gauges
                for tenant_id, tally in (await counts.read(before)).items()
                if (gauges := {name: 0 for name, n in tally.items() if n and name.startswith(GAUGE)})
            }
            tenants = added([before.tenants, nothing_open])
            checkpoint = Checkpoint(offset, offset, before.counts, tenants=tenants, chain=before.chain)
            await self._log.commit(group, topic, partition, await counts.fitted(checkpoint))

    async def _of_each_partition(
        self, stage: StageName, work: Callable[[int, Checkpoint], Awaitable[None]]
    ) -> None:
        topics, readers = self._live.topics, asyncio.Semaphore(_READERS)
        found = await self._log.checkpoints(topics.group(stage), topics.inputs(stage)[-1])

        async def one(partition: int) -> None:
            async with readers:
                await work(partition, found.get(partition, Checkpoint()))

        everyone = map(one, range(self._live.partitions))
        for outcome in await asyncio.gather(*everyone, return_exceptions=True):
            if outcome:
                raise outcome

    async def _send_open_turns(self, partition: int, checkpoint: Checkpoint) -> None:
        await self._recall_windows(partition, checkpoint)
        await self._send(self._target.topics.log, self._open_turns(partition, checkpoint))

    async def _open_turns(self, partition: int, checkpoint: Checkpoint) -> AsyncIterator[tuple[Scope, Inner]]:
        """Below `through`, only the turns that are in no sealed window are still needed."""
        live, sent = self._live, defaultdict[tuple[Scope, str], set[str]](set)
        async for offset, item in self._read("window", partition, checkpoint, window_stage.decode_item):
            counted = offset < checkpoint.through
            if not isinstance(item, Said):
                if not counted and (scope := _scope_of(item)):
                    yield scope, item
                continue
            session, turn, tally = (
                (item.scope, item.session_id),
                item.turn,
                self.corrections[item.scope.tenant_id],
            )
            sealed_at = window_stage.sealed_ids(live.outputs, live.topics.windows, session).get(turn.id)
            if sealed_at is not None:
                tally["skipped:repeat"] += not counted and sealed_at != offset
            elif not (counted and turn.id in sent[session]):
                sent[session].add(turn.id)
                tally["turns_retried" if item.attempt else "received"] -= counted and turn.counts
                yield item.scope, item

    async def _send_windows(self, partition: int, checkpoint: Checkpoint) -> None:
        await self._recall_extractions(partition, checkpoint)
        await self._send(self._target.topics.windows, self._windows(partition, checkpoint))

    async def _windows(self, partition: int, checkpoint: Checkpoint) -> AsyncIterator[tuple[Scope, Window]]:
        outputs, topics = self._live.outputs, self._live.topics
        async for offset, window in self._read("extract", partition, checkpoint, window_stage.decode_window):
            if checkpoint.has_counted(window.scope, offset):
                continue
            if not (found := outputs.get(topics.extractions, output.window_key(window.id, window.attempt))):
                yield window.scope, for_another_log(window)
            elif (written := output.decode_written(found[0])).window_offset == offset:
                self.finished[window.scope.tenant_id].update(written.counts)

    async def _send_extractions(self, partition: int, checkpoint: Checkpoint) -> None:
        found = self._read("consolidate", partition, checkpoint, output.decode_extraction)
        owned = ((_owner(each), offset, each) async for offset, each in found)
        await self._send(
            self._target.topics.extractions,
            (
                (scope, each)
                async for scope, offset, each in owned
                if not checkpoint.has_counted(scope, offset)
            ),
        )

    async def _recall_windows(self, partition: int, checkpoint: Checkpoint) -> None:
        topics = self._live.topics
        await self._recall(topics.log, topics.windows, window_stage.output_in, partition, checkpoint)

    async def _recall_extractions(self, partition: int, checkpoint: Checkpoint) -> None:
        topics = self._live.topics
        await self._recall(topics.windows, topics.extractions, output.output_in, partition, checkpoint)

    async def _recall(
        self, source: str, written: str, describe: Describe, partition: int, checkpoint: Checkpoint
    ) -> None:
        """Learn what the stage has written, as a new owner would. A second call reads only what is new."""
        first = await record_at(self._log, source, partition, checkpoint.offset)
        first_us = first.timestamp * 1000 if first else self._live.clock()
        lease = Lease(
            partition, {}, partial(self._log.commit, ""), lambda: None
        )  # With no input, it commits nothing.
        await self._live.outputs.read_back(self._log, written, lease, first_us, describe)

    async def _read(
        self, stage: StageName, partition: int, checkpoint: Checkpoint, decode: Codec[T]
    ) -> AsyncIterator[tuple[int, T]]:
        """The stage will never read these records, so what it would have reported is reported here."""
        topics = self._live.topics
        topic = topics.inputs(stage)[-1]
        kept = await self._log.span(topic, partition)
        if (expired := kept.start - checkpoint.offset) > 0:
            report_expired(topic, partition, expired)
            self.unread[EXPIRED] += expired
        async for batch in self._log.read(
            topic, partition, Span(max(kept.start, checkpoint.offset), kept.end)
        ):
            for record in batch.records:
                try:
                    yield record.offset, decode.read(record)
                except Rejected as error:
                    if record.offset >= checkpoint.through:
                        letter = dead_letter(
                            stage, error, Position(topic, partition, record.offset), record.timestamp * 1000
                        )
                        await send_dead_letters(self._log, topics, [letter])
                        self.unread[f"dead_letters:{error.reason}"] += 1

    async def _send(self, topic: str, records: AsyncIterator[tuple[Scope, Inner]]) -> None:
        waiting: list[tuple[Scope, Inner]] = []
        async for each in records:
            waiting.append(each)
            if len(waiting) >= _RECORDS_PER_APPEND:
                await self._append(topic, waiting)
                waiting = []
        await self._append(topic, waiting)

    async def _append(self, topic: str, records: Sequence[tuple[Scope, Inner]]) -> None:
        erasures, partitions = self._target.erasures, self._target.partitions
        if records:
            await erasures.refresh()
            standing = ((scope, without_removed(each, erasures)) for scope, each in records)
            await self._log.append(
                topic, [addressed(scope, partitions, each) for scope, each in standing if each]
            )


def _scope_of(item: Boundary | Tick) -> Scope | None:
    """None for a tick that only moves the clock."""
    named = item if isinstance(item, Boundary) else item.skipped or item.deleted
    return named.scope if named else None


def _owner(found: Extraction) -> Scope:
    return replace(found.scope, user_id=found.moved_to or found.scope.user_id)
