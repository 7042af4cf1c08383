"""One run of upkeep in one scope. Each step reads the store again, and goes to the consolidator as a command."""

from collections import Counter
from dataclasses import dataclass, field

from afterword.errors import Withdrawn
from afterword.records import Scope
from afterword.times import DAY, HOUR
from afterword_core.entries import Entry
from afterword_core.ports import Store
from afterword_core.rules.survey import Survey
from afterword_extractors.llm.payer import PolicyChanged
from afterword_streams.log.barrier import until
from afterword_streams.log.commands import UpkeepStep
from afterword_streams.log.protocol import addressed
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease
from afterword_streams.tenants.account import on_account
from afterword_streams.upkeep.journal import Journal
from afterword_streams.upkeep.planner import Models, Planner, Step

STEPS_PER_RUN = 8
"""The steps' own writes make the scope due again, so a large scope continues after the others."""
REPLIES_PER_QUESTION = 2
ATTEMPTS_PER_QUESTION = 4
"""Counts every HTTP call, including those that only check the server."""
OUTAGE_WAIT_US = HOUR


@dataclass
class UpkeepContext:
    context: Context
    store: Store
    journal: Journal
    models: Models | None
    paused_until_us: dict[tuple[str | None, str | None], int] = field(default_factory=dict)
    """A model that did not answer is paused, so that an outage does not use up the tenants' budgets."""


class UpkeepRun:
    def __init__(self, upkeep: UpkeepContext, lease: Lease, scope: Scope) -> None:
        self._upkeep, self._context, self._lease, self._scope = upkeep, upkeep.context, lease, scope
        self._policy = policy = upkeep.context.policies.of(scope.tenant_id)
        self._models = upkeep.models if policy.model and policy.upkeep_calls_per_day else None
        self._model = policy.endpoint, policy.model
        self._attempts = 0
        self._again_us: int | None = None
        self._entries: list[Entry] = []
        """What the step in hand was planned from."""

    async def run(self) -> int | None:
        """Returns the time for another run, if the steps that need a model had to be put off."""
        for _ in range(STEPS_PER_RUN):
            await self._commands_applied()
            if (step := await self._step()) is None:
                break
            await self._send(step)
        return self._again_us

    async def _send(self, step: Step) -> None:
        """Text that was erased during the call stays out of the log, which may be scrubbed already."""
        if await self._erased_meanwhile():
            step = Step(spent=step.spent)
        context = self._context
        number = context.topics.generation.number
        command = UpkeepStep(self._scope, number, step.mentions, step.read, step.operations, step.spent)
        await context.log.append(
            context.topics.commands, [addressed(self._scope, context.partitions, command)]
        )

    async def _erased_meanwhile(self) -> bool:
        await self._context.ledger.refresh([self._scope])
        return not all(map(self._context.ledger.is_whole, self._entries))

    async def _commands_applied(self) -> None:
        """Waits for the `commands` topic, so users' commands go first and the last step is not planned again."""
        topic = self._context.topics.commands
        end = await self._context.log.end(topic, self._lease.partition)

        async def applied() -> bool:
            return self._lease.checkpoints[topic].offset >= end

        await until(applied)

    async def _step(self) -> Step | None:
        planner = await self._read()
        self._again_us = self._again_us or self._model_due_us()
        if self._models and self._again_us is None:
            self._attempts = 0
            try:
                async with on_account(self._context, self._scope.tenant_id, self._policy):
                    if step := await planner.ask(self._models):
                        return step
            except PolicyChanged:
                self._again_us = self._context.clock()
                return Step(spent=+Counter(model_calls=self._attempts))
            except Withdrawn:
                self._again_us = self._model_due_us()
                return Step(spent=+Counter(model_calls=self._attempts))
        return planner.decay(folding=self._models is not None)

    async def _read(self) -> Planner:
        entries = await self._upkeep.store.entries(self._scope)
        await self._context.ledger.refresh([self._scope])
        self._entries = kept = [entry for entry in entries if self._context.ledger.is_whole(entry)]
        now_us = self._context.clock()
        return Planner(
            Survey(kept, self._policy, now_us), self._policy, self._upkeep.store, self._before_call, now_us
        )

    def _model_due_us(self) -> int | None:
        """When the model may next be asked, unless that is now or never."""
        now_us, upkeep = self._context.clock(), self._upkeep
        if self._models is None:
            return None
        if upkeep.journal.calls(self._scope.tenant_id, now_us) >= self._policy.upkeep_calls_per_day:
            return (now_us // DAY + 1) * DAY
        until_us = upkeep.paused_until_us.get(self._model, 0)
        return until_us if until_us > now_us else None

    async def _before_call(self) -> None:
        """Runs before every HTTP call, so retries count against the budget too."""
        now_us, upkeep = self._context.clock(), self._upkeep
        if self._attempts >= ATTEMPTS_PER_QUESTION:
            upkeep.paused_until_us[self._model] = now_us + OUTAGE_WAIT_US
            raise Withdrawn("the model does not answer")
        if not await upkeep.journal.take_call(
            self._scope.tenant_id, self._policy.upkeep_calls_per_day, now_us
        ):
            raise Withdrawn("the budget is spent")
        if await self._erased_meanwhile():
            raise Withdrawn("the scope was erased")
        self._attempts += 1
