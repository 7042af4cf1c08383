"""Deciding one scope's share of a round, and asking the arbiter where the rules cannot tell."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

import structlog

from afterword.errors import Rejected, Withdrawn
from afterword.records import Scope
from afterword_core.entries import Mention
from afterword_core.ports import Arbiter, Ruling
from afterword_core.records import Amendment, Erasure, Merge, Withheld
from afterword_core.rules import merging
from afterword_streams.consolidate import amending
from afterword_streams.consolidate.arbiter_call import ArbiterCall, is_ruling_stale
from afterword_streams.consolidate.commands import apply_command, sweep_expired
from afterword_streams.consolidate.extractions import Job, apply_extraction
from afterword_streams.consolidate.failures import Failures
from afterword_streams.consolidate.inbox import Inbox
from afterword_streams.consolidate.judging import judge_when_allowed
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.ledger.topics import hearings_of_sources
from afterword_streams.log.commands import AnyCommand, FormerErasure, Moved
from afterword_streams.runtime.background import Background
from afterword_streams.runtime.containment import INTERNAL_ERROR, contained
from afterword_streams.runtime.context import Context

logger = structlog.get_logger()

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

    async def decide(self, workspace: Workspace, share: Share, erased_until_us: int) -> None:
        """Stage its writes in the workspace. What fails is undone, and noted in `failures`."""
        for offset, command in share.commands:
            share.command_counts += await self._decide_command(
                workspace, offset, command, erased_until_us, share.decided
            )
        if share.commands:
            share.command_counts += await amending.withdraw_if_written(workspace, self.context.ledger)
        if share.sweep:
            share.command_counts += await self._sweep(workspace)
        await self._decide_jobs(workspace, share, erased_until_us)

    async def _decide_command(
        self,
        workspace: Workspace,
        offset: int,
        command: AnyCommand,
        erased_until_us: int,
        decided: list[Mention],
    ) -> Counter[str]:
        policy, number = (
            self.context.policies.of(workspace.scope.tenant_id),
            self.context.topics.generation.number,
        )
        made: list[Mention] = []
        ledger = self.context.ledger
        if isinstance(
            command, Erasure
        ):  # The turns that the memories cite are noted while those still exist.
            await ledger.send(hearings_of_sources(await workspace.everything()))
        if isinstance(command, Erasure | FormerErasure):
            return await amending.withdraw(workspace, ledger)
        if isinstance(command, Merge):  # `Handover` moves what the scope holds. A refusal counts once.
            refusal = None if workspace.scope.namespace else ledger.merges.refusal(command)
            return Counter([f"commands_refused:{refusal.reason}"] if refusal else [])
        if not ledger.standing(command):
            return Counter()
        try:
            with workspace.all_or_nothing():
                if isinstance(command, Moved):
                    return await self._absorb(workspace, command)
                if isinstance(command, Amendment):
                    return await amending.withdraw(workspace, ledger)
                if isinstance(command, Withheld):
                    return await amending.withdraw_if_cited(workspace, ledger, command)
                counts = await apply_command(workspace, command, policy, number, erased_until_us, made)
        except Rejected as error:
            return self.failures.of_record(error, self.context.topics.commands, offset, workspace.scope)
        decided += made
        return counts

    async def _absorb(self, workspace: Workspace, moved: Moved) -> Counter[str]:
        arrived = (self.context.ledger.standing(moved) or moved).mentions
        workspace.stage(merging.absorb(workspace.scope, await workspace.everything(), arrived))
        return Counter()

    async def _sweep(self, workspace: Workspace) -> Counter[str]:
        policy = self.context.policies.of(workspace.scope.tenant_id)
        try:
            with workspace.all_or_nothing():
                return await sweep_expired(workspace, policy, self.context.clock())
        except Rejected as error:
            return self.failures.of_sweep(error, workspace.scope)

    async def _decide_jobs(self, workspace: Workspace, share: Share, erased_until_us: int) -> None:
        scope, arbiter = workspace.scope, self.arbiter
        ask = arbiter is not None and arbiter.serves(self.context.policies.of(scope.tenant_id))
        call = self.inbox.judging.get(scope) or ArbiterCall()
        per_read = JOBS_PER_READ if ask else JOBS_PER_SCOPE
        for index, job in enumerate(share.jobs):
            if index % per_read == 0:
                ahead = share.jobs[index : index + per_read]
                # If this fails, the job that is to blame fails again below.
                with contextlib.suppress(Rejected), contained():
                    await workspace.prefetch(mention for each in ahead for mention in each.mentions)
            counts = await self._decide_job(workspace, job, erased_until_us, ask, call)
            if counts is not None:
                share.done.append((job, counts))
                share.decided += job.decided
            elif not call.admit(job):
                # It needs a call of its own, whose question may depend on the answer to this one.
                self.inbox.queue.put_back(scope, share.jobs[index:])
                self.inbox.queue.block(scope)
                break
        if arbiter and call.jobs and not call.begun:
            call.begun, self.inbox.judging[scope] = True, call
            self.inbox.judged_early.update(call.jobs[1:])
            self.background.start(self._judge(arbiter, scope, call))

    async def _decide_job(
        self, workspace: Workspace, job: Job, erased_until_us: int, ask: bool, call: ArbiterCall
    ) -> Counter[str] | None:
        """None if the job needs the arbiter."""
        if job.extraction.moved_to:
            erased_until_us = self.context.ledger.until(job.extraction.scope)
        try:
            with workspace.all_or_nothing():
                amended = await amending.bring_up_to_date(workspace, self.context.ledger, job)
                if job in self.inbox.judged_early:
                    self.inbox.judged_early.remove(job)
                    job.ruling = None if await is_ruling_stale(workspace, job) else job.ruling
                counts = await apply_extraction(workspace, job, erased_until_us, ask, call.drafts)
                job.amended += amended
                return None if counts is None else counts + job.amended
        except Rejected as error:
            job.decided = []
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

        try:
            with contained():
                ruling = await judge_when_allowed(self.context, arbiter, scope.tenant_id, call.cases, consent)
        except Withdrawn:  # With no ruling, its jobs ask again.
            self.judged.append(scope)
            return
        except Rejected as error:
            if error.reason == INTERNAL_ERROR:
                logger.error("the arbiter failed", tenant=scope.tenant_id, cause=str(error))
            # Without an answer the rules decide, and a doubtful claim is kept in the user's own words.
            ruling = Ruling(counts=error.counts + Counter({"operations:unjudged": len(call.jobs)}))
        call.deliver(ruling)
        self.judged.append(scope)
