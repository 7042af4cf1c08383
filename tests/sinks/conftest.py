import itertools
import os
import socket
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
import pytest_asyncio

from afterword.records import Scope
from afterword_sinks.qdrant.catalog import Catalog, embedded_catalog, server_catalog
from tests.sinks.support import WordEmbedder

SERVER_URL = os.environ.get("AFTERWORD_TEST_QDRANT_URL")
GRPC_PORT = int(os.environ.get("AFTERWORD_TEST_QDRANT_GRPC_PORT", 0))
BACKENDS = ["edge", "holder", "local", *(["server"] if SERVER_URL else [])]
_GENERATIONS = itertools.count(2)


def local_catalog(prefix):
    """The server adapter on the client's local mode, which reports a missing collection as a server does."""
    from qdrant_client import AsyncQdrantClient
    from qdrant_client.http.exceptions import UnexpectedResponse

    from afterword_sinks.qdrant.server import ServerBackend

    client = AsyncQdrantClient(":memory:")

    class Client:
        def __getattr__(self, method):
            async def call(*arguments, **options):
                try:
                    return await getattr(client, method)(*arguments, **options)
                except ValueError as error:
                    if "not found" in str(error):
                        raise UnexpectedResponse(404, "Not Found", b"", {}) from error
                    raise

            return call

    return Catalog(ServerBackend(Client(), "local"), prefix)


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=BACKENDS)
async def catalog(request, tmp_path_factory):
    prefix, folder = f"test-{uuid4().hex}", tmp_path_factory.mktemp("data")
    async with AsyncExitStack() as stack:
        if request.param == "holder":
            await stack.enter_async_context(embedded_catalog(folder, prefix))
        if request.param == "server":
            catalog = server_catalog(
                SERVER_URL, os.environ.get("AFTERWORD_TEST_QDRANT_API_KEY"), prefix, GRPC_PORT
            )
        else:
            catalog = local_catalog(prefix) if request.param == "local" else embedded_catalog(folder, prefix)
        yield await stack.enter_async_context(catalog)


@pytest_asyncio.fixture(loop_scope="module")
async def generations(catalog):
    """Two unused generations, dropped afterwards."""
    pair = next(_GENERATIONS), next(_GENERATIONS)
    yield pair
    for generation in pair:
        await catalog.drop(generation)


@pytest.fixture(scope="module")
def embedder():
    return WordEmbedder()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def store(catalog, embedder):
    """Shared by a module's tests, each of which keeps to its own tenant."""
    yield await catalog.create(1, embedder, "log")
    await catalog.drop(1)


@pytest.fixture
def ana():
    return Scope(uuid4().hex, "ana")


@pytest.fixture
def refusing_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"
