"""Makes the stages of any generation, and their host, from the settings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from afterword.ports import Extractor
from afterword.times import HOUR, wall_clock
from afterword_core.ports import Arbiter
from afterword_extractors.builtin import BuiltinExtractor
from afterword_extractors.llm.settings import TIMEOUT_SECONDS
from afterword_extractors.prompts import prompt
from afterword_extractors.router import Router
from afterword_service.app.plugins import PluginExtractor
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_service.tenants.live import LiveTenants
from afterword_service.tenants.needs import named_extractors
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.backends.embedded.host import EmbeddedHost
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.consolidate.stage import ConsolidateStage
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.extract.stage import ExtractStage
from afterword_streams.log.topics import STAGES, StageName, Topics
from afterword_streams.runtime.context import MODEL_DOWN, UNSERVED, Context, Wait
from afterword_streams.runtime.host import DRAIN_SECONDS, Host
from afterword_streams.runtime.lease import Stage
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.trace.index import indexing
from afterword_streams.upkeep.journal import Journal
from afterword_streams.upkeep.planner import Models
from afterword_streams.upkeep.run import REPLIES_PER_QUESTION, UpkeepContext
from afterword_streams.upkeep.stage import UpkeepStage
from afterword_streams.window.stage import WindowStage

if TYPE_CHECKING:
    from afterword_extractors.llm.client import ModelClient

LOCK_POLL_SECONDS = 0.1
KAFKA_GATHER_SECONDS = 0.5
_LEAVING_SECONDS = 2


class Wiring:
    guards = True
    """Off only in a trial that measures an extractor without them."""
    falls_back = True
    """Whether a tenant may go to the built-in extractor when its budget is spent. Otherwise it waits."""
    _tenants: LiveTenants

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.settings = runtime, runtime.settings
        self._context: Context | None = None

    async def context(self, topics: Topics) -> Context:
        self._context = self._context or await self._first_context(topics)
        generations, number = self._context.generations, topics.generation.number
        partitions = generations.partitions(number if number in generations.builds else None)

        def charge(tenant_id: str, tokens: int, nanodollars: int) -> None:
            self._tenants.spent.charge(tenant_id, tokens, nanodollars)
            if number != generations.live.generation:
                self._tenants.replayed.charge(tenant_id, tokens, nanodollars)

        return replace(self._context, topics=topics, partitions=partitions, charge=charge)

    async def stage(self, name: StageName, topics: Topics, resting: bool = False) -> Stage:
        context = await self.context(topics)
        match name:
            case "intake":
                return self.settings.intake(context)
            case "window":
                return WindowStage(replace(context, policies=self.settings.policies))
            case "extract":
                concurrency = self.settings.model_concurrency
                return ExtractStage(
                    context, self.extractor(), concurrency, FloodGuard(), self.version, self.guards
                )
            case "consolidate":
                store = await self.store(topics.generation.number)
                stage = ConsolidateStage(context, store, self.arbiter(), resting)
                if resting:
                    return stage
                # With no model, upkeep would let episodes fade that it could summarise tomorrow.
                context = self._under(self._tenants.policies, context)
                journal = Journal(context.log, topics.prefix)
                return UpkeepStage(stage, UpkeepContext(context, store, journal, self._upkeep_models))

    async def store(self, generation: int) -> TrackedStore:
        """On the embedder that it was made with. One that is missing is made."""
        return await self.runtime.existing_store(generation) or await self.own_store(generation)

    async def own_store(self, generation: int) -> TrackedStore:
        """On the embedder of the settings. Raises `Misconfigured` if it was made with another."""
        catalog = await self.runtime.catalog()
        return await catalog.create(generation, self.runtime.embedder, await self.runtime.log_id())

    async def host(self, topics: Topics, stages: Mapping[StageName, Stage]) -> Host:
        log, generations = await self.runtime.log(), await self.runtime.generations()
        stages = {name: indexing(stage, log, topics) for name, stage in stages.items()}
        host: Host
        if isinstance(log, SqliteLog):
            host = EmbeddedHost(log, topics, stages)
        else:
            from afterword_streams.backends.kafka.host import KafkaHost
            from afterword_streams.backends.kafka.log import KafkaLog

            assert isinstance(log, KafkaLog)
            store_id = await (await self.runtime.catalog()).identity() if "consolidate" in stages else ""
            host = KafkaHost(log, topics, stages, store_id, generations.topics())
        host.starts = generations.builds[topics.generation.number].starts
        return host

    @contextlib.asynccontextmanager
    async def exclusive(
        self, topics: Topics, stages: Collection[StageName], stop: asyncio.Event
    ) -> AsyncIterator[None]:
        """Embedded, waits until no other process runs these stages or `stop` is set. On Kafka the groups decide."""
        groups = [topics.group(stage) for stage in stages if self.runtime.embedded]
        while True:
            with contextlib.ExitStack() as held:
                try:
                    for group in groups:
                        held.enter_context(FileLock(self.runtime.data_dir / f"{group}.lock", blocking=False))
                except Timeout:
                    if not stop.is_set():
                        held.close()
                        await asyncio.sleep(LOCK_POLL_SECONDS)
                        continue
                yield
                return

    async def let_go(self, topics: Topics, stages: Collection[StageName] = STAGES[-1:]) -> None:
        """Wait until no process runs these stages of a generation. On Kafka, for one session at most."""
        log = await self.runtime.log()
        async with self.exclusive(topics, stages, asyncio.Event()):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.settings.kafka_session_seconds + DRAIN_SECONDS):
                    while any([await log.members(topics.group(each)) for each in stages]):  # noqa: ASYNC110
                        await asyncio.sleep(LOCK_POLL_SECONDS)

    async def require_no_worker(self, topics: Topics) -> None:
        """A worker that was killed stays in its group for one session, so that long is allowed."""
        seconds = _LEAVING_SECONDS + (0 if self.runtime.embedded else self.settings.kafka_session_seconds)
        if not await within(seconds, self.let_go(topics)):
            raise Misconfigured("a worker is running on these topics; stop all workers first")

    def extractor(self) -> Extractor:
        if self.client is None:
            return Router(self._builtin, None, self._plugins)
        from afterword_extractors.prompts.extractor import ModelExtractor

        return Router(self._builtin, ModelExtractor(self.client), self._plugins)

    def version(self, policy: Policy) -> str:
        """Names the plug-in, prompt or weights that a tenant's windows are extracted with."""
        if policy.extractor:
            if policy.extractor not in self._plugins:
                raise Misconfigured(f"the settings name no extractor {policy.extractor}")
            return f"{policy.extractor}@{self._plugins[policy.extractor].version}"
        return prompt.version(policy) if policy.model else self._builtin.prompt_version

    def arbiter(self) -> Arbiter | None:
        if self.client is None:
            return None
        from afterword_extractors.prompts.arbiter import ModelArbiter

        return ModelArbiter(self.client)

    def _under(self, policies: Policies, context: Context) -> Context:
        return replace(
            context,
            policies=policies,
            tenant_wait=partial(self._tenant_wait, policies),
            backfill_wait=partial(self._backfill_wait, policies),
        )

    def _backfill_wait(self, policies: Policies, tenant_id: str) -> Wait | None:
        policy = policies.of(tenant_id)
        if (wait := self._tenants.backfill_wait(tenant_id)) or not (policy.model and self.client):
            return wait
        pause = self.client.pause_of(policy.model, policy.endpoint, flex=True)
        return Wait(MODEL_DOWN, f"Its backfill waits. {pause.detail}") if pause else None

    def _tenant_wait(self, policies: Policies, tenant_id: str) -> Wait | None:
        """Every reason why a whole tenant must wait, apart from the extract stage's own flood stop."""
        policy = policies.of(tenant_id)
        if (wait := self._tenants.wait(tenant_id, policy)) or not policy.model:
            return wait
        if self.client is None:
            return Wait(UNSERVED, "This worker cannot serve the tenant's policy: its model settings are bad.")
        pause = self.client.pause_of(policy.model, policy.endpoint) or self.client.pause_of(
            policy.arbiter_model or policy.model, policy.endpoint
        )
        return Wait(MODEL_DOWN, pause.detail) if pause else None

    def paused(self) -> str:
        return self.client.pause_detail if self.client and self.client.paused else ""

    @cached_property
    def client(self) -> "ModelClient | None":
        """None unless a server is set. It sends nothing anywhere until a policy names a model."""
        if not self._has_server():
            return None
        from afterword_extractors.llm.client import ModelClient

        client = ModelClient(self.settings.model_settings())
        self.runtime.stack.push_async_callback(client.close)
        return client

    @cached_property
    def _upkeep_models(self) -> Models | None:
        if not self._has_server():
            return None
        from afterword_extractors.prompts.arbiter import ModelArbiter
        from afterword_extractors.prompts.upkeep import Author, UpkeepClient

        client = UpkeepClient(
            replace(self.settings.model_settings(), concurrency=1, max_calls=REPLIES_PER_QUESTION)
        )
        self.runtime.stack.push_async_callback(client.close)
        return Models(ModelArbiter(client), Author(client))

    def _has_server(self) -> bool:
        """While no policy needs them, OpenAI's variables may be another program's, so bad ones stop nothing."""
        settings = self.settings
        try:
            settings.model_settings()
        except Misconfigured:
            if settings.uses_model or settings.endpoints:
                raise
            return False
        return settings.has_default_endpoint or bool(settings.endpoints)

    @cached_property
    def _plugins(self) -> dict[str, PluginExtractor]:
        seconds = self.settings.model_timeout_seconds or TIMEOUT_SECONDS
        return {name: PluginExtractor(name, seconds) for name in sorted(named_extractors(self.settings))}

    @cached_property
    def _builtin(self) -> BuiltinExtractor:
        return BuiltinExtractor(self.runtime.local_embedder)

    async def _first_context(self, topics: Topics) -> Context:
        runtime = self.runtime
        log = await runtime.log()
        if runtime.embedded:
            outputs = Outputs(runtime.data_dir / "outputs.sqlite")
        else:
            outputs = Outputs(horizon_us=int(self.settings.repeat_horizon_hours * HOUR))
        runtime.stack.enter_context(contextlib.closing(outputs))
        ledger = await runtime.ledger()
        partitions = await runtime.partitions()
        gather = 0 if runtime.embedded else KAFKA_GATHER_SECONDS
        self._tenants = tenants = await runtime.tenants()
        generations, policies = await runtime.generations(), tenants.policies
        context = Context(log, topics, partitions, policies, ledger, generations, outputs, wall_clock, gather)
        context = replace(context, changed_cuts=tenants.registry.cuts)
        return self._under(tenants.with_fallback if self.falls_back else tenants.policies, context)
