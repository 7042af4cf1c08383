"""Building, promoting and dropping generations."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, cast

import msgspec
from msgspec.structs import asdict, replace

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from afterword.text import digest
from afterword.times import SECOND, wall_clock
from afterword_service.access.audit import Audit
from afterword_service.app.pipeline import point_readers
from afterword_service.app.runtime import Runtime
from afterword_service.memories.changes import tell_promotion
from afterword_service.operations.generation_runs import HOLD_SECONDS, GenerationRuns
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.extract.estimate import Estimate
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.log.barrier import Excused
from afterword_streams.log.generations import Build, Generations, Hold, Live, Selection, Source
from afterword_streams.log.topics import STAGES, StageName, Topics, create_topics
from afterword_streams.replay import estimate
from afterword_streams.replay.catching_up import CatchUp
from afterword_streams.replay.plan import plan, plan_layout
from afterword_streams.replay.reuse import ReplayIntake, Reuse
from afterword_streams.replay.stages import ReplayConsolidateStage, ReplayExtractStage
from afterword_streams.replay.waiting import carry_over
from afterword_streams.runtime.context import OVER_BUDGET, PAUSED, Context
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Stage
from afterword_streams.status import Reading, continued_costs, read_generation, take_reading
from afterword_streams.tenant_status import continued_tenant_costs
from afterword_streams.transfer.copying import Pace, offsets
from afterword_streams.transfer.switch import Switch
from afterword_streams.transfer.tables import TurnResults
from afterword_streams.window.stage import WindowStage

_NOT_IN_RECIPE = ("extractor", "prompt", "paused", "endpoint", "daily_tokens", "daily_dollars", "over_budget")


class Replayer(GenerationRuns):
    falls_back = False
    """A replay that ran out of budget would otherwise replace a model's memories with weaker ones."""

    def __init__(self, runtime: Runtime, rate: float | None = None, write_rate: float | None = None) -> None:
        super().__init__(runtime)
        self._window_pace, self._write_pace = Pace(rate), Pace(write_rate)
        self.carried: dict[str, str] = {}
        """The tenants that waited through the last run, each with the cause."""

    async def plan(
        self, source: Source, selection: Selection, fresh: bool, partitions: int | None = None
    ) -> Build:
        """The generation that was started from the live one in this way, or else a new one. Nothing is written."""
        generations, policies = await self.runtime.generations(), (await self.runtime.tenants()).policies
        live = generations.builds[generations.live.generation]
        if partitions and live.recipe == self._recipe(policies, source, selection, fresh, partitions):
            return live  # The move was killed after its switch, or has finished.
        other_count = [partitions] if partitions and partitions != generations.partitions() else []
        if other_count:
            self._require_movable(source, selection)
        recipe = self._recipe(policies, source, selection, fresh, *other_count)
        if started := self._started(generations, recipe):
            return started
        if other_count:
            return replace(plan_layout(generations, *other_count), recipe=recipe)
        log = await self.runtime.log()
        build = await plan(log, generations, source, selection, wall_clock(), self.runtime.retention_us)
        return replace(build, fresh=fresh, recipe=recipe)

    def _started(self, generations: Generations, recipe: str) -> Build | None:
        builds = map(generations.builds.__getitem__, generations.kept)
        return next(
            (e for e in builds if (e.parent, e.recipe) == (generations.live.generation, recipe)), None
        )

    def _require_movable(self, source: Source, selection: Selection) -> None:
        if self.runtime.embedded:
            raise Misconfigured("--partitions is for Kafka; a data folder always has one partition")
        if source != "memories" or selection != Selection():
            raise Misconfigured(
                "another partition count needs --from memories and all users; replay anything else before or after it"
            )

    def _recipe(self, policies: Policies, *options: object) -> str:
        """A hash of all that a generation is made with. Plug-ins and prompts count only where they are set.

        Pausing a tenant or raising its budget changes nothing in it, so an unfinished replay carries on.
        """
        settings, default = self.settings, _in_recipe(policies.default)
        tenants = {
            name: rules for name, each in policies.tenants.items() if (rules := _in_recipe(each)) != default
        }
        described = {"default": default, "tenants": tenants}
        made_with = [*options, described, self.version(policies.default), self.runtime.embedder.name]
        own = {
            name: version
            for name, each in policies.tenants.items()
            if (each.extractor or each.prompt)
            and (version := self.version(each)) != self.version(policies.default)
        }
        made_with += filter(None, (own, settings.decoder_versions()))
        return digest(msgspec.json.encode(made_with, order="sorted").decode())

    async def estimate(self, build: Build) -> Estimate:
        generations = await self.runtime.generations()
        if (
            self._has_other_layout(generations, build)
            or build.generation.number == generations.live.generation
        ):
            return Estimate()
        context = await self._context_of(build)
        if build.source in ("extractions", "memories"):
            return await estimate.estimate_consolidation(context, build)
        counts = (await read_generation(context.log, generations)).counts
        completion = counts["tokens:completion"] // max(1, counts["model_calls"])
        windows = (
            estimate.recut_windows(context, partial(self._intake, {}))
            if build.source == "turns"
            else estimate.stored_windows(context, build)
        )
        if trial := build.trial:
            windows = (each async for each in windows if each.scope.tenant_id == trial.tenant_id)
        stage = await self._extract_stage(build, context, FloodGuard())
        prices = {model: price.as_used(counts) for model, price in self.settings.prices.items()}
        return await estimate.estimate_extraction(windows, stage, stage.reuse, prices, completion)

    async def build(self, build: Build, promoting: bool = False) -> Reading:
        """Run until it has caught up. Raises `Unavailable` if a service stays down; the next run carries on.

        With `promoting`, another partition count goes live at once. Between two steps a worker could take it over.
        """
        generations, number = await self.runtime.generations(), build.generation.number
        if number == generations.live.generation:
            return Reading(generation=number)
        await self.create(build)
        if self._has_other_layout(generations, build):
            repartition = await self._repartition(number)
            await (repartition.promote() if promoting else repartition.build())
            return Reading(generation=number)
        await self._catch_up(build, partial(self._finish, number))
        return await take_reading(await self.runtime.log(), self._topics(build))

    async def create(self, build: Build) -> None:
        """Its store, its topics and its record, unless it has that."""
        generations, number = await self.runtime.generations(), build.generation.number
        if number in generations.builds:
            return
        await (await self.runtime.catalog()).drop(number)  # A start that was cut short may have left one.
        await self.own_store(number)
        partitions = build.partitions or await self.runtime.partitions()
        log, topics = await self.runtime.log(), self._topics(build)
        if (found := await create_topics(log, topics, partitions, self.runtime.retention_us)) != partitions:
            raise Misconfigured(f"{topics.commands} exists already, with {found} partitions")
        await generations.write(Hold(number, wall_clock() + HOLD_SECONDS * SECOND))
        await generations.write(build)

    async def promote(self, number: int, force: bool = False) -> None:
        generations = await self.runtime.generations()
        build = await self.kept(number)
        if build.state == "building":
            raise Misconfigured(f"generation {number} is unfinished; run its replay again to carry on")
        if self._has_other_layout(generations, build):
            await (await self._repartition(number)).promote()
        elif number != generations.live.generation:
            if build.cut_off and not force:
                raise Misconfigured(
                    f"generation {number} lacks the turns that came under another partition count;"
                    " drop it and replay again, or add --force to do without them"
                )
            await self._catch_up(build, lambda: self._switch(build, force))
        await point_readers(self.runtime)
        await tell_promotion(self.runtime)

    async def drop(self, number: int) -> None:
        generations = await self.runtime.generations()
        for build in map(generations.builds.__getitem__, generations.kept):
            made = build.trial and build.trial.promotion
            if (
                build.trial
                and made
                and made.step != "promoted"
                and number in (made.candidate, build.generation.number)
            ):
                raise Misconfigured(
                    f"a promotion or rollback of tenant {build.trial.tenant_id} needs generation {number};"
                    " run it again to its end first"
                )
        await self._drop(number)

    async def _drop(self, number: int) -> None:
        generations, log = await self.runtime.generations(), await self.runtime.log()
        build = generations.builds[number] if number in generations.builds else await self.kept(number)
        if number == generations.live.generation:
            raise Misconfigured(f"generation {number} is live; promote another first")
        if any(each.parent == number and each.state == "building" for each in generations.builds.values()):
            raise Misconfigured(
                f"an unfinished generation is being built from {number}; finish or drop that first"
            )
        if generations.held(number, wall_clock()):
            raise Misconfigured(
                f"a replay is running generation {number}; stop it, and allow {HOLD_SECONDS} s"
            )
        if self._has_other_layout(generations, build):
            await Audit(self.runtime).collect()  # Its `commands` may be the only record of some.
        await generations.write(replace(build, state="dropped"))
        await self.let_go(generations.topics(number))
        await generations.refresh()
        if number == generations.live.generation or number in generations.kept:
            await generations.write(build)
            raise Misconfigured(f"generation {number} was taken into use meanwhile, so it stays")
        kept, dropped = (
            [generations.topics(each) for each in generations.builds if (each in generations.kept) == wanted]
            for wanted in (True, False)
        )
        await (await self.runtime.catalog()).drop(number)
        await log.delete(_derived(dropped) - _derived(kept), _groups(dropped) - _groups(kept))

    async def kept(self, number: int) -> Build:
        generations = await self.runtime.generations()
        if number not in generations.kept:
            raise Misconfigured(f"there is no generation {number}; `afterword replay list` shows them")
        return generations.builds[number]

    async def _repartition(self, number: int) -> Switch:
        """This process's settings may lack an input topic, which workers would then read again from its start."""
        log, live = await self.runtime.log(), await self.runtime.live_topics()
        inputs = (*live.platform, *await log.inputs_of(live.group("intake")))
        generations = Generations(log, dataclasses.replace(live, platform=inputs))
        await generations.refresh()
        await self.require_workers_store(generations.topics(number))
        old, new = [
            dataclasses.replace(await self.context(generations.topics(each)), generations=generations)
            for each in (None, number)
        ]
        return Switch(old, new, await self.store(number), self, self._write_pace)

    async def _finish(self, number: int) -> None:
        await (await self.runtime.generations()).write(replace(await self.kept(number), state="built"))

    async def _catch_up(self, build: Build, then: Callable[[], Awaitable[None]]) -> None:
        """Run the stages that it does not share with the live generation. `then` runs while they keep up."""
        generations, context = await self.runtime.generations(), await self._context_of(build)
        if build.parent != generations.live.generation and not build.trial:
            build = Build(build.generation, build.state, build.parent, build.source)
        flood = FloodGuard()

        def waits(tenant_id: str, cause: str | None) -> bool:
            return bool(context.tenant_wait(tenant_id)) or cause in flood.causes

        catch_up = CatchUp(context, build, await self._excused(build, context, waits))
        stages = {name: await self._stage(name, catch_up, flood) for name in catch_up.own}

        async def work() -> None:
            await catch_up.wait()
            if not build.trial:
                await carry_over(context, cast(ReplayExtractStage | None, stages.get("extract")))
            reading = await take_reading(context.log, context.topics, with_lag=False)
            self.carried = reading.waiting_tenants if build.source != "memories" else {}
            await then()

        async with self.claiming(Hold, build.generation.number):
            await self.apply_commands()
            await self.run(await self._host(context, stages), work(), catch_up.excused)

    async def _excused(self, build: Build, context: Context, waits: Excused) -> Excused:
        """The tenants to go on without. A default model that fails only here is the replay's own trouble."""
        if build.state != "building":
            return waits
        live = await read_generation(context.log, context.generations, with_lag=False)
        default = context.policies.default

        def is_its_own(tenant_id: str, cause: str | None) -> bool:
            policy, wait = context.policies.of(tenant_id), context.tenant_wait(tenant_id)
            apart = (policy.model, policy.endpoint) != (default.model, default.endpoint)
            return waits(tenant_id, cause) and (
                apart or wait in (PAUSED, OVER_BUDGET) or tenant_id in live.waiting_tenants
            )

        return is_its_own

    async def _context_of(self, build: Build) -> Context:
        return await self.context(self._topics(build))

    async def _host(self, context: Context, stages: Mapping[StageName, Stage]) -> Host:
        return await self.host(context.topics, stages)

    async def _switch(self, build: Build, force: bool) -> None:
        generations, log = await self.runtime.generations(), await self.runtime.log()
        topics = self._topics(build)
        await self.kept(build.generation.number)
        old, new = await read_generation(log, generations), await take_reading(log, topics)
        own = build.generation.apart_from(generations.topics().generation)
        if not force and (lost := sum(new.counts[f"{stage}/expired_unread"] for stage in own)):
            raise Misconfigured(
                f"{lost:,} records expired before generation {new.generation} read them;"
                " replay again, or add --force to do without them"
            )
        new.counts.update(generations.builds[build.generation.intake].carried)
        costs = continued_costs(old, new), await continued_tenant_costs(log, generations, new.generation)
        await generations.write(Live(new.generation, topics.memories, old.generation, *costs))
        await point_readers(self.runtime)

    async def _stage(self, name: StageName, catch_up: CatchUp, flood: FloodGuard) -> Stage:
        context, build, live = catch_up.context, catch_up.build, await self.runtime.live_topics()
        match name:
            case "intake":
                forwarded = {each: await offsets(context.log, live, name, each) for each in live.inputs(name)}
                return self._intake(forwarded, context)
            case "window":
                return WindowStage(context) if build.trial else await self.stage(name, context.topics)
            case "extract":
                return await self._extract_stage(build, context, flood)
            case "consolidate":
                stage = ReplayConsolidateStage(
                    context, await self.store(build.generation.number), self.arbiter()
                )
                stage.catch_up, stage.pace, stage.live_store = catch_up, self._write_pace, self.live_store
                stage.redone = self.runtime.stack.enter_context(
                    TurnResults(context.log, context.topics.extractions)
                )
                return stage

    async def live_store(self) -> TrackedStore:
        await self.runtime.reader()  # Embedded, this fills a store that was lost.
        return await self.store((await self.runtime.generations()).live.generation)

    def _intake(self, forwarded: dict[str, list[int]], context: Context) -> Stage:
        return ReplayIntake(context, self.settings.readers(context), forwarded)

    async def _extract_stage(self, build: Build, context: Context, flood: FloodGuard) -> ReplayExtractStage:
        live = await self.runtime.live_topics()
        results = self.runtime.stack.enter_context(TurnResults(context.log, live.extractions))
        concurrency = self.settings.model_concurrency
        stage = ReplayExtractStage(context, self.extractor(), concurrency, flood, self.version, self.guards)
        stage.reuse, stage.pace = Reuse(build, results, context.ledger.merges), self._window_pace
        return stage

    def _has_other_layout(self, generations: Generations, build: Build) -> bool:
        return build.generation.layout != generations.topics().generation.layout

    def _topics(self, build: Build) -> Topics:
        return dataclasses.replace(self.runtime.topics, generation=build.generation)


def _in_recipe(policy: Policy) -> dict[str, Any]:
    return {name: value for name, value in asdict(policy).items() if name not in _NOT_IN_RECIPE}


def _derived(generations: list[Topics]) -> set[str]:
    return {
        name
        for each in generations
        for name in (each.commands, each.log, each.windows, each.extractions, each.memories)
    }


def _groups(generations: list[Topics]) -> set[str]:
    return {each.group(stage) for each in generations for stage in STAGES}
