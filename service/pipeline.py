"""Wires the stages to a host, and runs them."""

import asyncio
import contextlib
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from afterword.ports import Arbiter, Extractor, Store
from afterword.times import HOUR, wall_clock
from extractors.builtin import BuiltinExtractor
from extractors.router import Router
from service.runtime import Runtime
from service.settings import reveal
from streams.embedded.host import EmbeddedHost
from streams.embedded.log import SqliteLog
from streams.followers import Erasures, log_identity
from streams.host import DRAIN_SECONDS, Host
from streams.lease import Stage
from streams.outputs import Outputs
from streams.stages.consolidator import ConsolidateStage
from streams.stages.context import Context
from streams.stages.extractor import ExtractStage
from streams.stages.flood import FloodGuard
from streams.stages.windower import WindowStage
from streams.topics import STAGES, StageName

if TYPE_CHECKING:
    from extractors.client import ModelClient

TAKE_OVER_POLL_SECONDS = 0.2


class Pipeline:
    def __init__(self, runtime: Runtime, stages: Collection[StageName] = STAGES) -> None:
        self._runtime, self._settings, self._names = runtime, runtime.settings, stages
        self._stages: dict[StageName, Stage] = {}
        self.host: Host | None = None

    @property
    def problem(self) -> str:
        """Why it is not ready, or nothing."""
        return self.host.problem if self.host else "the stages have not started"

    async def prepare(self) -> None:
        """Open and check everything, so that bad settings stop a command before it has written anything."""
        if not self._stages:
            context = await self._context()
            self._stages = {name: await self._stage(name, context) for name in STAGES if name in self._names}

    async def run(self, stop: asyncio.Event, drain_seconds: float = DRAIN_SECONDS) -> None:
        """Run until `stop` is set. Embedded, it stands by while another process runs the data folder's stages."""
        await self.prepare()
        log, topics = await self._runtime.log(), self._runtime.topics
        if not isinstance(log, SqliteLog):
            self.host = await self._kafka_host()
            return await self.host.run(stop, drain_seconds)
        lock = FileLock(self._runtime.data_dir / f"{topics.prefix}.stages.lock")
        while not stop.is_set():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                await asyncio.sleep(TAKE_OVER_POLL_SECONDS)
                continue
            try:
                self.host = EmbeddedHost(log, topics, self._stages)
                await self.host.run(stop, drain_seconds)
            finally:
                lock.release()
        return None

    async def _kafka_host(self) -> Host:
        from streams.kafka.host import KafkaHost
        from streams.kafka.log import KafkaLog

        log = await self._runtime.log()
        assert isinstance(log, KafkaLog)
        store_id = await (await self._runtime.catalog()).identity() if "consolidate" in self._stages else ""
        return KafkaHost(log, self._runtime.topics, self._stages, store_id)

    async def _context(self) -> Context:
        runtime = self._runtime
        log = await runtime.log()
        if runtime.embedded:
            outputs = Outputs(runtime.data_dir / "outputs.sqlite")
        else:
            outputs = Outputs(horizon_us=int(self._settings.repeat_horizon_hours * HOUR))
        runtime.stack.enter_context(contextlib.closing(outputs))
        erasures = Erasures(log, runtime.topics.erasures)
        await erasures.refresh()
        partitions = await runtime.partitions()
        return Context(
            log, runtime.topics, partitions, self._settings.policies, erasures, outputs, wall_clock
        )

    async def _stage(self, name: StageName, context: Context) -> Stage:
        match name:
            case "intake":
                return self._settings.intake(context)
            case "window":
                return WindowStage(context)
            case "extract":
                concurrency = self._settings.model_concurrency
                return ExtractStage(context, self.extractor(), concurrency, self._paused, FloodGuard())
            case "consolidate":
                return ConsolidateStage(context, await self._store(context), self._arbiter(), self._paused)

    async def _store(self, context: Context) -> Store:
        catalog, generation = await self._runtime.catalog(), context.topics.generation.number
        log_id = await log_identity(context.log, context.topics.control)
        store = await catalog.create(generation, self._runtime.embedder, log_id)
        if await catalog.live_generation() is None:
            await catalog.promote(generation)
        return store

    def extractor(self) -> Extractor:
        builtin = BuiltinExtractor(self._runtime.local_embedder)
        if self.client is None:
            return builtin
        from extractors.model import ModelExtractor

        return Router(builtin, ModelExtractor(self.client))

    def _arbiter(self) -> Arbiter | None:
        if self.client is None:
            return None
        from extractors.arbiter import ModelArbiter

        return ModelArbiter(self.client)

    def _paused(self) -> str:
        return self.client.pause_detail if self.client and self.client.paused else ""

    @cached_property
    def client(self) -> "ModelClient | None":
        """None unless a model is named: an API key alone sends nothing anywhere."""
        settings = self._settings
        if not settings.uses_model:
            return None
        from extractors.client import ModelClient, ModelSettings

        client = ModelClient(
            ModelSettings(
                base_url=settings.openai_base_url,
                api_key=reveal(settings.openai_api_key),
                concurrency=settings.model_concurrency,
                max_calls=settings.model_max_calls,
                timeout_seconds=settings.model_timeout_seconds,
                max_output_tokens=settings.model_max_output_tokens,
                flex=settings.model_flex,
            )
        )
        self._runtime.stack.push_async_callback(client.close)
        return client
