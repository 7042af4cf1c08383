"""Runs upkeep beside a consolidator, under its lease. It follows `memories` to learn which scopes changed."""

import asyncio
from dataclasses import dataclass

import msgspec
import structlog

from afterword.errors import AfterwordError, Unavailable
from afterword.policy import Policies, Policy
from afterword.records import Scope
from afterword.times import MINUTE, SECOND
from afterword_streams.log.protocol import Codec, Owned, Span
from afterword_streams.runtime.lease import Lease, Stage
from afterword_streams.runtime.tasks import Background
from afterword_streams.tenants.account import is_held
from afterword_streams.upkeep.run import UpkeepContext, UpkeepRun

logger = structlog.get_logger()

MAX_POLL_SECONDS = 5
MIN_POLL_SECONDS = 0.1
RETRY_SECONDS = 30
PROGRESS_INTERVAL_US = MINUTE
RUNS_PER_POLL = 32


_decode_scope = Codec(msgspec.json.Decoder(Owned))


@dataclass
class _Changed:
    since_offset: int
    due_us: int


def upkeep_policies(policies: Policies) -> list[Policy]:
    return [each for each in (policies.default, *policies.tenants.values()) if each.upkeep]


class UpkeepStage:
    def __init__(self, consolidate: Stage, upkeep: UpkeepContext) -> None:
        self._consolidate, self._upkeep = consolidate, upkeep

    async def __call__(self, lease: Lease) -> None:
        async with Background(lease) as background:
            background.start(self._keep_scheduling(lease))
            await self._consolidate(lease)

    async def _keep_scheduling(self, lease: Lease) -> None:
        """No fault of upkeep stops the consolidator."""
        while not lease.draining:
            if not upkeep_policies(self._upkeep.context.policies):  # A tenant may turn it on at any time.
                await asyncio.sleep(MAX_POLL_SECONDS)
                continue
            try:
                await _Scheduler(self._upkeep, lease).run()
            except Exception as error:
                logger.warning("upkeep waits", partition=lease.partition, cause=_cause(error))
                await asyncio.sleep(RETRY_SECONDS)


class _Scheduler:
    def __init__(self, upkeep: UpkeepContext, lease: Lease) -> None:
        self._upkeep, self._lease, self._context = upkeep, lease, upkeep.context
        self._topic = upkeep.context.topics.memories
        self._changed: dict[Scope, _Changed] = {}
        self._position = self._progress_due_us = 0

    async def run(self) -> None:
        self._position = await self._upkeep.journal.resume(self._topic, self._lease.partition)
        while not self._lease.draining and (policies := upkeep_policies(self._context.policies)):
            quiet = min(each.upkeep_quiet_seconds for each in policies)
            await self._follow()
            now_us = self._context.clock()
            due = [
                scope
                for scope, each in self._changed.items()
                if each.due_us <= now_us and not is_held(self._context, scope.tenant_id)
            ]
            for scope in due[:RUNS_PER_POLL]:
                await self._follow()
                if self._changed[scope].due_us <= now_us and not self._lease.draining:
                    await self._run_scope(scope)
            await self._note_progress()
            if len(due) <= RUNS_PER_POLL:
                await asyncio.sleep(min(MAX_POLL_SECONDS, max(MIN_POLL_SECONDS, quiet)))

    async def _follow(self) -> None:
        """Reads `memories` only as far as the store has applied it, so that a run sees the change behind it."""
        partition = self._lease.partition
        if (end := await self._upkeep.store.marked(partition)) <= self._position:
            return
        async for batch in self._context.log.read(self._topic, partition, Span(self._position, end)):
            for record in batch.records:
                scope = _decode_scope(record).scope
                if (policy := self._context.policies.of(scope.tenant_id)).upkeep:
                    changed = self._changed.setdefault(scope, _Changed(record.offset, 0))
                    changed.due_us = record.timestamp * 1000 + int(policy.upkeep_quiet_seconds * SECOND)
            await asyncio.sleep(0)
        self._position = end

    async def _run_scope(self, scope: Scope) -> None:
        try:
            wanted = self._context.policies.of(scope.tenant_id).upkeep
            again_us = await UpkeepRun(self._upkeep, self._lease, scope).run() if wanted else None
        except Unavailable:
            raise
        except Exception as error:
            logger.error("upkeep skips a scope", tenant=scope.tenant_id, cause=_cause(error))
            again_us = None
        if again_us is None:
            del self._changed[scope]
        else:
            self._changed[scope].due_us = again_us

    async def _note_progress(self) -> None:
        if (now_us := self._context.clock()) >= self._progress_due_us:
            offset = min((each.since_offset for each in self._changed.values()), default=self._position)
            await self._upkeep.journal.advance(self._topic, self._lease.partition, offset)
            self._progress_due_us = now_us + PROGRESS_INTERVAL_US


def _cause(error: Exception) -> str:
    """Only Afterword's own messages are known to hold no user's text."""
    return str(error) if isinstance(error, AfterwordError) else type(error).__name__
