"""One call to the arbiter. When several windows of a scope have questions at once, they share the call."""

from collections import Counter
from dataclasses import dataclass, field

from afterword_core.entries import Entry
from afterword_core.ports import Case, Ruling
from afterword_core.rules import disputes
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace

MAX_CASES = 2 * disputes.MAX_CASES


@dataclass
class ArbiterCall:
    jobs: list[Job] = field(default_factory=list)
    begun: bool = False

    @property
    def cases(self) -> list[Case]:
        return [case for job in self.jobs for _, case in job.cases]

    @property
    def drafts(self) -> list[Entry]:
        return [draft for job in self.jobs for draft in job.drafts]

    def admit(self, job: Job) -> bool:
        """Adds the job if the call has not begun and has room. The first always fits."""
        fits = not self.begun and (not self.jobs or len(self.cases) + len(job.cases) <= MAX_CASES)
        if fits:
            self.jobs.append(job)
        return fits

    def deliver(self, ruling: Ruling) -> None:
        """Gives each job the verdicts on its own cases. The call's tokens are counted with the first job."""
        start = 0
        for job in self.jobs:
            end = start + len(job.cases)
            own = [
                each._replace(case=each.case - start) for each in ruling.verdicts if start <= each.case < end
            ]
            checks = {case - start: answer for case, answer in ruling.checks.items() if start <= case < end}
            job.ruling = Ruling(own, ruling.counts if job is self.jobs[0] else Counter(), checks)
            start = end


async def is_ruling_stale(workspace: Workspace, job: Job) -> bool:
    """Whether a memory changed after it was judged, for example by an earlier window of the same call."""
    for verdict in job.ruling.verdicts if job.ruling else ():
        judged = job.cases[verdict.case][1].candidates[verdict.candidate]
        if not await job.still_holds(workspace, judged):
            return True
    return False
