"""Building one tenant's candidate, comparing it, promoting it and rolling that back."""

import asyncio
import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword.tenants import PolicyChange
from afterword.text import digest
from afterword.times import wall_clock
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_service.operations.replay import Replayer
from afterword_service.tenants.changes import check
from afterword_service.tenants.live import FOLLOW_SECONDS
from afterword_streams.log.barrier import Excused, settled
from afterword_streams.log.generations import Build, Hold, Promotion, Selection, Source, Trial
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import StageName
from afterword_streams.replay.diff import Diff, counted
from afterword_streams.replay.one_tenant import LocalHost, WithoutBacklog
from afterword_streams.replay.plan import plan
from afterword_streams.replay.policy import Tried, WorkersPolicy
from afterword_streams.replay.promotion import TenantSwitch
from afterword_streams.runtime.context import Context, never
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Stage

_LOOK_SECONDS = 0.5


class TenantReplayer(Replayer):
    """It is the `Crew` of the tenant's promotions."""

    def __init__(
        self, runtime: Runtime, tenant_id: str, rate: float | None = None, write_rate: float | None = None
    ) -> None:
        super().__init__(runtime, rate, write_rate)
        self.tenant_id, self._switching = tenant_id, False

    async def plan_candidate(
        self, source: Source, selection: Selection, fresh: bool, asked: Mapping[str, Any]
    ) -> Build:
        """The candidate that was started in this way, or else a new one. `asked` are fields of its policy."""
        generations, tenants = await self.runtime.generations(), await self.runtime.tenants()
        await tenants.refresh()
        own = self.settings.policies.of(self.tenant_id)
        check(PolicyChange(dict(asked)), own, tenants.registry.changes(self.tenant_id), self.settings)
        workers = WorkersPolicy(self.tenant_id, generations.filed, tenants.registry)
        values = workers.candidate(own, asked, source)
        trial = Trial(self.tenant_id, values, workers.differences(values))
        version = self.version(Tried.over(tenants.policies, values).of(self.tenant_id))
        made_with = source, selection, fresh, values, version, self.settings.decoder_versions()
        recipe = digest(msgspec.json.encode(made_with, order="sorted").decode())
        if started := self._started(generations, recipe):
            return started if generations.promotion_of(started) else replace(started, trial=trial)
        log, retention_us = await self.runtime.log(), self.runtime.retention_us
        build = await plan(log, generations, source, selection, wall_clock(), retention_us, trial)
        return replace(build, fresh=fresh, recipe=recipe)

    async def candidate(self, number: int | None = None) -> Build:
        """By default the one that was replayed last."""
        build = (
            await self.kept(number)
            if number
            else (await self.runtime.generations()).candidate(self.tenant_id)
        )
        if not (build and build.trial and build.trial.tenant_id == self.tenant_id) or build.trial.promotion:
            what = f"generation {number} is no candidate of" if number else "there is no candidate of"
            raise Misconfigured(f"{what} tenant {self.tenant_id}; `afterword replay --tenant` builds one")
        return build

    async def diff(self, candidate: Build, examples: int) -> Diff:
        """What its promotion would change, or has changed."""
        live, switch = (await self.runtime.generations()).live.generation, await self._tenant_switch()
        diff, ledger = Diff(live, candidate.generation.number), await self.runtime.ledger(None)
        return await counted(diff, switch.preview(candidate), ledger, examples, wall_clock())

    async def promote_candidate(self, candidate: Build, actor: str) -> Promotion:
        await self._audit(actor, f"promote {candidate.generation.number}")
        self._switching = True
        return await (await self._tenant_switch()).promote(candidate)

    async def roll_back(self, actor: str) -> Promotion:
        if (await self.runtime.generations()).copies(self.tenant_id):
            await self._audit(actor, "rollback")
        self._switching = True
        return await (await self._tenant_switch()).roll_back()

    async def create(self, build: Build) -> None:
        """Recording it again makes it the tenant's newest."""
        await super().create(build)
        await (await self.runtime.generations()).write(build)

    async def catch_up(self, build: Build) -> None:
        build = await self.kept(build.generation.number)
        await self._catch_up(build, partial(self._finish, build.generation.number))

    async def discard(self, number: int) -> None:
        """A run that was killed may have left a hold on it."""
        await (await self.runtime.generations()).write(Hold(number, 0))
        await self._drop(number)

    async def heed_policy(self, tenant_id: str) -> None:
        """What the workers have read under the old policy, and not stored by then, keeps its old reading."""
        log, live = await self.runtime.log(), await self.runtime.live_topics()
        if await within(_LOOK_SECONDS, self.let_go(live, ["extract"])):
            return  # No worker runs.
        await asyncio.sleep(FOLLOW_SECONDS)

        def is_held_or_anothers(whose: str, cause: str | None) -> bool:
            return cause is not None or whose != tenant_id

        stages: list[StageName] = ["extract", "consolidate"]
        await within(
            self.settings.give_up_seconds,
            settled(log, live, stages, excused=is_held_or_anothers, backfill=False),
        )

    async def _context_of(self, build: Build) -> Context:
        assert build.trial
        context, live = await super()._context_of(build), await self.runtime.live_topics()
        context = self._under(Tried.over(context.policies, build.trial.policy), context)
        log = cast(Log, WithoutBacklog(context.log, self.tenant_id, live))
        return dataclasses.replace(context, log=log, backfill_wait=never, changed_cuts={})

    async def _host(self, context: Context, stages: Mapping[StageName, Stage]) -> Host:
        await self.let_go(context.topics)
        host = LocalHost(context.log, context.topics, stages)
        host.starts = context.generations.builds[context.topics.generation.number].starts
        return host

    async def _excused(self, build: Build, context: Context, waits: Excused) -> Excused:
        """Its own replay needs the tenant's model and budget. A switch does without."""
        return waits if self._switching else lambda *_: False

    async def _tenant_switch(self) -> TenantSwitch:
        context, tenants = await self.context(await self.runtime.live_topics()), await self.runtime.tenants()
        return TenantSwitch(context, self.tenant_id, tenants.registry, self)

    async def _audit(self, actor: str, step: str) -> None:
        await Audit(self.runtime).note(actor, "set_tenant", self.tenant_id, None, f"replay {step}")
