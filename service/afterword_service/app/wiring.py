"""Makes the stages of any generation, and their host, from the settings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from afterword.errors import Misconfigured
from afterword.policy import Policy
from afterword.ports import Arbiter, Extractor
from afterword.times import HOUR, wall_clock
from afterword_extractors.builtin import BuiltinExtractor
from afterword_extractors.llm.settings import TIMEOUT_SECONDS, ModelSettings
from afterword_extractors.prompts import prompt
from afterword_extractors.router import Router
from afterword_service.app.plugins import PluginExtractor
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_service.settings.secrets import reveal
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.backends.embedded.host import EmbeddedHost
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.consolidate.stage import ConsolidateStage
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.extract.stage import ExtractStage
from afterword_streams.log.followers import Erasures
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.host import DRAIN_SECONDS, Host
from afterword_streams.runtime.lease import Stage
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.runtime.waits import MODEL_DOWN, PAUSED, Wait
from afterword_streams.trace.index import indexing
from afterword_streams.upkeep.journal import Journal
from afterword_streams.upkeep.planner import Models
from afterword_streams.upkeep.run import REPLIES_PER_QUESTION, UpkeepContext
from afterword_streams.upkeep.stage import UpkeepStage, upkeep_policies
from afterword_streams.window.stage import WindowStage

if TYPE_CHECKING:
    from afterword_extractors.llm.client import ModelClient

LOCK_POLL_SECONDS = 0.1
KAFKA_GATHER_SECONDS = 0.5
_LEAVING_SECONDS = 2


class Wiring:
    guards = True
    """Off only in a trial that measures an extractor without them."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.settings = runtime, runtime.settings
        self._context: Context | None = None
        self._policies = self.settings.policies

    async def context(self, topics: Topics) -> Context:
        self._context = self._context or await self._first_context(topics)
        return replace(self._context, topics=topics)

    async def stage(self, name: StageName, topics: Topics, resting: bool = False) -> Stage:
        context = await self.context(topics)
        match name:
            case "intake":
                return self.settings.intake(context)
            case "window":
                return WindowStage(context)
            case "extract":
                concurrency = self.settings.model_concurrency
                return ExtractStage(
                    context, self.extractor(), concurrency, FloodGuard(), self.version, self.guards
                )
            case "consolidate":
                store = await self.store(topics.generation.number)
                generations = await self.runtime.generations()
                stage = ConsolidateStage(context, store, self.arbiter(), generations, resting)
                if resting or not upkeep_policies(context.policies):
                    return stage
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

    async def let_go(self, topics: Topics) -> None:
        """Wait until no process runs a generation's consolidator. On Kafka, for one session at most."""
        log = await self.runtime.log()
        async with self.exclusive(topics, ["consolidate"], asyncio.Event()):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.settings.kafka_session_seconds + DRAIN_SECONDS):
                    while await log.members(topics.group("consolidate")):  # noqa: ASYNC110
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
            return f"{policy.extractor}@{self._plugins[policy.extractor].version}"
        return prompt.version(policy) if policy.model else self._builtin.prompt_version

    def arbiter(self) -> Arbiter | None:
        if self.client is None:
            return None
        from afterword_extractors.prompts.arbiter import ModelArbiter

        return ModelArbiter(self.client)

    def tenant_wait(self, tenant_id: str) -> Wait | None:
        """Every reason why a whole tenant must wait, apart from the extract stage's own flood stop."""
        policy = self._policies.of(tenant_id)
        if policy.paused:
            return PAUSED
        if not (policy.model and self.client):
            return None
        pause = self.client.pause_of(policy.model) or self.client.pause_of(
            policy.arbiter_model or policy.model
        )
        return Wait(MODEL_DOWN, pause.detail) if pause else None

    def paused(self) -> str:
        return self.client.pause_detail if self.client and self.client.paused else ""

    @cached_property
    def client(self) -> "ModelClient | None":
        """None unless a model is named: an API key alone sends nothing anywhere."""
        if not self.settings.uses_model:
            return None
        from afterword_extractors.llm.client import ModelClient

        client = ModelClient(self._model_settings())
        self.runtime.stack.push_async_callback(client.close)
        return client

    @cached_property
    def _upkeep_models(self) -> Models | None:
        if not self.settings.uses_model:
            return None
        from afterword_extractors.prompts.arbiter import ModelArbiter
        from afterword_extractors.prompts.upkeep import Author, UpkeepClient

        client = UpkeepClient(replace(self._model_settings(), concurrency=1, max_calls=REPLIES_PER_QUESTION))
        self.runtime.stack.push_async_callback(client.close)
        return Models(ModelArbiter(client), Author(client))

    def _model_settings(self) -> ModelSettings:
        settings = self.settings
        return ModelSettings(
            base_url=settings.openai_base_url,
            api_key=reveal(settings.openai_api_key),
            concurrency=settings.model_concurrency,
            max_calls=settings.model_max_calls,
            timeout_seconds=settings.model_timeout_seconds,
            max_output_tokens=settings.model_max_output_tokens,
            flex=settings.model_flex,
            prices=settings.prices,
            reasoning_effort=settings.model_reasoning_effort,
            extra_body=settings.model_extra_body,
            extra_headers={
                name: each.get_secret_value() for name, each in settings.model_extra_headers.items()
            },
        )

    @cached_property
    def _plugins(self) -> dict[str, PluginExtractor]:
        names = {each.extractor for each in self.settings.every_policy if each.extractor}
        seconds = self.settings.model_timeout_seconds or TIMEOUT_SECONDS
        return {name: PluginExtractor(name, seconds) for name in sorted(names)}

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
        erasures = Erasures(log, topics.erasures)
        await erasures.refresh()
        partitions = await runtime.partitions()
        gather = 0 if runtime.embedded else KAFKA_GATHER_SECONDS
        return Context(
            log, topics, partitions, self._policies, erasures, outputs, wall_clock, gather, self.tenant_wait
        )
