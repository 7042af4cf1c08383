"""Moving to another partition count, and back, while traffic goes on.

A *layout* is one partition count, with its own `commands` topic and its own stages. Whoever sends a command appends
it for every kept layout, the live one first. So a generation of another layout has never seen a command that the live
one lacks, and may be overwritten with the live one's memories.

To switch, the workers pause. `leftovers.py` sends all that the live stages have not finished to the other layout, whose
intake starts where the live one stopped. A last copy of the memories follows, and then the promotion.

Each stage writes its output before it moves its checkpoint, and the leftovers are read from the first stage to the
last. So whatever a late worker still does is done twice, and nothing is missed. A rollback takes up what such a
worker wrote, since the old stages would otherwise skip that work as done. A switch that was cut short is done again
from its start, since the other layout first skips all that its topics hold.
"""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Protocol

from msgspec.structs import replace
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from afterword.errors import Misconfigured
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.agreement import StoreBehind
from afterword_streams.consolidate.writer import MemoryWriter, take_over
from afterword_streams.log.generations import Hold, Live, Pause
from afterword_streams.log.protocol import Checkpoint, Deposed
from afterword_streams.log.topics import STAGES, StageName, Topics
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.status import continued_totals, read_generation
from afterword_streams.tenant_status import counts_by_tenant
from afterword_streams.transfer.copying import Pace, Replica, in_snapshot, offsets, transfer
from afterword_streams.transfer.leftovers import Leftovers
from afterword_streams.transfer.tables import Snapshot

_again_if_a_worker_interferes = retry(
    retry=retry_if_exception_type((Deposed, StoreBehind)), stop=stop_after_attempt(3), reraise=True
)
"""One that was just starting may join a group after `let_go` has found it empty."""


class Workers(Protocol):
    """The processes that a switch must work around."""

    def claiming(self, kind: type[Hold | Pause], number: int) -> AbstractAsyncContextManager[None]:
        """Tells them to leave a generation alone during the block."""

    async def let_go(self, topics: Topics, stages: Collection[StageName]) -> None:
        """Wait until they have, or for as long as that should take."""

    async def finish_commands(self) -> None:
        """Wait until the live generation has applied its commands so far."""

    async def point_readers(self) -> None: ...


class Switch:
    """`store` is the target's."""

    def __init__(
        self, live: Context, target: Context, store: TrackedStore, workers: Workers, pace: Pace
    ) -> None:
        self._contexts, self._store, self._workers, self._pace = (live, target), store, workers, pace
        self._log, self._generations = live.log, live.generations
        self._live, self._topics, self._number = live.topics, target.topics, target.topics.generation.number

    @_again_if_a_worker_interferes
    async def build(self) -> None:
        async with self._workers.claiming(Hold, self._number), self._caught_up():
            pass

    @_again_if_a_worker_interferes
    async def promote(self) -> None:
        """It first builds whatever is not built."""
        self._require_related()
        log, workers, live, leftovers = self._log, self._workers, self._live, Leftovers(*self._contexts)
        async with workers.claiming(Hold, self._number), AsyncExitStack() as pause:
            async with self._caught_up() as mirror:
                await leftovers.prepare()
                applied = await self._commands_applied()
                await pause.enter_async_context(workers.claiming(Pause, live.generation.number))
                await workers.let_go(live, STAGES)
                written = await self._written()
                await leftovers.send_turns()
                starts = await offsets(log, live, "consolidate", live.commands)
                await mirror.copy(applied, Pace())
                await leftovers.send_moves(starts)
            running = [each for each in STAGES if await log.members(live.group(each))]
            if running or await self._written() != written:
                raise Deposed(
                    "gave up: a worker does not pause; check that its clock agrees with this machine's."
                    " Nothing is lost, and the next run carries on"
                )
            await self._go_live(leftovers, written)

    async def _written(self) -> dict[str, list[int]]:
        """The ends of the topics from which the live stages learn what they have done already."""
        partitions = range(self._contexts[0].partitions)
        ends = {
            each: await self._log.ends(each, partitions)
            for each in (self._live.windows, self._live.extractions)
        }
        return {topic: [found[each] for each in partitions] for topic, found in ends.items()}

    def _require_related(self) -> None:
        """Otherwise the copy would replace memories that another replay was paid for."""
        builds, live = self._generations.builds, self._live.generation.number
        if builds[self._number].parent != live and builds[live].parent != self._number:
            raise Misconfigured(
                f"generation {self._number} has other partitions than the live one, and neither was made from"
                " the other; promote the ones between them first, or change the count with"
                " `afterword replay --from memories --partitions N`"
            )

    @asynccontextmanager
    async def _caught_up(self) -> AsyncIterator["_Mirror"]:
        await self._workers.let_go(self._topics, STAGES)
        async with _mirroring(self._contexts[1], self._store, self._live) as mirror:
            for _ in range(2):  # The second pass covers what came in during the first.
                await mirror.copy(await self._commands_applied(), self._pace)
            if (build := self._generations.builds[self._number]).state == "building":
                await self._generations.write(replace(build, state="built"))
            yield mirror

    async def _commands_applied(self) -> dict[int, int]:
        """The ends of the target's `commands`, once the live generation has applied its own copies of them."""
        ends = await self._log.ends(self._topics.commands, range(self._contexts[1].partitions))
        await self._workers.finish_commands()
        return ends

    async def _go_live(self, leftovers: Leftovers, written: dict[str, list[int]]) -> None:
        generations, number = self._generations, self._number
        await generations.refresh()
        if generations.topics() != self._live or number not in generations.kept:
            raise Misconfigured(
                "another replay changed the generations meanwhile; see `afterword replay list`"
            )
        for each in [generations.builds[n] for n in generations.kept if n != number]:
            if each.generation.intake == self._topics.generation.intake:
                await generations.write(replace(each, cut_off=True))
        await self._carry_counts(leftovers)
        await generations.write(replace(generations.builds[self._live.generation.number], left_at=written))
        await generations.write(Live(number, self._topics.memories, self._live.generation.number))
        await self._workers.point_readers()

    async def _carry_counts(self, leftovers: Leftovers) -> None:
        """So that `status` goes on from the same totals, and finds every turn that moved."""
        generations, log = self._generations, self._log
        owner = generations.builds[self._topics.generation.intake]
        old, new = [
            (await read_generation(log, generations, n, with_lag=False)).counts for n in (None, self._number)
        ]
        olds, news = [await counts_by_tenant(log, generations, n) for n in (None, self._number)]
        old.update(leftovers.of_no_tenant)
        for tenant_id, counts in leftovers.corrections.items():
            old.update(counts)
            olds[tenant_id].update(counts)
        tenants = {
            each: continued_totals(olds[each], news[each], owner.tenants_carried.get(each, {}))
            for each in sorted({*olds, *news})
        }
        carried = continued_totals(old, new, owner.carried)
        await generations.write(
            replace(owner, carried=carried, tenants_carried=tenants, resumed_at=leftovers.resumed_at)
        )


class _Mirror:
    """Writes the live memories in place of the target's consolidators, which must not run meanwhile."""

    def __init__(
        self, context: Context, owners: list[tuple[Lease, MemoryWriter]], live: Snapshot, own: Snapshot
    ) -> None:
        self._context, self._owners, self._live, self._copied = context, owners, live, 0
        self._replica = Replica(own, context.partitions, lambda n, entries: owners[n][1].write(entries))

    async def copy(self, applied: Mapping[int, int], pace: Pace) -> None:
        """Write what has changed since the last call. The live generation has the commands below `applied`."""
        await self._live.load_all()
        if not self._copied:
            await self._replica.keep_only(self._live.entries)
        await transfer(in_snapshot(self._live, self._copied), self._context.ledger, self._replica.take, pace)
        self._copied, topic = self._live.version, self._context.topics.commands
        for lease, writer in self._owners:
            offset = applied[lease.partition]
            checkpoint = replace(lease.checkpoints[topic], offset=offset, through=offset)
            committer = Committer("consolidate", self._context, lease)
            await committer.commit(Finished(topic, checkpoint), sink=writer, flush=True)


@asynccontextmanager
async def _mirroring(context: Context, store: TrackedStore, live: Topics) -> AsyncIterator[_Mirror]:
    log, topics = context.log, context.topics
    group = topics.group("consolidate")
    found = {topic: await log.checkpoints(group, topic) for topic in topics.inputs("consolidate")}
    async with AsyncExitStack() as stack:
        owners = []
        for partition in range(context.partitions):
            checkpoints = {topic: each.get(partition, Checkpoint()) for topic, each in found.items()}
            lease = Lease(partition, checkpoints, partial(log.commit, group), lambda: None)
            writer = await stack.enter_async_context(take_over(context, store, lease))
            owners.append((lease, writer))
        own = stack.enter_context(Snapshot(log, topics.memories))
        await own.load_all()
        yield _Mirror(context, owners, stack.enter_context(Snapshot(log, live.memories)), own)
