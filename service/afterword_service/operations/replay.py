"""Building, promoting and dropping generations."""

import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from afterword.text import digest
from afterword.times import SECOND, wall_clock
from afterword_core.records import Tick
from afterword_service.access.audit import Audit
from afterword_service.app.pipeline import point_readers
from afterword_service.app.runtime import Runtime
from afterword_service.memories.changes import tell_promotion
from afterword_service.operations.generation_runs import HOLD_SECONDS, GenerationRuns
from afterword_streams.extract.estimate import COMPLETION_TOKENS, Estimate
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.log.barrier import settled, until
from afterword_streams.log.generations import Build, Generations, Hold, Live, Selection, Source
from afterword_streams.log.protocol import Outgoing, encode
from afterword_streams.log.topics import STAGES, StageName, Topics, create_topics
from afterword_streams.replay import estimate
from afterword_streams.replay.plan import plan, plan_layout
from afterword_streams.replay.reuse import ReplayIntake, Reuse
from afterword_streams.replay.stages import SEEDED, ReplayConsolidateStage, ReplayExtractStage
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Stage
from afterword_streams.status import Reading, continued_costs, read_generation, take_reading
from afterword_streams.tenant_status import continued_tenant_costs
from afterword_streams.transfer.copying import Pace, offsets
from afterword_streams.transfer.switch import Switch
from afterword_streams.transfer.tables import TurnResults

_NOT_IN_RECIPE = ("extractor", "prompt", "paused", "endpoint", "daily_tokens", "daily_dollars", "over_budget")


class Replayer(GenerationRuns):
    falls_back = False
    """A replay that ran out of budget would otherwise replace a model's memories with weaker ones."""

    def __init__(self, runtime: Runtime, rate: float | None = None, write_rate: float | None = None) -> None:
        super().__init__(runtime)
        self._window_pace, self._write_pace = Pace(rate), Pace(write_rate)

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
        for build in map(generations.builds.__getitem__, generations.kept):
            if (build.parent, build.recipe) == (generations.live.generation, recipe):
                return build
        if other_count:
            return replace(plan_layout(generations, *other_count), recipe=recipe)
        log = await self.runtime.log()
        build = await plan(log, generations, source, selection, wall_clock(), self.runtime.retention_us)
        return replace(build, fresh=fresh, recipe=recipe)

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
        context = await self.context(self._topics(build))
        if build.source in ("extractions", "memories"):
            return await estimate.estimate_consolidation(context, build)
        counts = (await read_generation(context.log, generations)).counts
        completion = counts["tokens:completion"] // max(1, counts["model_calls"]) or COMPLETION_TOKENS
        windows = (
            estimate.recut_windows(context, partial(self._intake, {}))
            if build.source == "turns"
            else estimate.stored_windows(context, build)
        )
        stage = await self._extract_stage(build, context)
        prices = {model: price.as_used(counts) for model, price in self.settings.prices.items()}
        return await estimate.estimate_extraction(windows, stage, stage.reuse, prices, completion)

    async def build(self, build: Build, promoting: bool = False) -> Reading:
        """Run until it has caught up. Raises `Unavailable` if a service stays down; the next run carries on.

        With `promoting`, another partition count goes live at once. Between two steps a worker could take it over.
        """
        generations, number = await self.runtime.generations(), build.generation.number
        if number == generations.live.generation:
            return Reading(generation=number)
        if number not in generations.builds:
            await (await self.runtime.catalog()).drop(number)  # A start that was cut short may have left one.
            await self.own_store(number)
            partitions = build.partitions or await self.runtime.partitions()
            log, topics = await self.runtime.log(), self._topics(build)
            if (
                found := await create_topics(log, topics, partitions, self.runtime.retention_us)
            ) != partitions:
                raise Misconfigured(f"{topics.commands} exists already, with {found} partitions")
            await generations.write(Hold(number, wall_clock() + HOLD_SECONDS * SECOND))
            await generations.write(build)
        if self._has_other_layout(generations, build):
            repartition = await self._repartition(number)
            await (repartition.promote() if promoting else repartition.build())
            return Reading(generation=number)
        await self._catch_up(build, partial(self._finish, number))
        return await take_reading(await self.runtime.log(), self._topics(build))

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
        generations, topics = await self.runtime.generations(), self._topics(build)
        own = build.generation.apart_from(generations.topics().generation)
        if build.parent != generations.live.generation:
            build = Build(build.generation, build.state, build.parent, build.source)
        stages = {name: await self._stage(name, build, own) for name in own}

        async def work() -> None:
            if build.state == "building":
                await until(partial(self._is_seeded, topics))
            for _ in range(2):  # The second pass covers what came in during the first.
                await self._settle(topics, own)
            await then()

        async with self.claiming(Hold, build.generation.number):
            await self.apply_commands()
            await self.run(topics, stages, work())

    async def _settle(self, topics: Topics, own: tuple[StageName, ...]) -> None:
        log, now_us = await self.runtime.log(), wall_clock()
        if "window" in own:
            await settled(log, topics, ["intake"])
            tick = encode(Tick(replayed_until_us=now_us))
            partitions = range(await self.runtime.partitions())
            await log.append(topics.log, [Outgoing(partition, b"", tick) for partition in partitions])
        await settled(log, topics, own)

    async def _is_seeded(self, topics: Topics) -> bool:
        checkpoints = await (await self.runtime.log()).checkpoints(
            topics.group("consolidate"), topics.commands
        )
        return sum(SEEDED in each.counts for each in checkpoints.values()) == await self.runtime.partitions()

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

    async def _stage(self, name: StageName, build: Build, own: tuple[StageName, ...]) -> Stage:
        generations, topics = await self.runtime.generations(), self._topics(build)
        context = await self.context(topics)
        match name:
            case "intake":
                live = generations.topics()
                forwarded = {each: await offsets(context.log, live, name, each) for each in live.inputs(name)}
                return self._intake(forwarded, context)
            case "window":
                return await self.stage(name, topics)
            case "extract":
                return await self._extract_stage(build, context)
            case "consolidate":
                store = await self.store(build.generation.number)
                stage = ReplayConsolidateStage(context, store, self.arbiter())
                stage.build, stage.pace = build, self._write_pace
                stage.upstream_settled = partial(self._settle, topics, own[:-1])
                return stage

    def _intake(self, forwarded: dict[str, list[int]], context: Context) -> Stage:
        return ReplayIntake(context, self.settings.readers(context), forwarded)

    async def _extract_stage(self, build: Build, context: Context) -> ReplayExtractStage:
        live = await self.runtime.live_topics()
        results = self.runtime.stack.enter_context(TurnResults(context.log, live.extractions))
        concurrency = self.settings.model_concurrency
        stage = ReplayExtractStage(context, self.extractor(), concurrency, FloodGuard(), self.version)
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
