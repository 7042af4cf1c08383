"""Promoting one tenant's candidate into the live generation, and rolling that back.

A promotion takes five steps. Each changes nothing when it is done again, so a run that was killed is simply repeated.

1. It records itself in `control`, as a new trial that will hold the tenant's memories as they were: the *copy*.
2. It sets the candidate's policy, so that the workers read new turns with it.
3. The candidate catches up with what they read before that, unless the tenant waits.
4. The copy is filled from the live store.
5. For each turn that the candidate reads otherwise, a `Swap` goes to the live consolidator.

A swap applies only while the turn is as it was seen, and only turns that the copy holds as they are live are swapped.
So the copy can undo all of them. The tenant's backlog is in neither, and stays where it is.

A rollback restores the policy, swaps back what bears the promotion's time, and drops the copy. It asks no model, so
what was said after the promotion stays as it was read.
"""

import dataclasses
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol, cast

from msgspec.structs import replace

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword_core.entries import Entry, mentions_in, statements_in
from afterword_core.rules import readings
from afterword_core.rules.readings import Reading
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.log.commands import Moved, Swap, decode_command
from afterword_streams.log.generations import Build, Promotion, Step, Trial
from afterword_streams.log.protocol import Log
from afterword_streams.replay import policy
from afterword_streams.replay.one_tenant import TenantLog, load_tenant
from afterword_streams.replay.plan import plan_copy
from afterword_streams.replay.waiting import applied, send_swaps, swaps_of, unfinished
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.tasks import all_finished
from afterword_streams.tenants.registry import Registry
from afterword_streams.transfer.copying import offsets
from afterword_streams.transfer.tables import Snapshot

PASSES = 4
"""A turn that changes while its swap is on the way is tried again."""

Readings = Mapping[str, Reading]
Choose = Callable[[Scope, Readings, Readings, Readings], dict[str, Reading]]
"""Given a scope's readings in the live generation, the trial and the copy, those to bring in."""


class Crew(Protocol):
    """What a promotion needs of its process, and of the workers."""

    async def create(self, build: Build) -> None: ...

    async def catch_up(self, build: Build) -> None:
        """Run a trial's stages until they have caught up, or its tenant waits. It is then built."""

    async def discard(self, number: int) -> None: ...

    async def finish_commands(self) -> None:
        """Wait until the live generation has applied its commands so far."""

    async def heed_policy(self, tenant_id: str) -> None:
        """Wait until the workers go by the policy as it is now."""

    async def live_store(self) -> TrackedStore: ...


class Change(NamedTuple):
    scope: Scope
    entries: Sequence[Entry]
    """The live ones."""
    swaps: list[Swap]
    unsure: bool = False
    """Whether a merge is moving its memories, so that they cannot be compared yet."""

    def outcome(self) -> list[Entry]:
        entries = {each.id: each for each in self.entries}
        for swap in self.swaps:
            writes = readings.swap(self.scope, list(entries.values()), swap.turns, swap.mentions, ())
            entries |= {each.id: each for each in writes}
        return list(entries.values())


class TenantSwitch:
    def __init__(self, context: Context, tenant_id: str, registry: Registry, crew: Crew) -> None:
        self._context = dataclasses.replace(context, log=cast(Log, TenantLog(context.log, tenant_id)))
        self._tenant_id, self._registry, self._crew = tenant_id, registry, crew
        self._generations = context.generations

    async def promote(self, candidate: Build) -> Promotion:
        await self._generations.refresh()
        copy = self._copy_for(candidate) or await self._begin(candidate)
        promotion = _promotion_in(copy)
        if promotion.step == "promoting":
            if copy.state == "building":
                await self._set_policy(promotion.policy, ())
                await self._crew.catch_up(candidate)
                await self._crew.catch_up(copy)
            await self._swap([candidate, copy], lambda: self._to_promote(candidate, copy))
            await self._note(copy, "promoted")
        for older in self._generations.copies(self._tenant_id)[:-1]:
            for number in {older.generation.number, _promotion_in(older).candidate} & {
                *self._generations.kept
            }:
                if number != candidate.generation.number:
                    await self._crew.discard(number)
        return promotion

    async def roll_back(self) -> Promotion:
        await self._generations.refresh()
        copy = next(reversed(self._generations.copies(self._tenant_id)), None)
        if copy is None or (copy.state == "dropped" and _promotion_in(copy).step != "undoing"):
            raise Misconfigured(f"tenant {self._tenant_id} has no promotion of its own to roll back")
        promotion = _promotion_in(copy)
        if promotion.step == "promoted":
            self._require_as_promoted(copy)
        if copy.state != "dropped":
            await self._note(copy, "undoing")
            await self._registry.refresh()
            ours = self._registry.set_by(self._tenant_id, policy.ACTOR) & promotion.policy.keys()
            earlier = {name: each for name, each in promotion.earlier.items() if name in ours}
            await self._set_policy(earlier, sorted(ours - earlier.keys()))
        if copy.state == "built":
            await self._crew.catch_up(copy)
            await self._swap([copy], lambda: self._to_roll_back(copy))
        await self._crew.discard(copy.generation.number)
        return promotion

    async def preview(self, candidate: Build) -> AsyncIterator[tuple[Sequence[Entry], Sequence[Entry]]]:
        """Each scope's entries without and with the candidate's promotion, whether or not that has been made."""
        copy = self._generations.promotion_of(candidate)
        is_made = copy is not None and _promotion_in(copy).step == "promoted"
        async for each in self._to_roll_back(copy) if copy and is_made else self._to_promote(candidate, None):
            yield (each.outcome(), each.entries) if is_made else (each.entries, each.outcome())

    def _copy_for(self, candidate: Build) -> Build | None:
        last = next(reversed(self._generations.copies(self._tenant_id)), None)
        if last and last.state != "dropped":
            step, number = _promotion_in(last).step, _promotion_in(last).candidate
            if step == "undoing" or (step == "promoting" and number != candidate.generation.number):
                raise Misconfigured(
                    f"a promotion or rollback of tenant {self._tenant_id} was cut short;"
                    " run `afterword replay rollback` with --tenant first"
                )
        return self._generations.promotion_of(candidate)

    def _require_as_promoted(self, copy: Build) -> None:
        """A later replay that read the turns again has left nothing that bears the promotion's time."""
        builds = self._generations.builds
        build = builds[self._generations.live.generation]
        while build.parent and (number := build.generation.number) > copy.generation.number:
            if build.source in ("turns", "windows"):
                raise Misconfigured(
                    f"generation {number} has read the turns of tenant {self._tenant_id} again since its promotion;"
                    " roll that generation back first, or replay the tenant with its earlier policy"
                )
            build = builds[build.parent]

    async def _begin(self, candidate: Build) -> Build:
        generations, tenant_id, trial = self._generations, self._tenant_id, candidate.trial
        assert trial
        if candidate.state == "building":
            raise Misconfigured(f"the candidate of tenant {tenant_id} is unfinished; run its replay again")
        if candidate.parent != generations.live.generation:
            raise Misconfigured(
                f"the candidate of tenant {tenant_id} is from generation {candidate.parent}, which is no longer"
                " live; replay it again"
            )
        await self._registry.refresh()
        workers = policy.WorkersPolicy(tenant_id, generations.filed, self._registry)
        workers.require_as_planned(trial.policy, trial.changed)
        names = [] if candidate.selection.user_id else workers.differences(trial.policy)
        earlier = {name: each for name, each in self._registry.changes(tenant_id).items() if name in names}
        values = {name: trial.policy[name] for name in names}
        promotion = Promotion(candidate.generation.number, self._context.clock(), values, earlier)
        copy = await plan_copy(self._context.log, generations, Trial(tenant_id, promotion=promotion))
        await self._crew.create(copy)
        return copy

    async def _note(self, copy: Build, step: Step) -> None:
        await self._generations.refresh()
        trial = Trial(self._tenant_id, promotion=replace(_promotion_in(copy), step=step))
        await self._generations.write(replace(self._generations.builds[copy.generation.number], trial=trial))

    async def _set_policy(self, values: Mapping[str, object], unset: Sequence[str]) -> None:
        if values or unset:
            await self._registry.write(self._tenant_id, values, unset, policy.ACTOR, self._context.clock())
            await self._crew.heed_policy(self._tenant_id)

    async def _swap(self, trials: Sequence[Build], changes: Callable[[], AsyncIterator[Change]]) -> None:
        """Until nothing differs. A reading that a forget empties as it arrives would differ for ever."""
        await self._crew.finish_commands()
        nothing = readings.stamp(())
        for attempt in range(PASSES):
            sent = left = False
            async for each in changes():
                await send_swaps(self._context, each.swaps)
                sent |= bool(each.swaps)
                left |= each.unsure or any(set(swap.turns.values()) != {nothing} for swap in each.swaps)
            if sent:
                await self._crew.finish_commands()
            if not (left or (sent and not attempt)):
                return
            for trial in trials if attempt else ():
                await self._crew.catch_up(trial)
        raise Unavailable(
            f"gave up: some memories of tenant {self._tenant_id} do not take the change; see `afterword status`"
            " and `afterword dead-letters list`. Nothing is lost, and the next run carries on"
        )

    async def _to_promote(self, candidate: Build, copy: Build | None) -> AsyncIterator[Change]:
        await self._generations.refresh()
        at_us, family = _promotion_in(copy).at_us if copy else 0, self._context.ledger.merges.family
        backlog = await unfinished(self._of(None), with_open=candidate.source == "turns")
        read = await applied(self._of(candidate))

        def choose(scope: Scope, live: Readings, new: Readings, copied: Readings) -> dict[str, Reading]:
            turns = (read.of(family(scope)) - backlog.of(family(scope))) & {*live, *new}
            sides = ((name, live.get(name, ()), new.get(name, ())) for name in sorted(turns))
            return {
                name: readings.promoted(scope, theirs, own, at_us)
                for name, own, theirs in sides
                if not (copy and readings.stamp(copied.get(name, ())) != readings.stamp(own))
                and not (readings.say_the_same(theirs, own) or readings.is_older(theirs, own))
            }

        async for each in self._changes(choose, candidate, copy or candidate):
            yield each

    def _to_roll_back(self, copy: Build) -> AsyncIterator[Change]:
        at_us = _promotion_in(copy).at_us

        def choose(scope: Scope, live: Readings, old: Readings, _: Readings) -> dict[str, Reading]:
            return {
                name: old.get(name, ())
                for name, own in sorted(live.items())
                if at_us in map(readings.promoted_us, own) and not readings.is_older(old.get(name, ()), own)
            }

        return self._changes(choose, copy, copy)

    async def _changes(self, choose: Choose, trial: Build, copy: Build) -> AsyncIterator[Change]:
        await self._generations.refresh()
        log, merges = self._context.log, self._context.ledger.merges
        contexts = self._of(None), self._of(trial), self._of(copy)
        starts = [await offsets(log, each.topics, "consolidate", each.topics.commands) for each in contexts]
        with ExitStack() as stack:
            sides = [stack.enter_context(Snapshot(log, each.topics.memories)) for each in contexts]
            live, store = sides[0], await self._crew.live_store()
            await load_tenant(log, contexts[0].topics, store, self._tenant_id, live)
            await all_finished(each.load_all() for each in sides[1:])
            await self._context.ledger.refresh(())
            moving = {
                scope for each in zip(contexts, sides, starts, strict=True) async for scope in _moving(*each)
            }
            for scope in sorted({*live.scopes(), *sides[1].scopes(), *moving}):
                entries = [side.entries(scope) for side in sides]
                if scope in moving or merges.is_merged(scope):
                    yield Change(scope, entries[0], [], unsure=scope in moving)
                    continue
                own, theirs, copied = (readings.by_turn(scope, mentions_in(each)) for each in entries)
                new = choose(scope, own, theirs, copied)
                later = (own[name] for name in own if name not in theirs and name not in new)
                unseen = [each.id for reading in later for each in statements_in(reading)]
                yield Change(scope, entries[0], swaps_of(scope, own, new, unseen))

    def _of(self, trial: Build | None) -> Context:
        """The tenant's part of a generation, by default of the live one."""
        number, generations = trial.generation.number if trial else None, self._generations
        topics, partitions = generations.topics(number), generations.partitions(number)
        return dataclasses.replace(self._context, topics=topics, partitions=partitions)


def _promotion_in(copy: Build) -> Promotion:
    assert copy.trial and copy.trial.promotion
    return copy.trial.promotion


async def _moving(context: Context, memories: Snapshot, starts: Sequence[int]) -> AsyncIterator[Scope]:
    """The accounts that may lack memories of a former id. `starts` are in `commands`, from before the snapshot."""
    build, merges = context.generations.builds[context.topics.generation.number], context.ledger.merges
    for scope in memories.scopes():
        if merges.is_merged(scope) and mentions_in(memories.entries(scope)):
            yield merges.account(scope)
    for partition, start in enumerate(starts):
        async for each in decode_command.all_in(context.log, context.topics.commands, partition, start):
            if isinstance(each, Moved) and each.is_for(build):
                yield merges.account(each.account)
