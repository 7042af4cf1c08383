"""From windows to their extractions: leaving out erased turns, asking the extractor, or giving up."""

import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

from msgspec.structs import replace

from afterword.errors import Rejected, Withdrawn
from afterword.ports import Consent, Findings
from afterword.records import Turn, Window
from afterword_core import tracing
from afterword_core.records import Extraction
from afterword_core.rules import off_record
from afterword_core.turns import TurnId, in_newest_readings, with_names, with_sources
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.extract.output import plausible
from afterword_streams.extract.queue import Job
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.protocol import encode, partition_of
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.containment import (
    INTERNAL_ERROR,
    contained,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.tally import by_trigger
from afterword_streams.trace.gather import sealed_turns

_CALL_COUNTS = "model_calls", "tokens:prompt", "tokens:completion", "nanodollars"


class Result(NamedTuple):
    extraction: Extraction
    value: bytes
    """The extraction, encoded."""

    def standing(self, ledger: Ledger) -> "Result":
        found = ledger.standing(self.extraction)
        if found is None or found == self.extraction:
            return self
        found = replace(found, counts=plausible(found.counts | {"claims": len(found.claims)}))
        return Result(found, encode(found))


@dataclasses.dataclass
class WindowReader:
    context: Context
    flood: FloodGuard
    find: Callable[[Sequence[Window], Consent], Awaitable[list[Findings]]]
    fingerprint: Callable[[Window], str]
    self_test: Callable[[Window], Awaitable[None]]
    """Given a window that met a bug, raises if every window would."""

    async def read(self, jobs: Sequence[Job], committer: Committer) -> list[Result]:
        """Several jobs share a call. If anything goes wrong with it, each is read alone, and fails alone."""
        if not tracing.is_on():
            return await self._read_together(jobs, committer)
        topic, first = self.context.topics.windows, jobs[0].window
        turns = [turn for job in jobs for turn in job.window.turns]
        attributes: tracing.Attributes = tracing.processing(
            topic, partition_of(first.scope, self.context.partitions), len(jobs)
        ) | {
            "afterword.tenant": first.scope.tenant_id,
            "afterword.trigger": first.trigger,
            "afterword.turns": len(turns),
        }
        with tracing.span(f"process {topic}", "CONSUMER", attributes, ["", *(t.traceparent for t in turns)]):
            return await self._read_together(jobs, committer)

    async def _read_together(self, jobs: Sequence[Job], committer: Committer) -> list[Result]:
        spent: Counter[str] = Counter()
        if len(jobs) > 1:
            try:
                return await self._read(jobs, spent)
            except Withdrawn:
                pass
            except Rejected as error:
                spent = error.counts
        first = await self._read_alone(jobs[0], committer, spent)
        return [first, *[await self._read_alone(job, committer, Counter()) for job in jobs[1:]]]

    async def without_call(
        self, job: Job, known: Callable[[Window], Awaitable[Findings | None]]
    ) -> Extraction | None:
        """The window's extraction, if its findings are `known` already."""
        kept = self._standing(job.window)
        if not (kept.turns and (findings := await known(kept))):
            return None
        left_out = self._left_out(job.window, kept)
        return _result(job, kept, left_out, findings, findings.fingerprint or "", {}).extraction

    async def _read_alone(self, job: Job, committer: Committer, spent: Counter[str]) -> Result:
        while True:
            try:
                [result] = await self._read([job], spent)
            except Withdrawn:
                continue
            except Rejected as error:
                error.counts.update(spent)
                return await self._give_up(job, committer, error)
            return result

    async def _read(self, jobs: Sequence[Job], spent: Counter[str]) -> list[Result]:
        """`spent` is what an earlier call for these jobs cost. It is counted with the first."""
        await self.context.ledger.refresh(job.window.scope for job in jobs)
        windows = [self._standing(job.window) for job in jobs]
        with contained():
            # First, since the call itself may spend a budget, and so change the tenant's extractor.
            fingerprints = list(map(self.fingerprint, windows))
            found = [
                await self._pointed(*each) for each in zip(await self._find(windows), windows, strict=True)
            ]
            found[0] = dataclasses.replace(found[0], counts=spent + Counter(found[0].counts))
            shared = _shared_call(found)
            results = [
                _result(
                    job,
                    kept,
                    self._left_out(job.window, kept),
                    findings,
                    findings.fingerprint or fingerprint,
                    shared,
                )
                for job, kept, findings, fingerprint in zip(jobs, windows, found, fingerprints, strict=True)
            ]
        if all(findings.skipped or findings.fingerprint for findings in found):
            self.flood.inconclusive(windows[0].scope)
        else:
            self.flood.succeeded(windows[0].scope)
        return results

    async def _find(self, windows: Sequence[Window]) -> list[Findings]:
        async def raise_if_erased() -> None:
            await self.context.ledger.refresh(each.scope for each in windows)
            if any(len(self._standing(each).turns) < len(each.turns) for each in windows):
                raise Withdrawn("a turn was erased, edited or deleted")

        spoken = [any(map(_gives_claims, window.turns)) for window in windows]
        found = iter(await self.find(list(compress(windows, spoken)), raise_if_erased) if any(spoken) else ())
        return [next(found) if each else Findings(skipped="no_user_turn") for each in spoken]

    async def _pointed(self, findings: Findings, window: Window) -> Findings:
        """A "don't remember that" at the start of a window means a turn of an earlier one."""
        if not any(map(off_record.points_back, findings.claims)):
            return findings
        session = await sealed_turns(self.context, window.scope, window.session_id)
        claims = [
            off_record.pointed(each, window.turns[each.evidence.position], session)
            if off_record.points_back(each)
            else each
            for each in findings.claims
        ]
        return dataclasses.replace(findings, claims=claims)

    def _standing(self, window: Window) -> Window:
        fate = partial(self.context.ledger.fate, window.scope, window.session_id)
        return with_names(replace(window, turns=[turn for turn in window.turns if not fate(turn)]))

    def _left_out(self, window: Window, kept: Window) -> Counter[str]:
        """The counts of the turns that were not read, by reason."""
        fate, ids = (
            partial(self.context.ledger.fate, window.scope, window.session_id),
            {t.id for t in kept.turns},
        )
        return Counter(f"skipped:{fate(turn)}" for turn in window.turns if turn.counts and turn.id not in ids)

    async def _give_up(self, job: Job, committer: Committer, error: Rejected) -> Result:
        context, counts = self.context, Counter(error.counts)
        if error.reason == INTERNAL_ERROR:
            await self.self_test(job.window)
        await context.ledger.refresh([job.window.scope])
        kept = self._standing(job.window)
        left_out = self._left_out(job.window, kept)
        if kept.turns:
            self.flood.failed(kept.scope, job.key)
            letter = committer.letter(error, context.topics.windows, job.offset, kept.scope)
            # All its turns wait for the retry, so that two owners that both give up count the same.
            window, left_out = context.ledger.standing(job.window) or job.window, Counter()
            counts.update(
                committer.give_up(replace(letter, id=job.key, window=window)), turns_dead=window.turn_count
            )
            await committer.send_letters()
        return _result(job, kept, left_out, Findings(counts=counts), fingerprint="", shared={})


def _gives_claims(turn: Turn) -> bool:
    return turn.role == "user" and not TurnId.of(turn.id).context


def _was_asked(findings: Findings) -> bool:
    return not findings.skipped and findings.fingerprint is None


def _shared_call(found: Sequence[Findings]) -> dict[str, int]:
    """The figures of the call that these windows shared. Empty if they shared none."""
    if (windows := sum(map(_was_asked, found))) < 2:
        return {}
    counts = plausible({name: sum(each.counts[name] for each in found) for name in _CALL_COUNTS})
    return counts | {"windows": windows} if counts else {}


def _result(
    job: Job,
    kept: Window,
    left_out: Counter[str],
    findings: Findings,
    fingerprint: str,
    shared: dict[str, int],
) -> Result:
    """`kept` is the job's window without its erased and amended turns. The counts say what became of each turn."""
    window, counts = job.window, Counter(findings.counts)
    given_up = "turns_dead" in counts
    if window.attempt:
        counts["turns_retried"] += window.turn_count
    else:
        counts[f"windows:{window.trigger}"] += 1
        counts["backfill_read"] += sum(turn.backfill and turn.counts for turn in window.turns)
    counts.update(left_out)
    claims = [each for each in findings.claims if not TurnId.of(each.evidence.event_id).context]
    claims = in_newest_readings(claims, kept)
    if not given_up:
        counts[f"skipped:{findings.skipped}" if findings.skipped else "extracted"] += kept.turn_count
    counts["claims"] += len(claims)
    trigger = "backfill" if window.backfill else window.trigger
    counts.update(by_trigger(trigger, counts, 0 if window.attempt else window.turn_count))
    extraction = Extraction(
        window_id=window.id,
        window_offset=job.offset,
        scope=window.scope,
        claims=with_sources(claims, kept),
        counts=plausible(counts),
        last_sent_us=max((turn.sent_us for turn in window.turns), default=0),
        model=findings.model,
        prompt_version=findings.prompt_version,
        attempt=window.attempt,
        turn_ids=[] if given_up else [turn.id for turn in kept.turns],
        fingerprint=fingerprint,
        reused=findings.fingerprint is not None,
        rereads=[] if given_up else [t.id for t in window.turns if TurnId.of(t.id).reading],
        first_us=min((min(turn.said_us, turn.sent_us) for turn in kept.turns), default=0),
        refusals=findings.refusals,
        shared_call=shared if _was_asked(findings) else {},
        backfill=window.backfill,
        trigger=trigger,
        session_id=window.session_id,
        traces=tracing.chain(),
    )
    return Result(extraction, encode(extraction))
