"""The services of a run, each of which can be made to fail."""

import asyncio
import contextlib
import ipaddress
import os
from collections import Counter, deque
from urllib.parse import urlsplit
from uuid import uuid4

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from afterword.errors import Unavailable
from afterword_service.app.runtime import Runtime
from afterword_service.settings import Settings
from afterword_streams.log.protocol import Outgoing
from afterword_streams.status import read_generation
from tests.support.cli import Cli
from tests.support.model_server import ModelServer, default_script, embeddings_reply

VECTOR_SIZE = 32
HEALTH_CHECK = '0 user: "Hello."'

_through_failover = retry(
    retry=retry_if_exception_type(Unavailable), wait=wait_fixed(0.5), stop=stop_after_delay(600), reraise=True
)


class Bill:
    """The model's script. It notes each call, and those whose caller went away before the reply."""

    def __init__(self, latency_seconds):
        self.calls, self.cut_off, self._latency = Counter(), 0, latency_seconds

    def __call__(self, request):
        if request.purpose == "extract" and request.text != HEALTH_CHECK:
            self.calls[hash(request.text)] += 1
            return default_script(request, hold=self)
        return default_script(request)

    async def wait(self):
        try:
            await asyncio.sleep(self._latency)
        except asyncio.CancelledError:
            self.cut_off += 1
            raise

    @property
    def figures(self):
        return {
            "extraction calls": self.calls.total(),
            "calls paid twice": self.calls.total() - len(self.calls),
            "calls cut off in flight": self.cut_off,
        }


class Relay:
    """Passes TCP connections on while it is `up`, as a load balancer does: to each loopback server in turn."""

    def __init__(self, urls):
        servers = [urlsplit(url) for url in urls.split(",")]
        if not all(ipaddress.ip_address(each.hostname).is_loopback for each in servers):
            raise ValueError("faults are aimed at loopback only")
        self._targets, self._writers, self.up = deque((s.hostname, s.port) for s in servers), set(), True

    async def start(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    def cut(self):
        self.up = False
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        if not (far := self.up and await self._connect()):
            return writer.transport.abort()
        far_reader, far_writer = far
        self._writers |= {writer, far_writer}
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        self._writers -= {writer, far_writer}
        return None

    async def _connect(self):
        self._targets.rotate()
        for target in list(self._targets):
            with contextlib.suppress(OSError):
                return await asyncio.open_connection(*target)
        return None

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)


class Rig:
    def __init__(self, folder, bootstrap=None, qdrant=None, latency_seconds=0.2, **settings):
        self.bill = Bill(latency_seconds)
        self.model, self._embeddings = ModelServer(self.bill, record=False), ModelServer(record=False)
        self._embeddings.embedding_script = lambda request: embeddings_reply(request, VECTOR_SIZE)
        self.relay = Relay(qdrant) if qdrant else None
        self._folder, self._stack = folder, contextlib.AsyncExitStack()
        self.settings = {"data_dir": folder / "data", "topic_prefix": f"chaos{uuid4().hex[:8]}", **settings}
        self.settings |= {"kafka_bootstrap": bootstrap} if bootstrap else {}

    async def __aenter__(self):
        stack = self._stack
        self.settings |= {
            "model": "scripted",
            "openai_base_url": stack.enter_context(self.model).url,
            "embedding_model": "hashed",
            "embedding_url": stack.enter_context(self._embeddings).url,
        }
        if self.relay:
            self.settings["qdrant_url"] = await self.relay.start()
            stack.callback(self.relay.server.close)
        self.runtime = await stack.enter_async_context(Runtime(Settings(**self.settings)))
        self.cli = stack.enter_context(contextlib.closing(Cli(self._folder, **self.settings)))
        return self

    async def __aexit__(self, *_):
        self.cli.close()
        if self.relay:
            self.relay.up = True
            await (await self.runtime.catalog()).drop(1)
        await self._stack.aclose()

    @_through_failover
    async def publish(self, workload, numbers):
        """As a platform would: its own keys and partitioner, and sending again when in doubt."""
        log, topic = await self.runtime.log(), self.runtime.topics.turns
        partitions = await self.runtime.partitions()
        records = [
            Outgoing(number % partitions, b"", msgspec.json.encode(event))
            for number in numbers
            for event in workload.events(number)
        ]
        await log.append(topic, records)

    @_through_failover
    async def drained(self):
        log = await self.runtime.log()
        while True:
            reading = await read_generation(log, await self.runtime.generations())
            if not (reading.lag.total() or reading.counts["open_turns"]):
                return
            await asyncio.sleep(1)


def resident_megabytes(pid):
    with open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 2**20
