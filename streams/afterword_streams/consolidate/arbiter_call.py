"""One call to the arbiter. When several jobs of a scope have questions at once, they share the call."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from afterword.errors import Rejected
from afterword.ports import Consent
from afterword_core import tracing
from afterword_core.entries import Entry
from afterword_core.ports import Arbiter, Case, Ruling
from afterword_extractors.llm.payer import PolicyChanged
from afterword_extractors.llm.throttle import Priority
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.log.protocol import partition_of
from afterword_streams.runtime.containment import INTERNAL_ERROR, contained
from afterword_streams.runtime.context import Context
from afterword_streams.tenants.account import LOOK_SECONDS, is_held, on_account

logger = structlog.get_logger()

MAX_SHARED_CASES = 24


@dataclass
class ArbiterCall:
    jobs: list[Job] = field(default_factory=list)
    begun: bool = False
    priority: Priority = field(default_factory=Priority)

    @property
    def cases(self) -> list[Case]:
        return [case for job in self.jobs for _, case in job.cases]

    @property
    def drafts(self) -> list[Entry]:
        return [draft for job in self.jobs for draft in job.drafts]

    def admit(self, job: Job) -> bool:
        """Adds the job if the call has not begun and has room. The first always fits.

        Two reviews would ask the same. A forget must see what an earlier job stores, recaps included.
        """
        waits = any(each.extraction.review for each in self.jobs) and job.extraction.review
        waits = waits or any(case.claim.forgets and not case.claim.cites for _, case in job.cases)
        has_room = len(self.cases) + len(job.cases) <= MAX_SHARED_CASES and not waits
        fits = not self.begun and (not self.jobs or has_room)
        if fits:
            self.jobs.append(job)
        return fits

    async def make(self, context: Context, arbiter: Arbiter, tenant_id: str, consent: Consent) -> None:
        """Gives each job its ruling, which may say that the call failed. Raises `Withdrawn` as `consent` does."""
        topic, first = context.topics.extractions, self.jobs[0]
        attributes = tracing.processing(topic, partition_of(first.scope, context.partitions), len(self.jobs))
        traces = [*first.extraction.traces[:1], *(t for job in self.jobs for t in job.extraction.traces[1:])]
        try:
            with tracing.span(f"process {topic}", "CONSUMER", attributes, traces), contained():
                ruling = await self._ask_when_allowed(context, arbiter, tenant_id, consent)
        except Rejected as error:
            if error.reason == INTERNAL_ERROR:
                logger.error("the arbiter failed", tenant=tenant_id, cause=str(error))
            ruling = Ruling(
                counts=error.counts + Counter({"operations:unjudged": len(self.jobs)}), failed=True
            )
        self._deliver(ruling)

    async def _ask_when_allowed(
        self, context: Context, arbiter: Arbiter, tenant_id: str, consent: Consent
    ) -> Ruling:
        """Waits for as long as the tenant does, whose policy and budget may change meanwhile."""
        while True:
            while is_held(context, tenant_id):  # noqa: ASYNC110
                await asyncio.sleep(LOOK_SECONDS)
            if not arbiter.serves(policy := context.policies.of(tenant_id)):
                raise Rejected("no_model", "the tenant no longer has a model")
            with suppress(PolicyChanged):
                async with on_account(context, tenant_id, policy, priority=self.priority):
                    return await arbiter.judge(self.cases, policy, consent)

    def _deliver(self, ruling: Ruling) -> None:
        """The call's tokens are counted with the first job."""
        start = 0
        for job in self.jobs:
            own = range(start, start + len(job.cases))
            job.ruling = Ruling(
                [each._replace(case=each.case - start) for each in ruling.verdicts if each.case in own],
                ruling.counts if job is self.jobs[0] else Counter(),
                {case - start: answer for case, answer in ruling.checks.items() if case in own},
                ruling.failed,
            )
            start = own.stop


async def is_ruling_stale(workspace: Workspace, job: Job) -> bool:
    """Whether a memory changed after it was judged, for example by an earlier window of the same call."""
    for verdict in job.ruling.verdicts if job.ruling else ():
        judged = job.cases[verdict.case][1].candidates[verdict.candidate]
        if not await job.still_holds(workspace, judged):
            return True
    return False
