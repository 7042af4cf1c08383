"""The consolidate stage: the only writer of a partition's memories.

It works in rounds. A round takes all waiting commands and a fair share of extractions,
decides each scope serially, commits the changes together, and then moves the checkpoints.
The arbiter is asked between rounds, so it holds up no command and no other scope.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from afterword import metrics
from afterword.errors import Rejected, Withdrawn
from afterword.memory import Entry, Mention
from afterword.ports import Arbiter, Ruling, Store
from afterword.records import Command, Erasure, Scope
from afterword.rules.changes import erased
from afterword.rules.mentions import mentions_of
from afterword.times import DAY, HOUR, SECOND
from streams import slices
from streams.commands import Decided, Order
from streams.consolidation.commands import apply_erasure, sweep_expired
from streams.consolidation.extractions import Job, apply_extraction
from streams.consolidation.hearing import Hearing, overtaken
from streams.consolidation.orders import apply_order
from streams.consolidation.workspace import Workspace
from streams.consolidation.writer import MemoryWriter, take_over
from streams.fair_queue import FairQueue
from streams.generations import Generations
from streams.lease import Lease
from streams.ledger import Ledger
from streams.log import Batch, Codec, Record, addressed, partition_of
from streams.stages.background import Background
from streams.stages.context import Context
from streams.stages.extractor import decode_extraction
from streams.stages.interval import Interval

_order: Codec[Order] = Codec(msgspec.json.Decoder(Order))

MAX_WAITING = 2000
JOBS_PER_ROUND = 256
ENOUGH_GATHERED = 32
JOBS_PER_SCOPE = 32
JOBS_PER_READ = 4
"""With an arbiter, a scope's share may end at any job, and what was read for the rest is wasted."""
SCOPES_AT_ONCE = 32
MARK_INTERVAL_US = 2 * SECOND
SWEEP_INTERVAL_US = HOUR


@dataclass
class _Share:
    """One scope's part of a round."""

    commands: list[Order] = field(default_factory=list)
    decided: list[Mention] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    sweep: bool = False
    command_counts: Counter[str] = field(default_factory=Counter)
    done: list[tuple[Job, Counter[str]]] = field(default_factory=list)


class ConsolidateStage:
    def __init__(
        self,
        context: Context,
        store: Store,
        arbiter: Arbiter | None,
        paused: Callable[[], str],
        generations: Generations,
        resting: bool = False,
    ) -> None:
        """A `resting` one applies commands and erasures, and leaves the extractions where they are."""
        self.context, self.store, self.arbiter, self.paused = context, store, arbiter, paused
        self.generations, self.resting = generations, resting
        self.slots = asyncio.Semaphore(SCOPES_AT_ONCE)

    async def __call__(self, lease: Lease) -> None:
        async with take_over(self.context, self.store, lease) as writer, Background(lease) as background:
            await self.begin(lease, writer)
            await _Partition(self, lease, writer, background).run()

    async def begin(self, lease: Lease, writer: MemoryWriter) -> None:
        """Runs when the store is up to date, before any input is taken."""

    async def write(self, writer: MemoryWriter, entries: Sequence[Entry]) -> None:
        await writer.write(entries)


class _Partition:
    def __init__(
        self, stage: ConsolidateStage, lease: Lease, writer: MemoryWriter, background: Background
    ) -> None:
        self._stage, self._lease, self._writer, self._background = stage, lease, writer, background
        self._context, self._topics, self._erasures = (
            stage.context,
            stage.context.topics,
            stage.context.erasures,
        )
        self._commands = Ledger(lease.checkpoints[self._topics.commands])
        self._extractions = Ledger(lease.checkpoints[self._topics.extractions])
        self._queue: FairQueue[Scope, Job] = FairQueue()
        self._judging: dict[Scope, Hearing] = {}
        self._judged: list[Scope] = []
        self._riders: set[Job] = set()
        """Jobs that were judged in an earlier job's call, and so before its verdicts were applied."""
        self._mark_due_us = self._sweep_due_us = 0
        self._gathering = Interval(stage.context.gather_seconds)

    @property
    def _seconds_to_gather(self) -> float:
        """Until extractions are next taken. Commands never wait for this."""
        return 0 if self._extractions.unfinished >= ENOUGH_GATHERED else self._gathering.seconds_left

    async def run(self) -> None:
        lease = self._lease
        while not lease.draining:
            await lease.wait(self._seconds_to_gather if self._queue else 1)
            self._background.check()
            await self._round()
            waiting_on = self._stage.paused() if self._judging else ""
            await lease.commit(self._topics.commands, self._commands.checkpoint())
            await lease.commit(self._topics.extractions, self._extractions.checkpoint(waiting_on))
            if self._context.clock() >= self._mark_due_us:
                await self._writer.mark()
                self._mark_due_us = self._context.clock() + MARK_INTERVAL_US
        await self._writer.mark()

    async def _round(self) -> None:
        shares: dict[Scope, _Share] = defaultdict(_Share)
        if commands := self._lease.take(self._topics.commands):
            await self._share_commands(commands, shares)
        await self._share_jobs(shares)
        await self._share_sweeps(shares)
        if shares:
            await self._settle(shares)
        if commands:
            self._commands.begin([], commands.end)

    async def _share_commands(self, batch: Batch, shares: dict[Scope, _Share]) -> None:
        orders = [(record.offset, _order(record)) for record in batch.records]
        named = [offset for offset, order in orders if isinstance(order, Command) and order.memory_id]
        theirs = await self._stage.generations.decided_elsewhere(self._topics, self._lease.partition, named)
        for command in (order for offset, order in orders if offset not in theirs):
            if not isinstance(command, Erasure):
                scopes = [command.scope]
            elif command.user_id is not None:
                scopes = [Scope(command.tenant_id, command.user_id)]
            else:
                scopes = self._ours(await self._stage.store.scopes(command.tenant_id))
            for scope in scopes:
                shares[scope].commands.append(command)

    async def _share_jobs(self, shares: dict[Scope, _Share]) -> None:
        room = self._extractions.unfinished < MAX_WAITING and not self._stage.resting
        if room and (batch := self._lease.take(self._topics.extractions)):
            self._extractions.begin([record.offset for record in batch.records], batch.end)
            async for records in slices.in_slices(batch.records, slices.WINDOWS):
                self._accept(records)
        while self._judged:
            scope = self._judged.pop()
            shares[scope].jobs += self._judging.pop(scope).jobs
            self._queue.unblock(scope)
        if not self._queue or self._seconds_to_gather:
            return
        self._gathering.begin()
        taken = 0
        while self._queue and taken < JOBS_PER_ROUND:
            scope, jobs = self._queue.pop(JOBS_PER_SCOPE)
            shares[scope].jobs += jobs
            taken += len(jobs)

    def _accept(self, records: Sequence[Record]) -> None:
        for record in records:
            found = decode_extraction(record)
            if not found.claims:
                self._extractions.finish(record.offset, {})
                continue
            policy = self._context.policies.of(found.scope.tenant_id)
            mentions = mentions_of(
                found.scope, found.claims, policy, "extracted", found.model, found.prompt_version
            )
            self._queue.push(found.scope, Job(record.offset, found, mentions))

    async def _share_sweeps(self, shares: dict[Scope, _Share]) -> None:
        now_us, policies = self._context.clock(), self._context.policies
        if now_us < self._sweep_due_us:
            return
        days = min(each.expired_retention_days for each in (policies.default, *policies.tenants.values()))
        for scope in self._ours(await self._stage.store.scopes(expired_before_us=now_us - int(days * DAY))):
            shares[scope].sweep = True
        self._sweep_due_us = now_us + SWEEP_INTERVAL_US

    def _ours(self, scopes: list[Scope]) -> list[Scope]:
        return [
            scope
            for scope in scopes
            if partition_of(scope, self._context.partitions) == self._lease.partition
        ]

    async def _settle(self, shares: dict[Scope, _Share]) -> None:
        await self._erasures.refresh()
        erased_until = {scope: self._erasures.until(scope) for scope in shares}
        workspaces = {scope: Workspace(self._stage.store, scope) for scope in shares}
        decided = [
            self._decide(workspaces[scope], share, erased_until[scope]) for scope, share in shares.items()
        ]
        for outcome in await asyncio.gather(*decided, return_exceptions=True):
            if outcome:
                raise outcome

        await self._erasures.refresh()
        for scope, share in shares.items():
            if (until_us := self._erasures.until(scope)) > erased_until[scope]:
                share.command_counts += await apply_erasure(workspaces[scope], until_us)
        await self._announce(shares)
        writes = [entry for each in workspaces.values() for entry in each.writes.values()]
        await self._stage.write(self._writer, writes)

        for scope, share in shares.items():
            self._account(share, workspaces[scope])

    async def _announce(self, shares: dict[Scope, _Share]) -> None:
        """Before the write: after it, a crash would leave a command that no longer finds its memory."""
        number, partitions = self._topics.generation.number, self._context.partitions
        records = [
            addressed(scope, partitions, Decided(scope, number, mention))
            for scope, share in shares.items()
            for mention in share.decided
            if not erased(mention, self._erasures.until(scope))
        ]
        await self._context.log.append(self._topics.commands, records)

    async def _decide(self, workspace: Workspace, share: _Share, erased_until_us: int) -> None:
        policy = self._context.policies.of(workspace.scope.tenant_id)
        number = self._topics.generation.number
        async with self._stage.slots:
            for order in share.commands:
                counts = await apply_order(workspace, order, policy, number, erased_until_us, share.decided)
                share.command_counts += counts
            if share.sweep:
                share.command_counts += await sweep_expired(workspace, policy, self._context.clock())
            await self._decide_jobs(workspace, share, erased_until_us)

    async def _decide_jobs(self, workspace: Workspace, share: _Share, erased_until_us: int) -> None:
        scope, arbiter = workspace.scope, self._stage.arbiter
        ask = arbiter is not None and arbiter.serves(self._context.policies.of(scope.tenant_id))
        hearing = self._judging.get(scope) or Hearing()
        per_read = JOBS_PER_READ if ask else JOBS_PER_SCOPE
        for index, job in enumerate(share.jobs):
            if index % per_read == 0:
                ahead = share.jobs[index : index + per_read]
                await workspace.prefetch(mention for each in ahead for mention in each.mentions)
            if job in self._riders:
                self._riders.remove(job)
                job.ruling = None if await overtaken(workspace, job) else job.ruling
            counts = await apply_extraction(workspace, job, erased_until_us, ask, hearing.drafts)
            if counts is not None:
                share.done.append((job, counts))
            elif not hearing.admit(job):
                # Its question may change with the answer to the open one.
                self._queue.put_back(scope, share.jobs[index:])
                self._queue.block(scope)
                break
        if arbiter and hearing.jobs and not hearing.begun:
            hearing.begun, self._judging[scope] = True, hearing
            self._riders.update(hearing.jobs[1:])
            self._background.start(self._judge(arbiter, scope, hearing, erased_until_us))

    async def _judge(self, arbiter: Arbiter, scope: Scope, hearing: Hearing, erased_until_us: int) -> None:
        async def consent() -> None:
            await self._erasures.refresh()
            if self._erasures.until(scope) > erased_until_us:
                raise Withdrawn("the scope was erased")

        try:
            ruling = await arbiter.judge(hearing.cases, self._context.policies.of(scope.tenant_id), consent)
        except Withdrawn:
            ruling = Ruling()
        except Rejected as error:
            # Without a verdict the facts stand side by side, which loses nothing.
            ruling = Ruling(counts=error.counts + Counter({"operations:unjudged": len(hearing.jobs)}))
        hearing.deliver(ruling)
        self._judged.append(scope)

    def _account(self, share: _Share, workspace: Workspace) -> None:
        share.command_counts["store_writes"] += workspace.memories_written
        self._commands.count(+share.command_counts)
        metrics.publish_for(workspace.scope.tenant_id, share.command_counts)
        for job, counts in share.done:
            waited_us = max(0, self._context.clock() - job.extraction.last_sent_us)
            self._extractions.finish(
                job.offset, {**counts, "fresh_windows": 1, "fresh_ms": waited_us // 1000}
            )
            metrics.publish_for(workspace.scope.tenant_id, counts)
            metrics.FRESHNESS.observe(waited_us / SECOND)
