"""What the sections of a run share."""

import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.log import KafkaLog
from benchmarks import workloads
from benchmarks.processes import Subject, install_peers
from tests.support.kafka import Broker


@dataclass
class Bench:
    scratch: Path
    locomo: Path | None = None
    memora: Path | None = None
    prefeval: Path | None = None
    release: Path | None = None
    """The source of an earlier release."""
    qdrant: str | None = None
    qdrant_grpc_port: int | None = None
    peers: Path | None = None
    """The folder of the peers' environment."""
    kafka: str | None = None
    scale: float = 1
    qdrant_pid: int | None = None
    stack: ExitStack = field(default_factory=ExitStack)

    def size(self, full):
        return max(1, round(full * self.scale))

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def afterword(self):
        return Subject(sys.executable, "run_afterword", self.folder())

    def peer(self, name, *arguments):
        return Subject(self._peers_python, f"peers.run_{name}", self.folder(), *arguments)

    def on_kafka(self, partitions):
        """Settings for a new set of topics."""
        prefix = f"bench{uuid4().hex[:8]}"
        return {"kafka_bootstrap": self._bootstrap, "topic_prefix": prefix, "partitions": partitions}

    def kafka_log(self):
        return KafkaLog.open(Connection(self._bootstrap))

    @cached_property
    def dialogues(self):
        return workloads.read_dialogues(self.memora)

    @cached_property
    def _peers_python(self):
        return install_peers(self.peers)

    @cached_property
    def _bootstrap(self):
        return self.kafka or self.stack.enter_context(Broker(self.folder())).bootstrap
