"""Sending the live generation's unfinished work to a generation with another partition count."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope, Turn, Window
from afterword_core.records import Extraction, LogItem, Merge, Said, Tick
from afterword_core.turns import TurnId
from afterword_streams.dead_letters import open_letters
from afterword_streams.extract import output
from afterword_streams.log import late
from afterword_streams.log.commands import Moved
from afterword_streams.log.items import decode_extraction, decode_item, decode_window, for_another_log
from afterword_streams.log.protocol import Checkpoint, Codec, Span, addressed, record_at
from afterword_streams.log.topics import StageName
from afterword_streams.runtime.containment import Position, dead_letter, send_dead_letters
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import EXPIRED, Lease, report_expired
from afterword_streams.runtime.outputs import Describe
from afterword_streams.runtime.tally import GAUGE, Tally, TenantCounts, added
from afterword_streams.runtime.tasks import all_finished
from afterword_streams.trace.gather import other_layouts, windows_of
from afterword_streams.transfer.copying import offsets, transfer, unapplied
from afterword_streams.window import stage as window_stage
from afterword_streams.window.hearing import was_a_repeat

T = TypeVar("T")
_Work = LogItem | Window | Extraction | Moved

_READERS = 16


class Leftovers:
    def __init__(self, live: Context, target: Context) -> None:
        self._live, self._target, self._log = live, target, live.log
        self.corrections = Tally()
        """By tenant, what to add to the live counts so that no turn is counted twice or never."""
        self.resumed_at: dict[str, list[int]] = {}
        self._dead: set[tuple[int, int]] = set()
        """The partitions and offsets of `log` that are counted as dead letters."""
        self.of_no_tenant: Counter[str] = Counter()
        """What to add to the totals alone, as for records that could not move, being damaged or expired."""

    async def prepare(self) -> None:
        """All that can be done before the pause. The target's stages will skip what its topics now hold."""
        stages: tuple[StageName, ...] = ("window", "extract", "consolidate")
        for stage in stages:
            topic = self._target.topics.inputs(stage)[-1]
            ends = await self._log.ends(topic, range(self._target.partitions))
            self.resumed_at[topic] = [ends[each] for each in sorted(ends)]
            await self._start_at(stage, topic, self.resumed_at[topic])
        await self._live.ledger.refresh_heard()
        await self._of_each_partition("window", self._recall_windows)
        await self._of_each_partition("extract", self._recall_extractions)

    async def send_turns(self) -> None:
        """Open windows, sealed ones and extractions. Intake will go on where the live one is."""
        live = self._live.topics
        await self._live.ledger.refresh()
        letters = (each.content for each in await open_letters(self._live))
        self._dead = {(each.partition, each.offset) for each in letters if each.topic == live.log}
        await self._live.ledger.refresh_heard()
        await self._send(self._target.topics.extractions, self._late_extractions())
        for topic in live.inputs("intake"):
            starts = await offsets(self._log, live, "intake", topic)
            for partition, checkpoint in (await self._log.checkpoints(live.group("intake"), topic)).items():
                starts[partition] = checkpoint.offset  # Even if it has expired, which intake then reports.
            await self._start_at("intake", topic, starts)
        await self._of_each_partition("window", self._send_open_turns)
        await self._of_each_partition("extract", self._send_windows)
        await self._of_each_partition("consolidate", self._send_extractions)
        await self._send(self._target.topics.windows, self._late_windows())

    async def send_moves(self, starts: Sequence[int]) -> None:
        """Memories on their way to a merged user's account. The argument is that of `unapplied`."""
        number = self._target.topics.generation.number
        commands = unapplied(self._log, self._live.generations, starts)
        await self._send(
            self._target.topics.commands,
            (
                replace(each, generation=number, built=[])
                async for each in commands
                if isinstance(each, Moved)
            ),
        )

    async def _late_extractions(self) -> AsyncIterator[Extraction]:
        async for found in self._written_late(self._target.topics.extractions, decode_extraction):
            if found.window_offset != output.MOVED:
                yield replace(found, window_offset=output.MOVED)

    async def _late_windows(self) -> AsyncIterator[Window]:
        """Those with a turn that the live generation has not sealed. Their sealer would skip that turn as a repeat."""
        live, seen = self._live, set()
        async for window in self._written_late(self._target.topics.windows, decode_window):
            sealed = window_stage.sealed_ids(
                live.outputs, live.topics.windows, (window.scope, window.session_id)
            )
            is_needed = any(each.id not in sealed and each.offset != output.MOVED for each in window.turns)
            if is_needed and window.id not in seen:
                seen.add(window.id)
                yield for_another_log(late.as_late(window))

    async def _written_late(self, topic: str, decode: Codec[T]) -> AsyncIterator[T]:
        """What the target gained after it was last live, as from a worker that was frozen all through that switch."""
        build = self._live.generations.builds[self._target.topics.generation.number]
        for partition, start in enumerate(build.left_at.get(topic, ())):
            async for found in decode.all_in(
                self._log, topic, partition, start, self.resumed_at[topic][partition]
            ):
                yield found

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

        await all_finished(map(one, range(self._live.partitions)))

    async def _send_open_turns(self, partition: int, checkpoint: Checkpoint) -> None:
        await self._recall_windows(partition, checkpoint)
        await self._send(self._target.topics.log, self._open_turns(partition, checkpoint))

    async def _open_turns(self, partition: int, checkpoint: Checkpoint) -> AsyncIterator[_Work]:
        """Below `through`, only the turns that are in no sealed window are still needed."""
        live, sent = self._live, defaultdict[tuple[Scope, str], set[str]](set)
        async for offset, item in self._read("window", partition, checkpoint, decode_item):
            counted = offset < checkpoint.through
            if not isinstance(item, Said):
                if not counted:
                    yield item
                continue
            session, turn, tally = (
                (item.scope, item.session_id),
                live.ledger.recognised(item.scope, item.session_id, item.turn, live.topics.generation.intake),
                self.corrections[item.scope.tenant_id],
            )
            is_edit, sealed_at = bool(TurnId.of(turn.id).version), await self._sealed_at(item, turn)
            if not counted and sealed_at is not None and is_edit:
                tally["received"] += turn.counts and sealed_at == offset
                yield item  # It is skipped there as a repeat, but may yet have to be passed on.
            elif sealed_at is not None:
                tally["turns_retried" if item.attempt else "received"] += not counted and turn.counts
                tally["skipped:repeat"] += not counted and sealed_at != offset
            elif not (counted and (turn.id in sent[session] or was_a_repeat(live.ledger, item.scope, turn))):
                sent[session].add(turn.id)
                was_open = counted and (partition, offset) not in self._dead
                tally["turns_retried" if item.attempt else "received"] -= was_open and turn.counts
                yield item

    async def _sealed_at(self, item: Said, turn: Turn) -> int | None:
        """The offset that a sealed window has for it. An edit may be in any namespace that has its turn, or layout."""
        live, id = self._live, TurnId.of(turn.id)
        heard = live.ledger.rows.heard(item.scope, id.root) if id.version else ()
        for scope in dict.fromkeys(
            [item.scope, *(each for each, _ in heard if each.user == item.scope.user)]
        ):
            sealed = window_stage.sealed_ids(live.outputs, live.topics.windows, (scope, item.session_id))
            if turn.id in sealed:
                return sealed[turn.id]
            for other in other_layouts(live) if id.version else ():
                if any(
                    t.id == turn.id
                    for each in await windows_of(other, scope, item.session_id)
                    for t in each.turns
                ):
                    return output.MOVED
        return None

    async def _send_windows(self, partition: int, checkpoint: Checkpoint) -> None:
        await self._recall_extractions(partition, checkpoint)
        # It shows some of the windows that were extracted behind an unfinished one. `_windows` counts them all.
        self.of_no_tenant.subtract(checkpoint.snapshot)
        await self._send(self._target.topics.windows, self._windows(partition, checkpoint))

    async def _windows(self, partition: int, checkpoint: Checkpoint) -> AsyncIterator[Window]:
        outputs, topics, sent = self._live.outputs, self._live.topics, set[str]()
        async for offset, read in self._read("extract", partition, checkpoint, decode_window):
            window = late.marked(read, self._live.generations, topics, partition, offset)
            if checkpoint.has_counted(window.scope, offset, window.backfill):
                continue
            if (key := output.window_key(window.id, window.attempt)) in sent:
                continue
            if not (found := outputs.get(topics.extractions, key)):
                sent.add(key)
                yield for_another_log(window)
            else:
                counts = output.decode_written(found[0]).counts_at(offset, window)
                self.corrections[window.scope.tenant_id].update(late.counted_once(counts, window))

    async def _send_extractions(self, partition: int, checkpoint: Checkpoint) -> None:
        found = self._read("consolidate", partition, checkpoint, decode_extraction)
        await self._send(
            self._target.topics.extractions,
            (
                replace(each, window_offset=output.MOVED)
                async for offset, each in found
                if not checkpoint.has_counted(_account(each), offset, each.backfill)
            ),
        )

    async def _recall_windows(self, partition: int, checkpoint: Checkpoint) -> None:
        topics, describe = self._live.topics, partial(window_stage.output_in, self._live, partition)
        await self._recall(topics.log, topics.windows, describe, partition, checkpoint)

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
            self.of_no_tenant[EXPIRED] += expired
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
                        self.of_no_tenant[f"dead_letters:{error.reason}"] += 1

    async def _send(self, topic: str, records: AsyncIterator[_Work]) -> None:
        async def append(lot: list[_Work]) -> None:
            partitions = self._target.partitions
            await self._log.append(
                topic, [addressed(scope, partitions, each) for each in lot if (scope := _owner(each))]
            )

        await transfer(records, self._target.ledger, append)


def _owner(item: _Work) -> Scope | None:
    """The scope on whose partition it belongs. None for a tick that only moves the clock."""
    match item:
        case Tick():
            return None
        case Merge():
            return item.former
        case Extraction():
            return _account(item)
        case Moved():
            return item.account
    return item.scope


def _account(found: Extraction) -> Scope:
    return replace(found.scope, user_id=found.moved_to or found.scope.user_id)
