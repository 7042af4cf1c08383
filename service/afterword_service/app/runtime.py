"""Opens what the settings name, each thing once and only when it is asked for."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from afterword.errors import Misconfigured
from afterword.records import Scope
from afterword.times import DAY, wall_clock
from afterword_service.app.plugins import PluginEmbedder
from afterword_service.erasure.hiding import Hiding
from afterword_service.erasure.sweeping import sweeping
from afterword_service.memories.store_check import KAFKA_CACHE_SECONDS, StoreCheck
from afterword_service.settings import Settings
from afterword_service.settings.origins import reveal
from afterword_service.tenants.live import LiveTenants
from afterword_sinks.embedders.embedders import DEFAULT_MODEL, BatchingEmbedder, LocalEmbedder, RemoteEmbedder
from afterword_sinks.qdrant.catalog import Catalog, embedded_catalog, server_catalog
from afterword_sinks.qdrant.shelves import Shelves
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.backends.embedded.log import LOG_FILE, has_run_stages, open_log
from afterword_streams.intake.publisher import Publisher
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.followers import log_identity
from afterword_streams.log.generations import Generations
from afterword_streams.log.partition_count import check_partitions, open_topics
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics, keys_spec

T = TypeVar("T")
LOOK_SECONDS = 1


class Runtime:
    """Use it in `async with`. All that it opened is closed at the end of the block."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = Topics(settings.topic_prefix, platform=() if self.embedded else settings.input_topics)
        """Names the topics that all generations share. `generations` names each generation's own."""
        self.stack = AsyncExitStack()
        self.other_embedders: dict[str, BatchingEmbedder] = {}
        self.shelves = Shelves(settings.read_cache_mb * 2**20, time.monotonic)
        self._partitions_due = 0.0
        self._opened: dict[str, Any] = {}
        self._opening: dict[str, asyncio.Lock] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stack.aclose()
        if ledger := self._opened.get("ledger"):
            ledger.close()

    @property
    def embedded(self) -> bool:
        return self.settings.kafka_bootstrap is None

    @property
    def retention_us(self) -> int:
        return int(self.settings.retention_days * DAY)

    @cached_property
    def data_dir(self) -> Path:
        path = self.settings.data_dir
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Misconfigured(f"cannot use {path} as the data folder: {error.strerror}") from None
        return path

    @cached_property
    def local_embedder(self) -> LocalEmbedder:
        """The default model, on whose vectors the built-in extractor was trained."""
        return LocalEmbedder()

    @cached_property
    def embedder(self) -> BatchingEmbedder:
        if self.settings.embedder:
            return PluginEmbedder(self.settings.embedder)
        model, url = self.settings.embedding_model, self.settings.embedding_url
        if model and url:
            return self._remote_embedder(model, url)
        return LocalEmbedder(model) if model else self.local_embedder

    def embedder_named(self, name: str) -> BatchingEmbedder:
        """Another generation's embedder, so that a running process follows a promotion.

        An endpoint, folder or plug-in is used only if the settings name it. Otherwise this gives the settings' own
        embedder, and the store reports that it was made with another.
        """
        settings, remote = self.settings, name.removeprefix("remote:")
        if name == self.embedder.name or name.startswith(("folder:", "plugin:")):
            return self.embedder
        if name not in self.other_embedders:
            if remote == name:
                self.other_embedders[name] = (
                    self.local_embedder if name == DEFAULT_MODEL else LocalEmbedder(name)
                )
            elif settings.embedding_url:
                self.other_embedders[name] = self._remote_embedder(remote, settings.embedding_url)
        return self.other_embedders.get(name, self.embedder)

    def embedders(self) -> list[BatchingEmbedder]:
        return [self.embedder, self.local_embedder, *self.other_embedders.values()]

    def clear_vectors(self) -> None:
        """Those that the embedders have cached."""
        for embedder in self.embedders():
            embedder.clear()

    async def connection(self) -> Log:
        """The log as it is, with no topic created."""
        return await self._once("connection", self._connect)

    async def log(self) -> Log:
        """The log, after any missing topic has been created."""
        return await self._once("log", self._open_log)

    async def require_data(self) -> None:
        """Raises `Misconfigured`, and creates nothing, if this is an embedded log that has never been used."""
        folder = self.settings.data_dir
        if not self.embedded or has_run_stages(folder):
            return
        if (folder / LOG_FILE).exists():
            log, live = await self.log(), await self.live_topics()
            for topic in (live.turns, live.commands, live.memories, keys_spec(live).name):
                if await log.partitions(topic) and await log.end(topic, 0):
                    return
        raise Misconfigured(
            f"{folder.absolute()} holds no data, so nothing was done; run this where the data folder is, or set"
            " AFTERWORD_DATA_DIR or AFTERWORD_KAFKA_BOOTSTRAP"
        )

    async def partitions(self) -> int:
        """How many partitions scopes are spread over. Raises `Misconfigured` if a topic now has another count."""
        return (await self.addressed_generations()).partitions()

    async def addressed_generations(self) -> Generations:
        """For sending commands. It raises as `partitions` does."""
        generations = await self.generations()
        await check_partitions(await self.log(), generations)
        return generations

    async def check_partitions_lately(self) -> None:
        """As `partitions` does, for a caller that asks very often. Once it has passed, it rests for a moment."""
        if time.monotonic() >= self._partitions_due:
            await self.addressed_generations()
            self._partitions_due = time.monotonic() + LOOK_SECONDS

    async def generations(self) -> Generations:
        """Which generations exist and which is live, as the `control` topic says now."""
        await self.log()
        generations: Generations = self._opened["generations"]
        await generations.refresh()
        return generations

    async def live_topics(self) -> Topics:
        return (await self.generations()).topics()

    async def tenants(self) -> LiveTenants:
        """Their policies and spend, which are then followed in the background."""
        tenants = await self._once("tenants", self._open_tenants)
        if self.embedded:  # Where a look costs nothing, a command sees what the one before it changed.
            await tenants.registry.refresh()
        return tenants

    async def log_id(self) -> str:
        return await log_identity(await self.log(), self.topics.control)

    async def existing_store(self, generation: int) -> ScopedStore | None:
        """On the embedder that it was made with."""
        return await (await self.catalog()).reopen(generation, self.embedder_named, await self.log_id())

    async def catalog(self) -> Catalog:
        return await self._once("catalog", self._open_catalog)

    async def reader(self) -> ScopedStore:
        """The live generation's memories. A read raises `StoreBehind` if the store went back or was lost."""
        return await self._once("reader", self._open_reader)

    async def ledger(self, scopes: Iterable[Scope] | None = ()) -> LogLedger:
        """With all erasures and merges so far, and the edits and deletes of these persons. None stands for all."""
        await self.log()
        ledger = await self._ledger_as_it_is()
        await ledger.refresh(scopes)
        return ledger

    async def new_ledger(self) -> LogLedger:
        """For another thread. Its tables are in the data folder, unless that cannot be written to."""
        log, folder = await self.connection(), self.settings.data_dir / "ledger"
        with contextlib.suppress(OSError, Misconfigured):
            (self.data_dir / "ledger").mkdir(exist_ok=True)
        lasting = folder if os.access(folder, os.W_OK) else None
        return LogLedger(
            log, Generations(log, self.topics), lasting, await log_identity(log, self.topics.control)
        )

    async def publisher(self) -> Publisher:
        """It leaves out text that was taken back. On Kafka it goes by erasures alone."""
        log = await self.log()
        if self.embedded:
            await (ledger := await self.ledger(None)).refresh_heard()
        else:
            ledger = await self._hiding.ledger(())
        return Publisher(log, self.topics, await log.partitions(self.topics.turns), wall_clock, ledger)

    async def until_readers_know(self) -> None:
        """On return, no process that reaches the log goes by what it said before the call."""
        await asyncio.sleep(self._cache_seconds)

    @property
    def _cache_seconds(self) -> float:
        return 0 if self.embedded else KAFKA_CACHE_SECONDS

    @cached_property
    def _hiding(self) -> Hiding:
        hiding = Hiding(self._ledger_as_it_is, self._cache_seconds)
        self.stack.push_async_callback(hiding.close)
        return hiding

    async def _ledger_as_it_is(self) -> LogLedger:
        return await self._once("ledger", self.new_ledger)

    def _remote_embedder(self, model: str, url: str) -> RemoteEmbedder:
        remote = RemoteEmbedder(model, url, reveal(self.settings.embedding_api_key))
        self.stack.push_async_callback(remote.aclose)
        return remote

    async def _once(self, name: str, open: Callable[[], Awaitable[T]]) -> T:
        if name not in self._opened:
            async with self._opening.setdefault(name, asyncio.Lock()):
                if name not in self._opened:
                    self._opened[name] = await open()
        opened: T = self._opened[name]
        return opened

    async def _connect(self) -> Log:
        settings = self.settings
        if settings.kafka_bootstrap is None:
            return self.stack.enter_context(contextlib.closing(open_log(self.data_dir)))
        from afterword_streams.backends.kafka.log import KafkaLog

        return await self.stack.enter_async_context(
            KafkaLog.open(settings.kafka_connection(settings.kafka_bootstrap))
        )

    async def _open_log(self) -> Log:
        settings, log = self.settings, await self.connection()
        partitions = 1 if self.embedded else settings.partitions
        self._opened["generations"] = await open_topics(log, self.topics, partitions, self.retention_us)
        return log

    async def _open_tenants(self) -> LiveTenants:
        tenants = LiveTenants(await self.log(), self.topics, self.settings, wall_clock)
        return await self.stack.enter_async_context(tenants.followed())

    async def _open_reader(self) -> ScopedStore:
        catalog = await self.catalog()
        check = StoreCheck(self.connection, self.topics, catalog, self._cache_seconds)
        self.stack.push_async_callback(check.close)
        await self.stack.enter_async_context(sweeping(self.shelves, self._ledger_as_it_is, self.embedders))
        return (
            (await catalog.live(self.embedder_named, self.settings.weights))
            .guarded_by(check, self.shelves)
            .sifted_by(self._hiding)
        )

    async def _open_catalog(self) -> Catalog:
        settings = self.settings
        if settings.qdrant_url:
            catalog = server_catalog(
                settings.qdrant_url,
                reveal(settings.qdrant_api_key),
                settings.topic_prefix,
                settings.qdrant_grpc_port,
                settings.qdrant_spread,
            )
        else:
            catalog = embedded_catalog(self.data_dir, settings.topic_prefix)
        return await self.stack.enter_async_context(catalog)
