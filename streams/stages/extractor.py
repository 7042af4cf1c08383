"""The extract stage: one `Extraction` for each window, many windows at a time, in any order."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from afterword import metrics
from afterword.errors import Rejected, Withdrawn
from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import DeadLetter, Extraction, Scope, Turn, Window
from afterword.text import digest
from streams.dead_letters import send_dead_letters
from streams.fair_queue import FairQueue
from streams.lease import Lease
from streams.ledger import Ledger
from streams.log import Batch, Codec, Outgoing
from streams.outputs import Output
from streams.stages.background import Background
from streams.stages.context import Context
from streams.stages.flood import FloodGuard
from streams.stages.guarding import guarded
from streams.stages.interval import Interval
from streams.stages.windower import decode_window

decode_extraction = Codec(msgspec.json.Decoder(Extraction))
_done = msgspec.msgpack.Decoder(tuple[int, dict[str, int]]).decode

MAX_WAITING_BYTES = 8 * 2**20
"""How far a partition is read ahead, to find other users' windows behind a heavy one's."""
_NOT_FOR_EXTRACTION = (
    *("idle_seconds", "window_tokens", "window_seconds", "expired_retention_days"),
    *("upkeep", "upkeep_quiet_seconds", "upkeep_calls_per_day", "fold_after_days", "decay_after_days"),
    "paused",
    *("extractor", "prompt"),  # The version covers these two.
)


class _Job(NamedTuple):
    window: Window
    offset: int
    size: int


class ExtractStage:
    """`concurrency` windows are in work at once for each model, over all of this process's partitions.

    So a model that is paused holds up no tenant of another. As many again may wait to be written, so that
    the model is not left idle meanwhile, and is not paid without end while the log is down.
    """

    def __init__(
        self,
        context: Context,
        extractor: Extractor,
        concurrency: int,
        paused: Callable[[], str],
        flood: FloodGuard,
        version: Callable[[Policy], str],
        guards: bool = True,
    ) -> None:
        """`version` names the plug-in, the prompt or the weights that a tenant's windows are extracted with."""
        self.context, self.extractor, self.paused, self.flood = context, extractor, paused, flood
        self.slots: dict[str | None, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(concurrency))
        self.unwritten = asyncio.Semaphore(concurrency)
        self._version, self._guards = version, guards

    async def __call__(self, lease: Lease) -> None:
        async with Background(lease) as background:
            await _Partition(self, lease, background).run()

    async def find(self, window: Window, consent: Consent) -> Findings:
        policy = self.context.policies.of(window.scope.tenant_id)
        findings = await self.extractor.extract(window, policy, consent)
        return guarded(findings, window, policy) if self._guards else findings

    def fingerprint(self, window: Window) -> str:
        policy = self.context.policies.of(window.scope.tenant_id)
        rules = {name: value for name, value in asdict(policy).items() if name not in _NOT_FOR_EXTRACTION}
        said = [(turn.id, turn.name, turn.content, turn.said_us, turn.zone_minutes) for turn in window.turns]
        return digest(self._version(policy), msgspec.json.encode((rules, said), order="sorted").decode())


@dataclass
class _Line:
    """The windows that wait for one model."""

    queue: FairQueue[Scope, _Job] = field(default_factory=FairQueue)
    filled: asyncio.Event = field(default_factory=asyncio.Event)


class _Partition:
    def __init__(self, stage: ExtractStage, lease: Lease, background: Background) -> None:
        self._stage, self._lease, self._background = stage, lease, background
        self._context, self._topics = stage.context, stage.context.topics
        self._ledger = Ledger(lease.checkpoints[self._topics.windows])
        self._lines: dict[str | None, _Line] = {}
        self._taken: set[str] = set()
        self._unwritten: list[tuple[_Job, Extraction]] = []
        self._writing = asyncio.Lock()
        self._waiting_bytes = self._working = 0
        self._recovered = False

    async def run(self) -> None:
        topic, gathering = self._topics.windows, Interval(self._context.gather_seconds)
        while True:
            await self._lease.wait()
            self._background.check()
            if self._waiting_bytes < MAX_WAITING_BYTES and (batch := self._lease.take(topic)):
                await self._accept(batch)
            paused = self._stage.paused()
            writing = self._unwritten or self._writing.locked()
            finished = self._lease.draining and (not self._working or bool(paused and not writing))
            waiting_on = (paused or self._stage.flood.reason) if self._ledger.unfinished else ""
            if finished or not (self._ledger.unfinished and gathering.seconds_left):
                gathering.begin()
                await self._lease.commit(topic, self._ledger.checkpoint(waiting_on))
            if finished:
                return

    async def _accept(self, batch: Batch) -> None:
        outputs, topic, partition = self._context.outputs, self._topics.extractions, self._lease.partition
        if batch.records:
            first_us = batch.records[0].timestamp * 1000
            if not self._recovered:
                await outputs.read_back(
                    self._context.log,
                    topic,
                    self._lease,
                    first_us,
                    lambda record: _output(decode_extraction(record)),
                )
                self._recovered = True
            outputs.prune(topic, partition, first_us)
            await self._context.erasures.refresh()
        self._ledger.begin([record.offset for record in batch.records], batch.end)
        for record in batch.records:
            window = decode_window(record)
            key = _key(window.id, window.attempt)
            if done := outputs.get(topic, key):
                offset, counts = _done(done[0])
                self._ledger.finish(record.offset, counts if offset == record.offset else {})
            elif key in self._taken:
                self._ledger.finish(record.offset, {})
            else:
                self._taken.add(key)
                self._enqueue(_Job(window, record.offset, len(record.value or b"")))

    def _enqueue(self, job: _Job) -> None:
        policy = self._context.policies.of(job.window.scope.tenant_id)
        model = policy.extractor or policy.model
        if model not in self._lines:
            self._lines[model] = _Line()
            self._background.start(self._dispatch(self._lines[model], self._stage.slots[model]))
        self._waiting_bytes += job.size
        self._lines[model].queue.push(job.window.scope, job)
        self._lines[model].filled.set()

    async def _dispatch(self, line: _Line, slots: asyncio.Semaphore) -> None:
        while True:
            while not line.queue:
                line.filled.clear()
                await line.filled.wait()
            await slots.acquire()
            try:
                await self._stage.flood.admit()
            except asyncio.CancelledError:
                slots.release()
                raise
            if self._lease.draining:
                slots.release()
                return
            _, [job] = line.queue.pop()
            self._working += 1
            self._background.start(self._work(job)).add_done_callback(lambda _: slots.release())

    async def _work(self, job: _Job) -> None:
        extraction, room = await self._extract(job), self._stage.unwritten
        await room.acquire()
        self._unwritten.append((job, extraction))
        self._background.start(self._keep(job)).add_done_callback(lambda _: room.release())

    async def _keep(self, job: _Job) -> None:
        """Windows that finish together, or during a write, are written together."""
        async with self._writing:
            if any(job is other for other, _ in self._unwritten):
                finished, self._unwritten = self._unwritten, []
                await self._write(finished)

    async def _write(self, finished: list[tuple[_Job, Extraction]]) -> None:
        context, topic, partition = self._context, self._topics.extractions, self._lease.partition
        await context.erasures.refresh()
        extractions = [self._without_erased(extraction) for _, extraction in finished]
        records = [Outgoing(partition, each.scope.key, msgspec.json.encode(each)) for each in extractions]
        await context.log.append(topic, records)
        context.outputs.add(topic, partition, map(_output, extractions), context.clock())
        for (job, _), extraction in zip(finished, extractions, strict=True):
            self._taken.remove(_key(job.window.id, job.window.attempt))
            self._waiting_bytes -= job.size
            self._working -= 1
            self._ledger.finish(job.offset, extraction.counts)
            metrics.publish_for(job.window.scope.tenant_id, extraction.counts, job.window.turn_count)

    def _without_erased(self, extraction: Extraction) -> Extraction:
        claims = [
            claim
            for claim in extraction.claims
            if not self._context.erasures.cover(
                extraction.scope, claim.evidence.said_us, claim.evidence.sent_us
            )
        ]
        return replace(
            extraction, claims=claims, counts=dict(Counter(extraction.counts) + Counter(claims=len(claims)))
        )

    async def _extract(self, job: _Job) -> Extraction:
        window = job.window
        kept, findings = await self._read(job)
        counts = findings.counts
        if window.attempt:
            counts["turns_retried"] += window.turn_count
        else:
            counts[f"windows:{window.trigger}"] += 1
        counts["skipped:erased"] += window.turn_count - kept.turn_count
        read = "turns_dead" not in counts
        if read:
            counts[f"skipped:{findings.skipped}" if findings.skipped else "extracted"] += kept.turn_count
        return Extraction(
            window_id=window.id,
            window_offset=job.offset,
            scope=window.scope,
            claims=findings.claims,
            counts=dict(+counts),
            last_sent_us=max(turn.sent_us for turn in window.turns),
            model=findings.model,
            prompt_version=findings.prompt_version,
            attempt=window.attempt,
            turn_ids=[turn.id for turn in kept.turns if read],
            fingerprint=findings.fingerprint or self._stage.fingerprint(kept),
            reused=findings.fingerprint is not None,
        )

    async def _read(self, job: _Job) -> tuple[Window, Findings]:
        """The window without its erased turns, and what was found in it."""
        window, erasures = job.window, self._context.erasures

        async def consent() -> None:
            await erasures.refresh()
            if len(self._not_erased(window)) < len(window.turns):
                raise Withdrawn("a turn was erased")

        while True:
            window = replace(window, turns=self._not_erased(window))
            if not any(turn.role == "user" for turn in window.turns):
                return window, Findings(skipped="no_user_turn")
            try:
                findings = await self._stage.find(window, consent)
            except Withdrawn:
                continue
            except Rejected as error:
                await erasures.refresh()
                window = replace(window, turns=self._not_erased(window))
                return window, await self._give_up(window, job.offset, error)
            if not (findings.skipped or findings.fingerprint):
                self._stage.flood.succeeded()
            return window, findings

    def _not_erased(self, window: Window) -> list[Turn]:
        erasures = self._context.erasures
        return [turn for turn in window.turns if not erasures.cover(window.scope, turn.said_us, turn.sent_us)]

    async def _give_up(self, window: Window, offset: int, error: Rejected) -> Findings:
        if not window.turns:
            return Findings(counts=error.counts)
        self._stage.flood.failed()
        letter = DeadLetter(
            id=_key(window.id, window.attempt),
            stage="extract",
            reason=error.reason,
            detail=str(error),
            topic=self._topics.windows,
            partition=self._lease.partition,
            offset=offset,
            sent_us=self._context.clock(),
            scope=window.scope,
            window=window,
        )
        await send_dead_letters(self._context.log, self._topics, [letter])
        counts = Counter(error.counts)
        counts.update({"turns_dead": window.turn_count, f"dead_letters:{error.reason}": 1})
        return Findings(counts=counts)


def _key(window_id: str, attempt: int) -> str:
    return f"{window_id}-{attempt}"


def _output(extraction: Extraction) -> Output:
    done = msgspec.msgpack.encode((extraction.window_offset, extraction.counts))
    return Output(_key(extraction.window_id, extraction.attempt), "", done)
