"""The extractions of one partition that are in memory, and wait for a round or for the arbiter."""

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core import metrics
from afterword_core.records import Extraction
from afterword_streams.consolidate.arbiter_call import ArbiterCall
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.failures import Failures
from afterword_streams.log.items import decode_extraction
from afterword_streams.log.protocol import Record, Whose
from afterword_streams.runtime.backlog.reader import Backlog
from afterword_streams.runtime.containment import contained
from afterword_streams.runtime.context import MODEL_DOWN, OVER_BUDGET, Context, Wait
from afterword_streams.runtime.fair_queue import FairQueue
from afterword_streams.runtime.lease import Lease


class Inbox:
    """It is the `Handler` of its backlog, which it reads up to `limit` extractions ahead."""

    def __init__(self, context: Context, lease: Lease, failures: Failures, limit: int) -> None:
        self._context, self._failures, self._topic = context, failures, context.topics.extractions
        self.backlog = Backlog("consolidate", context.log, lease, self._topic, limit, self)
        self.queue: FairQueue[Scope, Job] = FairQueue(lambda job: job.extraction.backfill)
        self.judging: dict[Scope, ArbiterCall] = {}
        self.judged_early: set[Job] = set()
        """Jobs that shared an earlier job's call, and so were judged before that job changed anything."""

    def wait_of(self, scope: Scope, backfill: bool) -> Wait | None:
        wait = self._context.tenant_wait(scope.tenant_id)
        if wait and wait.reason in (MODEL_DOWN, OVER_BUDGET.reason):
            # Many extractions need no arbiter, and only a call can find out that a model is back.
            return wait if any(each.tenant_id == scope.tenant_id for each in self.judging) else None
        return wait

    def weigh(self, record: Record) -> int:
        return 1

    async def prepare(self, first: Record, going_back: bool) -> None:
        """An extraction that is applied twice changes nothing, so there is nothing to look up."""

    def accept(self, record: Record) -> None:
        found = None
        try:
            with contained():
                found = decode_extraction.read(record)
                job = Job.of(record.offset, found, self._context.policies.of(found.scope.tenant_id))
        except Rejected as error:
            counts = self._failures.of_record(
                error, self._topic, record.offset, found.scope if found else None
            )
            self.backlog.finish(record.offset, counts)
            metrics.publish(counts)
            return
        if job.mentions or found.review or found.forget or _may_replace(found):
            self.queue.push(job.scope, job)
            if not found.backfill and (call := self.judging.get(job.scope)):
                call.priority.hurry()
        else:
            self.backlog.finish(record.offset, {})

    def give_back(self, whose: Whose) -> list[int]:
        jobs = self.queue.remove(whose.covers, whose.backfill)
        self.judged_early.difference_update(jobs)
        return [job.offset for job in jobs]


def _may_replace(found: Extraction) -> bool:
    """Whether even with no claims it may take the place of an earlier reading of its turns."""
    beside_a_change = not found.counts.keys().isdisjoint(("skipped:edited", "skipped:deleted"))
    return bool(found.rereads) or found.trigger == "edit" or beside_a_change
