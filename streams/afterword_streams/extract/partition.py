"""The extract stage's work on one partition of `windows`."""

import asyncio

from afterword.errors import Rejected
from afterword.records import Scope, Window
from afterword_core import metrics
from afterword_extractors.llm.payer import PolicyChanged
from afterword_extractors.llm.throttle import Priority
from afterword_streams.extract.output import decode_written, output_in, output_of
from afterword_streams.extract.queue import Calls, Job, WindowQueue, engine_of, may_share
from afterword_streams.extract.reading import Result, WindowReader
from afterword_streams.log import late
from afterword_streams.log.items import decode_window
from afterword_streams.log.protocol import Outgoing, Record, Whose
from afterword_streams.runtime.backlog.reader import Backlog
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.context import MODEL_DOWN, OVER_BUDGET, Wait
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.tasks import Background, Interval
from afterword_streams.tenants.account import on_account


class Partition:
    """It is the `Handler` of its backlog."""

    def __init__(
        self, reader: WindowReader, calls: Calls, lease: Lease, background: Background, read_ahead_bytes: int
    ) -> None:
        self._reader, self._calls, self._lease, self._background = reader, calls, lease, background
        self._context, self._topics = reader.context, reader.context.topics
        self._backlog = Backlog(
            "extract", self._context.log, lease, self._topics.windows, read_ahead_bytes, self
        )
        self._committer = Committer("extract", self._context, lease)
        self._queues: dict[tuple[str, bool], WindowQueue] = {}
        """By engine, and by whether they hold backfill."""
        self._accepted: set[str] = set()
        """The keys of the windows in memory. The topic may hold a window twice."""
        self._calling: dict[str, Job] = {}
        """By key, the windows that are with the extractor."""
        self._call_ended = asyncio.Event()
        self._unwritten: list[tuple[Job, Result]] = []
        self._writing = asyncio.Lock()
        self._read_back_from_us: int | None = None

    async def run(self) -> None:
        commits = Interval(self._context.gather_seconds)
        async with self._backlog.running(self._background):
            self._lease.wake()  # The first commit clears what an earlier run was waiting on.
            while True:
                await self._lease.wait(1 if self._backlog.load or self._backlog.any_aside else None)
                self._background.check()
                await self._backlog.read()
                drained = self._lease.draining and not self._worth_waiting_for()
                if drained or not (self._backlog.load and commits.seconds_left):
                    commits.begin()
                    await self._committer.commit(self._backlog.finished())
                if drained:
                    return

    def wait_of(self, scope: Scope, backfill: bool) -> Wait | None:
        context, tenant_id = self._context, scope.tenant_id
        wait = context.tenant_wait(tenant_id) or (context.backfill_wait(tenant_id) if backfill else None)
        if wait and wait.reason == MODEL_DOWN and not self._is_asking_model(scope, backfill):
            wait = None
        return wait or self._reader.flood.wait_of(scope)

    def weigh(self, record: Record) -> int:
        return len(record.value or b"")

    async def prepare(self, first: Record, going_back: bool) -> None:
        """Learn which windows from this one on were extracted already, and who was erased."""
        outputs, topic, first_us = self._context.outputs, self._topics.extractions, first.timestamp * 1000
        known_from_us = self._read_back_from_us
        if known_from_us is None or (going_back and first_us < known_from_us):
            await outputs.read_back(
                self._context.log, topic, self._lease, first_us, output_in, again=going_back
            )
            self._read_back_from_us = min(first_us, self._read_back_from_us or first_us)
        if not self._backlog.any_aside:
            outputs.prune(topic, self._lease.partition, first_us)
        await self._context.ledger.refresh(())

    def accept(self, record: Record) -> None:
        try:
            job = Job(self._window_in(record), record.offset)
        except Rejected as error:
            counts = self._committer.give_up(
                self._committer.letter(error, self._topics.windows, record.offset)
            )
            self._backlog.finish(record.offset, counts)
            metrics.publish(counts)
            return
        if found := self._context.outputs.get(self._topics.extractions, job.key):
            written = decode_written(found[0])
            self._finish(job, written.counts_at(job.offset, job.window))
        elif job.key in self._accepted:
            self._backlog.finish(job.offset, {})
        else:
            self._accepted.add(job.key)
            self._enqueue([job])

    def _window_in(self, record: Record) -> Window:
        window, topics, partition = decode_window.read(record), self._topics, self._lease.partition
        return late.marked(window, self._context.generations, topics, partition, record.offset)

    def _finish(self, job: Job, counts: dict[str, int]) -> None:
        self._backlog.finish(job.offset, late.counted_once(counts, job.window))

    def give_back(self, whose: Whose) -> list[int]:
        queues = (queue for (_, backfill), queue in self._queues.items() if backfill == whose.backfill)
        jobs = [job for queue in queues for job in queue.remove(whose)]
        self._accepted.difference_update(job.key for job in jobs)
        return [job.offset for job in jobs]

    def _is_asking_model(self, scope: Scope, backfill: bool) -> bool:
        """Only a call can find out that a model is back. A plug-in's tenant needs the model for the arbiter alone."""
        policy = self._context.policies.of(scope.tenant_id)
        return not policy.extractor and self._calls.in_flight[engine_of(policy), backfill] > 0

    def _worth_waiting_for(self) -> bool:
        """Whether a result is on its way to the log, or a call is in flight to a model that is up."""
        waits = (self.wait_of(*job.line) for job in self._calling.values())
        answering = any(wait is None or wait.reason != MODEL_DOWN for wait in waits)
        return answering or bool(self._unwritten) or self._writing.locked()

    def _engine(self, scope: Scope) -> str:
        return engine_of(self._context.policies.of(scope.tenant_id))

    def _enqueue(self, jobs: list[Job]) -> None:
        for job in jobs:
            if (kind := (self._engine(job.window.scope), job.window.backfill)) not in self._queues:
                self._queues[kind] = WindowQueue()
                self._background.start(self._dispatch(*kind))
            self._queues[kind].push(job)

    async def _dispatch(self, engine: str, backfill: bool) -> None:
        queue, slots = self._queues[engine, backfill], self._calls.slots(engine, backfill)
        while not self._lease.draining:
            await queue.wait()
            if backfill:
                await self._calls.spare_time.wait()
            await slots.acquire(Priority(backfill))
            self._clear_the_way(queue, engine, backfill)
            if queue and not self._lease.draining:
                crowded = backfill or len(queue) > self._calls.free(engine)
                self._start(self._next_call(queue, crowded), engine, backfill)
            else:
                slots.release()

    def _clear_the_way(self, queue: WindowQueue, engine: str, backfill: bool) -> None:
        """Until the next window is one that may start: its tenant need not wait, and still has this engine."""
        while queue:
            if wait := self.wait_of(queue.next_scope, backfill):
                self._backlog.set_aside(Whose.of(queue.next_scope, backfill), wait)
            elif self._engine(queue.next_scope) != engine:
                self._enqueue(queue.pop())
            else:
                return

    def _next_call(self, queue: WindowQueue, crowded: bool) -> list[Job]:
        """Windows share a model's call only if they are `crowded`. A stopped user's probe goes alone."""
        scope, flood = queue.next_scope, self._reader.flood
        policy = self._context.policies.of(scope.tenant_id)
        flood.started(scope)
        shares = crowded and may_share(policy) and not flood.wait_of(scope)
        return queue.pop(policy if shares else None)

    def _start(self, jobs: list[Job], engine: str, backfill: bool) -> None:
        """The jobs keep their model's slot until their results have room to wait for a write."""

        def free_slot(_: object) -> None:
            self._calls.in_flight[engine, backfill] -= 1
            self._calls.slots(engine, backfill).release()

        self._calls.in_flight[engine, backfill] += 1
        self._calling.update({job.key: job for job in jobs})
        self._background.start(self._extract(jobs)).add_done_callback(free_slot)

    async def _extract(self, jobs: list[Job]) -> None:
        context, tenant_id, room = self._context, jobs[0].window.scope.tenant_id, self._calls.unwritten
        policy, backfill = context.policies.of(tenant_id), jobs[0].window.backfill
        try:
            # A window that was begun is finished, or one that costs more than the budget would never be.
            async with on_account(context, tenant_id, policy, [OVER_BUDGET.reason], Priority(backfill)):
                results = await self._reader.read(jobs, self._committer)
        except PolicyChanged:
            for job in jobs:
                self._end_call(job)
            self._enqueue(jobs)
            return
        for job, result in zip(jobs, results, strict=True):
            if any(claim.forgets for claim in result.extraction.claims):
                await self._follow_earlier_windows(job, jobs)
            await room.acquire()
            self._end_call(job)
            self._unwritten.append((job, result))
            self._background.start(self._write_soon(job)).add_done_callback(lambda _: room.release())

    def _end_call(self, job: Job) -> None:
        del self._calling[job.key]
        self._call_ended.set()

    async def _follow_earlier_windows(self, job: Job, together: list[Job]) -> None:
        """A request to forget is judged against what is stored, so it must not overtake what it may mean.

        A user's windows start in order, so those that it waits for have their slots already. A live request
        does not wait for backfill.
        """
        first = min(each.offset for each in together)
        while any(each.line == job.line and each.offset < first for each in self._calling.values()):
            self._call_ended.clear()
            await self._call_ended.wait()

    async def _write_soon(self, job: Job) -> None:
        """Results that arrive together, or during a write, share the next write."""
        async with self._writing:
            if any(job is other for other, _ in self._unwritten):
                finished, self._unwritten = self._unwritten, []
                await self._write(finished)

    async def _write(self, finished: list[tuple[Job, Result]]) -> None:
        context, topic, partition = self._context, self._topics.extractions, self._lease.partition
        await context.ledger.refresh(job.window.scope for job, _ in finished)
        results = [result.standing(context.ledger) for _, result in finished]
        await context.log.append(
            topic, [Outgoing(partition, found.scope.key, value) for found, value in results]
        )
        context.outputs.add(topic, partition, (output_of(found) for found, _ in results), context.clock())
        for (job, _), (found, _) in zip(finished, results, strict=True):
            self._accepted.remove(job.key)
            self._finish(job, found.counts)
            metrics.publish_for(found.scope.tenant_id, found.counts, job.window.turn_count)
