"""The consolidate stage, on one partition: the loop of rounds."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.times import DAY, HOUR, SECOND
from afterword_core import metrics
from afterword_core.entries import Entry
from afterword_core.ports import Arbiter
from afterword_core.records import Amendment, Command, Erasure, Merge
from afterword_core.rules.decisions import retention_days
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate import amending, changes
from afterword_streams.consolidate.commands import erased_scopes, groups_with
from afterword_streams.consolidate.decider import JOBS_PER_SCOPE, Decider, Share
from afterword_streams.consolidate.failures import Failures
from afterword_streams.consolidate.handover import Handover
from afterword_streams.consolidate.idle import IdleChecks
from afterword_streams.consolidate.inbox import Inbox
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.consolidate.writer import MemoryWriter, take_over
from afterword_streams.log.commands import (
    AnyCommand,
    Decided,
    FormerErasure,
    Moved,
    Swap,
    append_commands,
    decode_command,
)
from afterword_streams.log.protocol import Batch, Checkpoint, Outgoing, Record, addressed, partition_of
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease
from afterword_streams.runtime.tally import NOBODY, Tally
from afterword_streams.runtime.tasks import Background, Interval, all_finished
from afterword_streams.trace.index import note_doubts

MAX_WAITING = 2000
JOBS_PER_ROUND = 256
BACKFILL_PER_ROUND = 16
"""Backfill fills a round only this far, since live work that arrives meanwhile waits for the round to end."""
ENOUGH_GATHERED = 32
"""With so many extractions waiting, a round starts at once instead of waiting for more."""
SCOPES_AT_ONCE = 32
FLUSH_INTERVAL_US = 2 * SECOND
SWEEP_INTERVAL_US = HOUR


class ConsolidateStage:
    def __init__(
        self,
        context: Context,
        store: TrackedStore,
        arbiter: Arbiter | None,
        resting: bool = False,
    ) -> None:
        """A `resting` stage serves a generation that is kept but not live: it applies only commands."""
        self.context, self.store, self.arbiter = context, store, arbiter
        self.generations, self.resting = context.generations, resting
        self.slots = asyncio.Semaphore(SCOPES_AT_ONCE)
        self.idle_checks = IdleChecks(context, store)

    async def __call__(self, lease: Lease) -> None:
        async with (
            take_over(self.context, self.store, lease) as writer,
            Background(lease) as background,
        ):
            await self.begin(lease, writer)
            await _Partition(self, lease, writer, background).run()

    async def begin(self, lease: Lease, writer: MemoryWriter) -> None:
        """Runs when the store is up to date, before any input is taken."""

    async def adopted(self, command: AnyCommand) -> AnyCommand:
        """What this generation takes of a command."""
        return command

    async def write(self, writer: MemoryWriter, entries: Sequence[Entry], told: Sequence[Outgoing]) -> None:
        await writer.write(entries, told)


class _Partition:
    def __init__(
        self, stage: ConsolidateStage, lease: Lease, writer: MemoryWriter, background: Background
    ) -> None:
        self._stage, self._lease, self._writer, self._background = stage, lease, writer, background
        self._context, self._topics, self._ledger = (
            stage.context,
            stage.context.topics,
            stage.context.ledger,
        )
        self._commands_end = lease.checkpoints[self._topics.commands].offset
        self._failures = Failures(stage.context, stage.store, lease, stage.arbiter is not None)
        inbox = Inbox(stage.context, lease, self._failures, MAX_WAITING)
        self._backlog, self._queue = inbox.backlog, inbox.queue
        self._decider = Decider(stage.context, stage.arbiter, inbox, self._failures, writer, background)
        self._judging, self._judged = inbox.judging, self._decider.judged
        self._flush_due_us = self._sweep_due_us = 0
        self._changes_count = 0
        """The partitions of `changes`, which keeps its own count when the generations change theirs."""
        self._tally = Tally()
        """What commands and writes have counted since the last commit."""
        self._gathering = Interval(stage.context.gather_seconds)

    @property
    def _has_gathered(self) -> bool:
        """Whether jobs wait for the next round, which will also commit whatever is finished until then."""
        return bool(self._queue or self._judged)

    @property
    def _seconds_to_gather(self) -> float:
        """Until extractions, and the arbiter's answers, are next taken. Commands never wait for this."""
        at_once = self._backlog.load >= ENOUGH_GATHERED or (self._lease.draining and self._judged)
        return 0 if at_once else self._gathering.seconds_left

    async def run(self) -> None:
        async with (
            contextlib.nullcontext() if self._stage.resting else self._backlog.running(self._background),
            self._stage.idle_checks.watching(self._lease, self._writer, self._has_work),
        ):
            await self._keep_deciding()

    def _has_work(self) -> bool:
        """Whether a round is needed even if no input comes."""
        unfinished = self._backlog.load or self._backlog.any_aside or not self._writer.durable
        return bool(unfinished) or self._context.clock() >= self._sweep_due_us

    async def _keep_deciding(self) -> None:
        lease = self._lease
        while not lease.draining:
            await lease.wait(self._seconds_to_gather if self._has_gathered else None)
            self._background.check()
            had_commands, had_shares = await self._round()
            if had_commands or had_shares or not self._has_gathered or lease.draining:
                # What a command removed must be refused to readers of an older store by the time it is confirmed.
                flush = had_commands or self._context.clock() >= self._flush_due_us
                await self._commit(self._backlog.finished(), flush=flush)
        await self._commit(flush=True)

    async def _commit(self, *extractions: Finished, flush: bool) -> None:
        if flush and not self._writer.durable:
            self._flush_due_us = self._context.clock() + FLUSH_INTERVAL_US
        end, tally, self._tally = self._commands_end, self._tally, Tally()
        commands = Finished(self._topics.commands, Checkpoint(end, end), tally)
        await self._failures.committer.commit(commands, *extractions, sink=self._writer, flush=flush)

    async def _round(self) -> tuple[bool, bool]:
        """Returns whether it took any commands, and whether it decided anything."""
        shares: dict[Scope, Share] = defaultdict(Share)
        if commands := self._lease.take(self._topics.commands):
            await self._share_commands(commands, shares)
        await self._share_jobs(shares)
        await self._share_sweeps(shares)
        if shares:
            await self._settle(shares)
        if commands:
            self._commands_end = commands.end
        return commands is not None, bool(shares)

    async def _share_commands(self, batch: Batch, shares: dict[Scope, Share]) -> None:
        commands = [
            (record.offset, found) for record in batch.records if (found := self._read_command(record))
        ]
        named = [offset for offset, each in commands if isinstance(each, Command) and each.memory_id]
        theirs = await self._stage.generations.decided_elsewhere(self._topics, self._lease.partition, named)
        trial = self._stage.generations.trial(self._topics)
        joined: set[tuple[Scope, ...]] = set()
        for offset, command in commands:
            if offset in theirs:
                continue
            for scope in await self._scopes_of(command, joined):
                if trial is None or trial.tenant_id == scope.tenant_id:
                    shares[scope].commands.append((offset, await self._stage.adopted(command)))

    async def _scopes_of(self, command: AnyCommand, joined: set[tuple[Scope, ...]]) -> list[Scope]:
        """`joined` has the accounts whose groups got a merge of this batch. One merge joins all of their ids."""
        store, builds = self._stage.store, self._stage.generations.builds
        if isinstance(command, Erasure) and command.user_id and command.is_personal:
            user = Scope(command.tenant_id, command.user_id)
            await self._ledger.refresh(())
            return [*await self._own(user, command.namespace), *await self._groups(user, command.namespace)]
        if isinstance(command, Erasure):
            return self._ours(await erased_scopes(store, command))
        if isinstance(command, Amendment):
            covered = Erasure(command.scope.tenant_id, command.scope.user_id, 0, command.namespace)
            return await erased_scopes(store, covered)
        if isinstance(command, Merge):
            if not joined:
                await self._ledger.refresh(())
            user, own = command.former, await self._own(command.former)
            accounts = tuple(map(self._ledger.merges.account, (user, Scope(user.tenant_id, command.user_id))))
            groups = [] if accounts in joined else await self._groups(user)
            joined.add(accounts)
            return [*own, *groups]
        if isinstance(command, FormerErasure):
            user = command.scope
            return sorted({user, *await store.scopes(user.tenant_id, user_id=user.user_id)})
        if isinstance(command, Moved | Swap) and not command.is_for(builds[self._topics.generation.number]):
            return []
        return [command.account if isinstance(command, Moved) else command.scope]

    async def _own(self, user: Scope, namespace: str | None = None) -> list[Scope]:
        """This partition's scopes of a user id."""
        covered = Erasure(user.tenant_id, user.user_id, 0, namespace)
        return await erased_scopes(self._stage.store, covered) if self._ours([user]) else []

    async def _groups(self, user: Scope, namespace: str | None = None) -> list[Scope]:
        """This partition's groups in which the person has spoken, under any id."""
        ids = self._ledger.merges.ids_of(user, user.user_id)
        return self._ours(await groups_with(self._stage.store, user.tenant_id, ids, namespace))

    def _read_command(self, record: Record) -> AnyCommand | None:
        if b"erasure" in (value := record.value or b"") or b"until_us" in value:
            return decode_command(record)  # If this is a damaged erasure, the stage must stop.
        try:
            return decode_command.read(record)
        except Rejected as error:
            counts = self._failures.of_record(error, self._topics.commands, record.offset)
            self._tally[NOBODY].update(counts)
            metrics.publish(counts)
            return None

    async def _share_jobs(self, shares: dict[Scope, Share]) -> None:
        if not self._stage.resting:
            await self._backlog.read()
        if not self._has_gathered or self._seconds_to_gather:
            return
        self._gathering.begin()
        while self._judged:
            scope = self._judged.pop()
            shares[scope].jobs += self._judging.pop(scope).jobs
            self._queue.unblock(scope)
        taken = 0
        while self._queue:
            if (
                room := (BACKFILL_PER_ROUND if self._queue.next_is_backfill else JOBS_PER_ROUND) - taken
            ) <= 0:
                break
            scope, jobs = self._queue.pop(min(room, JOBS_PER_SCOPE))
            shares[scope].jobs += jobs
            taken += len(jobs)

    async def _share_sweeps(self, shares: dict[Scope, Share]) -> None:
        now_us, policies = self._context.clock(), self._context.policies
        if now_us < self._sweep_due_us:
            return
        for tenant_id, policy in (None, policies.default), *policies.tenants.items():
            if (days := retention_days(policy)) is not None:
                for scope in self._ours(await self._stage.store.scopes(tenant_id, now_us - int(days * DAY))):
                    shares[scope].sweep = True
        self._sweep_due_us = now_us + SWEEP_INTERVAL_US

    def _ours(self, scopes: list[Scope]) -> list[Scope]:
        return [
            scope
            for scope in scopes
            if partition_of(scope, self._context.partitions) == self._lease.partition
        ]

    async def _settle(self, shares: dict[Scope, Share]) -> None:
        await self._ledger.refresh(shares)
        workspaces = {scope: Workspace(self._stage.store, scope, self._ledger.merges) for scope in shares}
        handover = Handover(self._context, shares)
        await handover.divert(workspaces, self._decider.inbox.judged_early)
        await all_finished(self._decide(workspaces[scope], share) for scope, share in shares.items())

        await self._ledger.refresh(shares)
        for scope, share in shares.items():
            share.command_counts += await amending.withdraw_if_written(workspaces[scope], self._ledger)
            if share.decided:
                await self._ledger.send(
                    await amending.forgotten_turns(workspaces[scope], self._context.clock())
                )
        await self._announce(shares)
        await self._leave_to_arbiter(shares)
        await handover.send(workspaces, self._writer)
        doubts = [(scope, job.doubts) for scope, share in shares.items() for job, _ in share.done]
        await note_doubts(self._context, self._lease.partition, doubts)
        writes = [entry for each in workspaces.values() for entry in each.writes.values()]
        began_us = self._context.clock()
        await self._stage.write(self._writer, writes, await self._changes(workspaces.values(), began_us))

        for scope, share in shares.items():
            written = workspaces[scope].memories_written
            share.command_counts += changes.account_for(written, self._topics.prefix, began_us)
            self._account(share, workspaces[scope])

    async def _changes(self, workspaces: Iterable[Workspace], now_us: int) -> list[Outgoing]:
        if self._stage.generations.live.generation != self._topics.generation.number:
            return []
        count = self._changes_count = self._changes_count or await self._context.log.partitions(
            self._topics.changes
        )
        return [
            told for each in workspaces for told in changes.records_of(each.stored, each.steps, now_us, count)
        ]

    async def _announce(self, shares: dict[Scope, Share]) -> None:
        """Tell the other generations what the commands came to, since a memory's id holds in one generation only.

        This comes before the write. After it, a command that is read again would no longer find its memory.
        """
        records = [
            Decided(scope, self._topics.generation.number, mention)
            for scope, share in shares.items()
            for mention in share.decided
            if self._ledger.mention(scope, mention) is mention
        ]
        if records:
            await self._writer.check()
            await append_commands(self._context.log, self._context.generations, records)

    async def _leave_to_arbiter(self, shares: dict[Scope, Share]) -> None:
        """This too comes before the write, so that a crash can only repeat it."""
        later = [each for share in shares.values() for each in share.later]
        if records := [addressed(each.scope, self._context.partitions, each) for each in later]:
            await self._writer.check()
            await self._context.log.append(self._topics.extractions, records)

    async def _decide(self, workspace: Workspace, share: Share) -> None:
        async with self._stage.slots:
            await self._decider.decide(workspace, share)

    def _account(self, share: Share, workspace: Workspace) -> None:
        if counted := +share.command_counts:
            self._tally[workspace.scope.tenant_id].update(counted)
        metrics.publish_for(workspace.scope.tenant_id, share.command_counts)
        for job in share.passed_on:
            self._backlog.finish(job.offset, job.ruling.counts if job.ruling else {})
        for job, counts in share.done:
            waited_us = max(0, self._context.clock() - job.extraction.last_sent_us)
            is_live = job.extraction.window_id and not job.extraction.backfill
            fresh = {"fresh_windows": 1, "fresh_ms": waited_us // 1000} if is_live else {}
            self._backlog.finish(job.offset, {**counts, **fresh})
            metrics.publish_for(workspace.scope.tenant_id, counts)
            if fresh:
                metrics.FRESHNESS.observe(waited_us / SECOND)
