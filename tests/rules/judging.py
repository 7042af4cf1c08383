"""A history whose windows go to an arbiter, which is a table of answers."""

from collections import Counter

from afterword_core.ports import Neighbour, Ruling, Verdict
from afterword_core.records import Extraction
from afterword_streams.consolidate.extractions import Job, apply_extraction
from tests.rules.history import POLICY, SCOPE, History
from tests.support.memory_store import MemoryStore


class UnlikeStore(MemoryStore):
    """Every served memory is a neighbour, with a cosine of zero."""

    async def similar(self, scope, drafts, limit, among=()):
        served = [each for each in self.by_scope[scope].values() if each.status in ("current", "disputed")]
        return [[Neighbour(each, 0.0) for each in served[:limit]] for _ in drafts]


class Judged(History):
    """`verdicts` maps (new text, old text) to a relation, and `checks` a new text to yes, no or topic."""

    def __init__(self, *windows, verdicts=None, checks=None, store=None):
        self.verdicts, self.checks, self.calls = verdicts or {}, checks or {}, []
        super().__init__(*windows, store=store or UnlikeStore())

    def extract(self, *windows):
        counts = Counter()
        for window in windows:
            claims = window if isinstance(window, list) else [window]
            job = Job.of(0, Extraction("w", 0, SCOPE, claims, {}, 0), POLICY)
            counts += self.round(lambda workspace, job=job: self._apply(workspace, job))
        return counts

    async def _apply(self, workspace, job):
        if (counts := await apply_extraction(workspace, job, True, [])) is not None:
            return counts
        self.calls.append(cases := [case for _, case in job.cases])
        job.ruling = Ruling()
        for number, case in enumerate(cases):
            if case.claim.text in self.checks:
                job.ruling.checks[number] = {self.checks[case.claim.text]}
            for position, old in enumerate(case.candidates):
                if relation := self.verdicts.get((case.claim.text, old.text)):
                    job.ruling.verdicts.append(Verdict(number, position, relation))
        return await apply_extraction(workspace, job, True, [])
