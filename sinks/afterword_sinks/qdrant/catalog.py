"""The generations of one store, and which of them is live."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Self

import msgspec

from afterword.errors import Misconfigured, Rejected
from afterword.ports import Embedder
from afterword_sinks.embedders.embedders import prefixes_for
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.backend import Backend, Gone, Layout
from afterword_sinks.qdrant.cluster import Spread
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.store import ScopedStore
from afterword_sinks.search.ranking import DEFAULT_WEIGHTS, Weights

Embedders = Callable[[str], Embedder]
"""Gives the embedder for the name that a collection records."""


class Catalog:
    """Use it in `async with`. Its stores work until that block ends."""

    def __init__(self, backend: Backend, prefix: str) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,199}", prefix, re.ASCII):
            raise Misconfigured(f"the prefix {prefix!r} must be letters, digits, '.', '_' and '-'")
        self._backend = backend
        self._prefix = prefix

    async def __aenter__(self) -> Self:
        await self._backend.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._backend.close()

    async def create(
        self, generation: int, embedder: Embedder, log_id: str, weights: Weights = DEFAULT_WEIGHTS
    ) -> ScopedStore:
        """A writer's store, made if it is missing. Readers see it only after `promote`.

        Raises `Misconfigured` if it was made with other settings or filled from another log.
        """
        try:
            [probe] = await embedder.embed(["size"])
        except Rejected as error:
            raise Misconfigured(str(error)) from None
        made = await self._backend.layout(self._name(generation))
        prefixes = (made.query_prefix, made.passage_prefix) if made else prefixes_for(embedder.name)
        wanted = Layout(
            points.FORMAT, generation, embedder.name, len(probe), points.BM25_SETTINGS, log_id, *prefixes
        )
        found = await self._backend.create(self._name(generation), wanted)
        points.check_layout(self._name(generation), found, **msgspec.structs.asdict(wanted))
        return ScopedStore(Collection(self._backend, self._prefix, found, embedder), weights)

    async def reopen(self, generation: int, embedders: Embedders, log_id: str) -> ScopedStore | None:
        """A writer's store on the embedder that it was made with, or None if it is missing."""
        found = await self._backend.layout(self._name(generation))
        if found is None:
            return None
        points.check_layout(self._name(generation), found, log_id=log_id)
        collection = Collection(self._backend, self._prefix, found, embedders(found.embedder))
        return ScopedStore(collection, DEFAULT_WEIGHTS)

    async def live(self, embedder: Embedder | Embedders, weights: Weights = DEFAULT_WEIGHTS) -> ScopedStore:
        """A reader's store. Each call reads the generation that is live then, or nothing if none is."""

        async def follow() -> Collection | None:
            layout = await self.live_layout()
            if layout is None:
                return None
            chosen = embedder(layout.embedder) if callable(embedder) else embedder
            return Collection(self._backend, self._prefix, layout, chosen)

        return ScopedStore(follow, weights)

    async def promote(self, generation: int) -> None:
        """Switch every reader to this generation, in one step."""
        if not await self._backend.layout(self._name(generation)):
            raise Gone.collection(self._name(generation))
        await self._backend.alias(self._prefix, self._name(generation))

    async def live_generation(self) -> int | None:
        layout = await self.live_layout()
        return layout.generation if layout else None

    async def live_layout(self) -> Layout | None:
        return await self._backend.layout(self._prefix)

    async def drop(self, generation: int) -> None:
        """Delete a generation, if it exists. If it was live, none is afterwards."""
        await self._backend.drop(self._name(generation))

    async def scrub(self) -> None:
        """On return no file of an embedded store holds overwritten text. Does nothing on a server."""
        await self._backend.scrub()

    async def identity(self) -> str:
        """Equal for two processes that share a store."""
        return await self._backend.identity()

    def _name(self, generation: int) -> str:
        return points.collection_name(self._prefix, generation)


def server_catalog(
    url: str, api_key: str | None, prefix: str, grpc_port: int | None = None, spread: Spread | None = None
) -> Catalog:
    from afterword_sinks.qdrant.server import connect

    return Catalog(connect(url, api_key, grpc_port, spread), prefix)


def embedded_catalog(data_dir: Path, prefix: str) -> Catalog:
    from afterword_sinks.qdrant.embedded.holder import shared_backend

    return Catalog(shared_backend(data_dir), prefix)
