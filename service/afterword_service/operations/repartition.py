"""Building and promoting a generation that has another partition count. `afterword_streams.replay.layouts` says how."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec.structs import replace
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from afterword.errors import Misconfigured, Unavailable
from afterword_service.app.pipeline import point_readers
from afterword_service.app.waiting import within
from afterword_service.operations.generation_runs import GenerationRuns
from afterword_streams.consolidate.agreement import StoreBehind
from afterword_streams.log.generations import Generations, Hold, Live, Pause
from afterword_streams.log.protocol import Deposed
from afterword_streams.log.topics import STAGES
from afterword_streams.replay.layouts.leftovers import Leftovers
from afterword_streams.replay.layouts.mirror import Mirror, mirroring
from afterword_streams.replay.plan import offsets
from afterword_streams.replay.stages import Pace
from afterword_streams.status import commands_applied, continued_totals, read_generation
from afterword_streams.tenant_status import counts_by_tenant

_again_if_a_worker_interferes = retry(
    retry=retry_if_exception_type((Deposed, StoreBehind)), stop=stop_after_attempt(3), reraise=True
)
"""One that was just starting may join a group after `let_go` has found it empty."""


class Repartition:
    def __init__(self, runs: GenerationRuns, generations: Generations, number: int, pace: Pace) -> None:
        self._runs, self._generations, self._number, self._pace = runs, generations, number, pace
        self._live, self._topics = generations.topics(), generations.topics(number)

    @_again_if_a_worker_interferes
    async def build(self) -> None:
        async with self._runs.claiming(Hold, self._number), self._caught_up():
            pass

    async def promote(self) -> None:
        """It first builds whatever is not built."""
        self._require_related()
        await self._hand_over()

    @_again_if_a_worker_interferes
    async def _hand_over(self) -> None:
        runs, live = self._runs, self._live
        log = await runs.runtime.log()
        leftovers = Leftovers(await runs.context(live), await runs.context(self._topics))
        async with runs.claiming(Hold, self._number), AsyncExitStack() as pause:
            async with self._caught_up() as mirror:
                await leftovers.prepare()
                applied = await self._commands_applied()
                await pause.enter_async_context(runs.claiming(Pause, live.generation.number))
                await runs.let_go(live, STAGES)
                written = await self._written()
                await leftovers.send_turns()
                unapplied = await offsets(log, live, "consolidate", live.commands)
                await mirror.copy(applied, Pace(None))
                await leftovers.send_moves(unapplied)
            running = [each for each in STAGES if await log.members(live.group(each))]
            if running or await self._written() != written:
                raise Deposed(
                    "gave up: a worker does not pause; check that its clock agrees with this machine's."
                    " Nothing is lost, and the next run carries on"
                )
            await self._switch(leftovers)

    async def _written(self) -> list[dict[int, int]]:
        """The ends of the topics from which the live stages learn what they have done already."""
        log, live = await self._runs.runtime.log(), self._live
        partitions = range(self._generations.partitions(live.generation.number))
        return [await log.ends(each, partitions) for each in (live.windows, live.extractions)]

    def _require_related(self) -> None:
        """Otherwise the copy would replace memories that another replay was paid for."""
        builds, live = self._generations.builds, self._live.generation.number
        if builds[self._number].parent != live and builds[live].parent != self._number:
            raise Misconfigured(
                f"generation {self._number} has other partitions than the live one, and neither was made from"
                " the other; promote the ones between them first, or change the count with"
                " `afterword replay --from memories --partitions N`"
            )

    @asynccontextmanager
    async def _caught_up(self) -> AsyncIterator[Mirror]:
        runs = self._runs
        await runs.require_workers_store(self._topics)
        await runs.let_go(self._topics, STAGES)
        async with mirroring(
            await runs.context(self._topics), await runs.store(self._number), self._live
        ) as mirror:
            for _ in range(2):  # The second pass covers what came in during the first.
                await mirror.copy(await self._commands_applied(), self._pace)
            if (build := self._generations.builds[self._number]).state == "building":
                await self._generations.write(replace(build, state="built"))
            yield mirror

    async def _commands_applied(self) -> dict[int, int]:
        """The ends of this generation's `commands`, once the live one has applied its own copies of them."""
        runs, log = self._runs, await self._runs.runtime.log()
        ends = await log.ends(self._topics.commands, range(self._generations.partitions(self._number)))
        await runs.apply_commands()
        if not await within(runs.settings.give_up_seconds, commands_applied(log, self._live)):
            raise Unavailable(
                "gave up: the live generation is not applying its commands; `afterword status` gives the cause."
                " Nothing is lost, and the next run carries on"
            )
        return ends

    async def _switch(self, leftovers: Leftovers) -> None:
        generations, number = self._generations, self._number
        await generations.refresh()
        if generations.topics() != self._live or number not in generations.kept:
            raise Misconfigured(
                "another replay changed the generations meanwhile; see `afterword replay list`"
            )
        for each in [generations.builds[n] for n in generations.kept if n != number]:
            if each.generation.intake == self._topics.generation.intake:
                await generations.write(replace(each, cut_off=True))
        await self._carry_counts(leftovers)
        await generations.write(Live(number, self._topics.memories, self._live.generation.number))
        await point_readers(self._runs.runtime)

    async def _carry_counts(self, leftovers: Leftovers) -> None:
        """So that `status` goes on from the same totals, and finds every turn that moved."""
        generations, log = self._generations, await self._runs.runtime.log()
        owner = generations.builds[self._topics.generation.intake]
        old, new = [
            (await read_generation(log, generations, n, with_lag=False)).counts for n in (None, self._number)
        ]
        olds, news = [await counts_by_tenant(log, generations, n) for n in (None, self._number)]
        old.update(leftovers.unread)
        for tenant_id, counts in leftovers.corrections.items():
            old.update(counts)
            olds[tenant_id].update(counts)
        for tenant_id, counts in leftovers.finished.items():
            olds[tenant_id].update(counts)
        tenants = {
            each: continued_totals(olds[each], news[each], owner.tenants_carried.get(each, {}))
            for each in sorted({*olds, *news})
        }
        carried = continued_totals(old, new, owner.carried)
        await generations.write(replace(owner, carried=carried, tenants_carried=tenants))
