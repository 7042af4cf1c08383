"""Deciding one scope's share of a round, and asking the arbiter where the rules cannot tell."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.errors import Rejected, Withdrawn
from afterword.records import Claim, Scope
from afterword_core.entries import Mention
from afterword_core.ports import Arbiter
from afterword_core.records import Amendment, Command, Erasure, Extraction, Merge, Withheld
from afterword_core.rules import merging, readings
from afterword_core.rules.forget_requests import after_command
from afterword_streams.consolidate import amending
from afterword_streams.consolidate.arbiter_call import ArbiterCall, is_ruling_stale
from afterword_streams.consolidate.changes import Cause
from afterword_streams.consolidate.commands import apply_command, sweep_expired
from afterword_streams.consolidate.extractions import Job, apply_extraction, needs_review, settle_by_rules
from afterword_streams.consolidate.failures import Failures
from afterword_streams.consolidate.inbox import Inbox
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.ledger.topics import hearings_of_sources
from afterword_streams.log.commands import AnyCommand, FormerErasure, Moved, Swap
from afterword_streams.runtime.containment import contained
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.tally import by_trigger
from afterword_streams.runtime.tasks import Background

JOBS_PER_SCOPE = 32
JOBS_PER_READ = 4
"""How many jobs one store query reads for, if any of them may have to wait for the arbiter."""


@dataclass
class Share:
    """One scope's part of a round."""

    commands: list[tuple[int, AnyCommand]] = field(default_factory=list)
    """Each with its offset."""
    decided: list[Mention] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    sweep: bool = False
    command_counts: Counter[str] = field(default_factory=Counter)
    done: list[tuple[Job, Counter[str]]] = field(default_factory=list)
    passed_on: list[Job] = field(default_factory=list)
    """Those of a former id, which its account decides."""
    later: list[Extraction] = field(default_factory=list)
    """What its commands leave to the arbiter. Appended to `extractions` before the round is written."""


@dataclass
class Decider:
    context: Context
    arbiter: Arbiter | None
    inbox: Inbox
    failures: Failures
    writer: MemoryWriter
    background: Background
    judged: list[Scope] = field(default_factory=list)
    """The scopes whose call has been answered. Their jobs join the next round."""

    async def decide(self, workspace: Workspace, share: Share) -> None:
        """Stage its writes in the workspace. What fails is undone, and noted in `failures`."""
        for offset, command in share.commands:
            workspace.cause = Cause.of(command)
            counts = await self._decide_command(workspace, offset, command, share)
            share.command_counts += counts + by_trigger(workspace.cause.trigger, counts)
        if share.commands:
            share.command_counts += await amending.withdraw_if_written(workspace, self.context.ledger)
            share.command_counts += await self._settle_by_rules(workspace)
        if share.sweep:
            workspace.cause = Cause("expiry")
            share.command_counts += await self._sweep(workspace)
        await self._decide_jobs(workspace, share)
        workspace.cause = Cause()
        # Any work asks for the review, so that one which a replay or a restore lost is made up for.
        worked = share.commands or any(job.applied for job, _ in share.done)
        if worked and self._has_model(workspace.scope) and await needs_review(workspace):
            share.later.append(self._for_arbiter(workspace.scope, []))

    def _has_model(self, scope: Scope) -> bool:
        return self.arbiter is not None and self.arbiter.serves(self.context.policies.of(scope.tenant_id))

    def _for_arbiter(self, scope: Scope, requests: list[Claim]) -> Extraction:
        """A review, or else these requests to forget."""
        return Extraction("", 0, scope, requests, {}, self.context.clock(), review=not requests)

    async def _settle_by_rules(self, workspace: Workspace) -> Counter[str]:
        try:
            with workspace.all_or_nothing():
                await settle_by_rules(workspace, awaits_model=self._has_model(workspace.scope))
        except Rejected as error:
            return self.failures.of_sweep(error, workspace.scope)
        return Counter()

    async def _decide_command(
        self,
        workspace: Workspace,
        offset: int,
        command: AnyCommand,
        share: Share,
    ) -> Counter[str]:
        policy, number = (
            self.context.policies.of(workspace.scope.tenant_id),
            self.context.topics.generation.number,
        )
        made: list[Mention] = []
        ledger = self.context.ledger
        if isinstance(command, Erasure):
            # The turns that the memories cite are noted while those still exist.
            await ledger.send(hearings_of_sources(await workspace.everything()))
        if isinstance(command, Merge) and workspace.scope.group:
            await workspace.join([command.user_id])
        if isinstance(command, Erasure | FormerErasure) or (
            isinstance(command, Merge) and workspace.scope.group
        ):
            return await amending.withdraw(workspace, ledger)
        if isinstance(command, Merge):  # `Handover` moves what the scope holds. A refusal counts once.
            refusal = None if workspace.scope.namespace else ledger.merges.refusal(command)
            return Counter([f"commands_refused:{refusal.reason}"] if refusal else [])
        if not (standing := ledger.standing(command)):
            return Counter()
        command = standing
        try:
            with workspace.all_or_nothing():
                if isinstance(command, Moved):
                    return await self._absorb(workspace, command)
                if isinstance(command, Swap):
                    return await self._swap(workspace, command)
                if isinstance(command, Amendment):
                    return await amending.withdraw(workspace, ledger)
                if isinstance(command, Withheld):
                    return await amending.withdraw_if_cited(workspace, ledger, command)
                named = command.memory_id if isinstance(command, Command) else ""
                target = await workspace.resolve(named) if named else None
                counts = await apply_command(workspace, command, policy, number, made)
        except Rejected as error:
            return self.failures.of_record(error, self.context.topics.commands, offset, workspace.scope)
        share.decided += made
        if isinstance(command, Command) and command.action in ("forget", "reject") and not target:
            share.later.append(Extraction("", 0, workspace.scope, [], {}, command.sent_us, forget=command))
        if (
            target
            and made
            and self._has_model(workspace.scope)
            and (request := after_command(made[0], target))
        ):
            share.later.append(self._for_arbiter(workspace.scope, [request]))
        return counts

    async def _absorb(self, workspace: Workspace, moved: Moved) -> Counter[str]:
        workspace.stage(merging.absorb(workspace.scope, await workspace.everything(), moved.mentions))
        return await amending.withdraw_if_reread(workspace, self.context.ledger)

    async def _swap(self, workspace: Workspace, swap: Swap) -> Counter[str]:
        before = await workspace.everything()
        workspace.stage(readings.swap(workspace.scope, before, swap.turns, swap.mentions, swap.unseen))
        return Counter()

    async def _sweep(self, workspace: Workspace) -> Counter[str]:
        policy = self.context.policies.of(workspace.scope.tenant_id)
        try:
            with workspace.all_or_nothing():
                return await sweep_expired(workspace, policy, self.context.clock())
        except Rejected as error:
            return self.failures.of_sweep(error, workspace.scope)

    async def _decide_jobs(self, workspace: Workspace, share: Share) -> None:
        scope, arbiter = workspace.scope, self.arbiter
        ask = self._has_model(scope)
        call = self.inbox.judging.get(scope) or ArbiterCall()
        per_read = JOBS_PER_READ if ask else JOBS_PER_SCOPE
        for index, job in enumerate(share.jobs):
            if index % per_read == 0:
                ahead = share.jobs[index : index + per_read]
                # If this fails, the job that is to blame fails again below.
                with contextlib.suppress(Rejected), contained():
                    await workspace.prefetch(mention for each in ahead for mention in each.mentions)
            workspace.cause = Cause.of(job.extraction)
            # A forget that came before its memory may mean one that the arbiter is still asked about.
            is_early = job.extraction.forget and call.jobs
            counts = None if is_early else await self._decide_job(workspace, job, ask, call)
            if counts is not None:
                share.done.append((job, counts + by_trigger(workspace.cause.trigger, counts)))
                # What a trial takes for a request to forget is on trial too.
                share.decided += [] if self.context.generations.trial(self.context.topics) else job.decided
            elif is_early or not call.admit(job):
                # Any other needs a call of its own, whose question may depend on the answer to this one.
                self.inbox.queue.put_back(scope, share.jobs[index:])
                self.inbox.queue.block(scope)
                break
        if arbiter and call.jobs and not call.begun:
            call.begun, self.inbox.judging[scope] = True, call
            is_old = all(job.extraction.backfill for job in call.jobs)
            call.priority.backfill = is_old and not self.inbox.queue.has_live(scope)
            self.inbox.judged_early.update(call.jobs[1:])
            self.background.start(self._judge(arbiter, scope, call))

    async def _decide_job(
        self, workspace: Workspace, job: Job, ask: bool, call: ArbiterCall
    ) -> Counter[str] | None:
        """None if the job needs the arbiter."""
        try:
            with workspace.all_or_nothing():
                if (late := job.extraction.forget) and await workspace.resolve(late.memory_id):
                    late, number = replace(late, scope=job.scope), self.context.topics.generation.number
                    return await apply_command(workspace, late, job.policy, number, job.decided)
                amended = await amending.bring_up_to_date(workspace, self.context.ledger, job)
                if job in self.inbox.judged_early:
                    self.inbox.judged_early.remove(job)
                    job.ruling = None if await is_ruling_stale(workspace, job) else job.ruling
                counts = await apply_extraction(workspace, job, ask, call.drafts)
                job.amended += amended
                job.applied = counts is not None
                return None if counts is None else counts + job.amended
        except Rejected as error:
            job.decided, job.applied = [], False
            spent = job.ruling.counts if job.ruling else Counter()
            return spent + self.failures.of_record(
                error, self.context.topics.extractions, job.offset, workspace.scope
            )

    async def _judge(self, arbiter: Arbiter, scope: Scope, call: ArbiterCall) -> None:
        async def consent() -> None:
            await self.writer.check()  # A restored store may have offered erased memories as candidates.
            await self.context.ledger.refresh([scope])
            if any(amending.is_stale(self.context.ledger, job) for job in call.jobs):
                raise Withdrawn("a turn was erased, edited or deleted")

        with contextlib.suppress(Withdrawn):  # With no ruling, its jobs ask again.
            await call.make(self.context, arbiter, scope.tenant_id, consent)
        self.judged.append(scope)
