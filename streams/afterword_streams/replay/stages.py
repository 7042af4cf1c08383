"""The extract and consolidate stages, as a replay runs them."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from afterword.ports import Consent, Findings
from afterword.records import Scope, Window
from afterword_core.entries import Entry, Mention
from afterword_core.records import Extraction
from afterword_core.rules import changes, readings
from afterword_core.rules.merging import origin
from afterword_core.rules.withdrawal import reading_in
from afterword_core.turns import TurnId
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.stage import ConsolidateStage
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.extract.queue import Job
from afterword_streams.extract.stage import ExtractStage
from afterword_streams.log.commands import AnyCommand, Moved
from afterword_streams.log.protocol import Outgoing, partition_of
from afterword_streams.replay.catching_up import SEEDED, CatchUp
from afterword_streams.replay.one_tenant import load_tenant
from afterword_streams.replay.reuse import Reuse
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.runtime.tally import NOBODY, Tally
from afterword_streams.transfer.copying import Holding, Pace, in_snapshot, transfer
from afterword_streams.transfer.tables import Snapshot, TurnResults


class ReplayExtractStage(ExtractStage):
    reuse: Reuse
    pace: Pace

    async def find(self, windows: Sequence[Window], consent: Consent) -> list[Findings]:
        partition = partition_of(windows[0].scope, self.context.partitions)
        reused = [await self.reuse.findings(each, partition, self.fingerprint(each)) for each in windows]
        fresh = [window for window, found in zip(windows, reused, strict=True) if found is None]
        for _ in fresh:
            await self.pace.take(1)
        extracted = iter(await super().find(fresh, consent) if fresh else ())
        return [found or next(extracted) for found in reused]

    async def as_live(self, window: Window, offset: int) -> Extraction | None:
        """What the live generation made of a window, if it has read it."""
        partition = partition_of(window.scope, self.context.partitions)
        return await self._reader.without_call(
            Job(window, offset), lambda kept: self.reuse.findings(kept, partition, None)
        )


class ReplayConsolidateStage(ConsolidateStage):
    catch_up: CatchUp
    pace: Pace
    redone: TurnResults
    """Of its own `extractions`, as far as merges have needed them."""
    live_store: Callable[[], Awaitable[TrackedStore]]
    """For a trial, which would otherwise have to read every tenant's `memories`."""

    async def write(self, writer: MemoryWriter, entries: Sequence[Entry], told: Sequence[Outgoing]) -> None:
        await self.pace.take(len(entries))
        await writer.write(entries, told)

    async def adopted(self, command: AnyCommand) -> AnyCommand:
        """A merge in the parent would otherwise bring its readings of the turns that are redone here."""
        context, build = self.context, self.catch_up.build
        if not isinstance(command, Moved) or command.generation != build.parent or build.source == "memories":
            return command
        await self.redone.load(
            partition := partition_of(command.scope, context.partitions), self._start_of(partition)
        )
        kept = [each for each in command.mentions if not self._dropped(self.redone, command.account, each)]
        return replace(command, mentions=kept)

    async def begin(self, lease: Lease, writer: MemoryWriter) -> None:
        topics, build = self.context.topics, self.catch_up.build
        checkpoint = lease.checkpoints[topics.commands]
        if build.state != "building" or SEEDED in checkpoint.counts:
            return
        await lease.report(topics.extractions, "")
        log, parent = self.context.log, self.generations.topics(build.parent)
        with Snapshot(log, parent.memories) as old, TurnResults(log, topics.extractions) as redone:
            upstream = self.catch_up.own[:-1]
            await self.catch_up.settle(upstream)
            # The second wait lets the replay finish every turn that the snapshot cites before `redone` is read.
            if build.trial:
                store = await self.live_store()
                await load_tenant(log, parent, store, build.trial.tenant_id, old, lease.partition)
            else:
                await old.load(lease.partition)
            await self.context.ledger.refresh()
            await self.catch_up.settle(upstream)
            if build.source != "memories":
                await redone.load(lease.partition, lease.checkpoints[topics.extractions].offset)
                for partition in self._former_partitions(old) - {lease.partition}:
                    await redone.load(partition, self._start_of(partition))
            await self._seed(lease.partition, writer, old, redone)
        tally = Tally()
        tally[NOBODY][SEEDED] = 1
        await Committer("consolidate", self.context, lease).commit(
            Finished(topics.commands, checkpoint, tally)
        )

    def _former_partitions(self, old: Snapshot) -> set[int]:
        """Turns of a former user id are extracted on that id's partition."""
        context = self.context
        former = (each for scope in old.scopes() for each in context.ledger.merges.former(scope))
        return {partition_of(each, context.partitions) for each in former}

    def _start_of(self, partition: int) -> int:
        starts = self.catch_up.build.starts.get(self.context.topics.extractions)
        return starts[partition] if starts else 0

    async def _seed(self, partition: int, writer: MemoryWriter, old: Snapshot, redone: TurnResults) -> None:
        store, written_before = (
            self.store,
            await self.context.log.end(self.context.topics.memories, partition),
        )

        async def carry(holdings: list[Holding]) -> None:
            writes: list[Entry] = []
            for scope, entries in holdings:
                present = await store.entries(scope) if written_before else []
                writes += _carried(scope, entries, present, partial(self._dropped, redone, scope))
            await writer.write(writes)

        await transfer(in_snapshot(old), self.context.ledger, carry, self.pace)

    def _dropped(self, redone: TurnResults, scope: Scope, mention: Mention) -> bool:
        build = self.catch_up.build
        if reading_in(mention):  # A replay may read the turn once, where its parent read it twice.
            return build.source != "memories"
        scope = origin(scope, mention)
        selected = build.selection.covers_any(self.context.ledger.merges.onward(scope), mention.said_us)
        turn_id = mention.claim.evidence.event_id if mention.claim else readings.turn_of(mention)
        if not (turn_id and selected):
            return False
        # The parts of a split turn have ids such as "a/0", and the last keeps "a".
        if not (given := redone.of(scope, turn_id) or redone.of(scope, str(TurnId.of(turn_id).text))):
            return False
        # What a tenant's promotion brought was not made from the parent's `extractions`.
        is_promoted = bool(readings.promoted_us(mention))
        return not is_promoted if build.source == "extractions" else is_promoted or not given.reused


def _carried(
    scope: Scope, old: Sequence[Entry], present: Sequence[Entry], dropped: Callable[[Mention], bool]
) -> list[Entry]:
    """The writes that add the parent's entries to those `present`. Doing it twice changes nothing."""
    mentions = [mention for entry in old for mention in entry.mentions]
    kept = [mention for mention in mentions if not dropped(mention)]
    if len(kept) == len(mentions) and not present:
        return [entry for entry in old if entry.mentions or entry.moved_to]
    writes = changes.add(scope, present, kept).writes
    taken = {entry.id for entry in (*present, *writes)}
    return writes + [entry for entry in old if entry.moved_to and entry.id not in taken]
