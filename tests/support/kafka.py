"""A real broker on loopback, started as a developer would start it."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import free_port, listening, wait_for

START = Path(__file__).parents[2] / "deploy" / "kafka" / "start"


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


class Broker:
    """`stop` and then `start` is a restart: the port and the data stay."""

    def __init__(self, folder):
        self.folder, self.port, self.controller_port = Path(folder), free_port(), free_port()
        self.properties, self.environment = "", {}
        self._process = None

    @property
    def bootstrap(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self.launch()
        return self.wait()

    def launch(self):
        env = {"KAFKA_CONTROLLER_PORT": str(self.controller_port), "KAFKA_EXTRA_PROPERTIES": self.properties}
        with (self.folder / "broker.log").open("ab") as file:
            command = [START, str(self.port), self.folder]
            self._process = subprocess.Popen(
                command, env=os.environ | env | self.environment, stdout=file, stderr=file
            )

    def wait(self):
        wait_for(lambda: listening(self.port) or self._process.poll() is not None, 200)
        assert self._process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()


class Cluster:
    """Three brokers, each also a controller. Every topic has three replicas, of which two confirm a write."""

    def __init__(self, folder):
        self.brokers = {number: Broker(Path(folder) / f"broker-{number}") for number in (1, 2, 3)}
        voters = ",".join(f"{n}@127.0.0.1:{each.controller_port}" for n, each in self.brokers.items())
        for number, broker in self.brokers.items():
            broker.folder.mkdir()
            broker.environment = {"KAFKA_CLUSTER_ID": "YWZ0ZXJ3b3JkLXRlc3RzIQ"}
            broker.properties = f"""
node.id={number}
controller.quorum.voters={voters}
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
"""

    @property
    def bootstrap(self):
        return ",".join(broker.bootstrap for broker in self.brokers.values())

    def __enter__(self):
        try:
            for broker in self.brokers.values():
                broker.launch()
            for broker in self.brokers.values():
                broker.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            broker.stop()
