"""The runs. Each returns its figures."""

import asyncio
import itertools
import os
import signal
import time
from collections import Counter

from benchmarks.chaos.rig import resident_megabytes
from benchmarks.chaos.workload import audit
from tests.support.events import write_events
from tests.support.waiting import until

ALL_STAGES, FRONT = "intake,window,extract,consolidate", "intake,window,extract"
OUTAGE_SECONDS = 5
START_SECONDS = 300


class Fleet:
    """Workers, and what can befall them. With no Qdrant server, the first is the only consolidator."""

    def __init__(self, rig, broker, random, size):
        self._rig, self._broker, self._random, self._size = rig, broker, random, size
        self._workers, self.stop_seconds = {}, 0
        for number in range(size):
            self._start(ALL_STAGES if rig.relay or number == 0 else FRONT)

    @property
    def faults(self):
        """The first two take the oldest worker, so each gets its turn."""
        services = [self.restart_broker] * bool(self._broker) + [self.store_outage] * bool(self._rig.relay)
        return [self.kill, self.terminate, self.freeze, self.model_outage, self.join, *services]

    async def ready(self):
        def all_ready():
            for worker in self._workers:
                assert worker.poll() is None, f"a worker ended by itself:\n{worker.log.read_text()[-3000:]}"
            return all(worker.get("/readyz")[0] == 200 for worker in self._workers)

        while not await asyncio.to_thread(all_ready):  # noqa: ASYNC110
            await asyncio.sleep(0.5)

    async def kill(self):
        worker = next(iter(self._workers))
        worker.kill()
        worker.wait()
        self._start(self._workers.pop(worker))

    async def terminate(self):
        worker, started = next(iter(self._workers)), time.monotonic()
        worker.terminate()
        assert await asyncio.to_thread(worker.wait) == 0, worker.log.read_text()[-3000:]
        self.stop_seconds = max(self.stop_seconds, time.monotonic() - started)
        stages = self._workers.pop(worker)
        if len(self._workers) < self._size or not self._rig.relay:
            self._start(stages)

    async def freeze(self):
        worker = self._random.choice(list(self._workers))
        worker.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._rig.settings["kafka_session_seconds"] + 3)
        worker.send_signal(signal.SIGCONT)

    async def join(self):
        self._start(ALL_STAGES if self._rig.relay else FRONT)

    async def restart_broker(self):
        self._broker.stop()
        await asyncio.to_thread(self._broker.start)

    async def model_outage(self):
        self._rig.model.stop()
        await asyncio.sleep(OUTAGE_SECONDS)
        self._rig.model.start()

    async def store_outage(self):
        self._rig.relay.cut()
        await asyncio.sleep(OUTAGE_SECONDS)
        self._rig.relay.up = True

    def _start(self, stages):
        self._workers[self._rig.cli.start("worker", "--stages", stages)] = stages


class ClusterFleet(Fleet):
    """On three brokers, and on a Qdrant cluster if the rig has one. What is killed of those stays dead."""

    def __init__(self, rig, cluster, random, size, qdrant_pid=None):
        super().__init__(rig, None, random, size)
        self._cluster, self._qdrant_pid = cluster, qdrant_pid

    @property
    def faults(self):
        services = [self.kill_broker] + [self.kill_qdrant_node] * bool(self._qdrant_pid)
        return itertools.chain(services, itertools.cycle(super().faults))

    async def kill_broker(self):
        """The one that leads the first partition of `memories`."""
        log = await self._rig.runtime.log()
        [topic] = await log._admin.describe_topics([self._rig.runtime.topics.memories])
        [first] = [each for each in topic["partitions"] if each["partition"] == 0]
        assert len(first["replicas"]) == 3
        self._cluster.brokers[first["leader"]].stop()

    async def kill_qdrant_node(self):
        os.kill(self._qdrant_pid, signal.SIGKILL)


async def on_kafka(rig, workload, broker, random, workers, faults):
    await rig.runtime.log()
    return await _strike(rig, workload, Fleet(rig, broker, random, workers), random, faults)


async def on_cluster(rig, workload, cluster, random, workers, faults, qdrant_pid=None):
    await rig.runtime.log()
    fleet = ClusterFleet(rig, cluster, random, workers, qdrant_pid)
    return await _strike(rig, workload, fleet, random, faults)


async def _strike(rig, workload, fleet, random, faults):
    """Each fault strikes while a fresh share of the sessions is in work."""
    struck = Counter()
    for share, fault in zip(range(faults), itertools.cycle(fleet.faults), strict=False):
        await fleet.ready()
        calls = rig.bill.calls.total()
        await rig.publish(workload, range(share, workload.sessions, faults))
        target = calls + random.randint(1, max(1, workload.sessions // faults // 2))
        await until(lambda target=target: rig.bill.calls.total() >= target, START_SECONDS)
        await fault()
        struck[fault.__name__] += 1
    await fleet.ready()
    await rig.drained()
    slowest = {"slowest SIGTERM, seconds": round(fleet.stop_seconds, 1)}
    return {"faults": dict(struck)} | slowest | rig.bill.figures | await audit(rig.runtime, workload)


async def embedded(rig, workload, random, kills):
    """`ingest` is killed again and again: while it reads its file, and then at random model calls."""
    events = (workload.events(number) for number in range(workload.sessions))
    path, killed = write_events(rig.cli.folder / "events.jsonl", *events), 0
    log = await rig.runtime.log()
    for kill in range(kills):
        process = rig.cli.start("ingest", path)
        target = rig.bill.calls.total() + random.randint(1, workload.sessions // kills)

        async def due(first=kill == 0, process=process, target=target):
            reached = (
                await log.end(rig.runtime.topics.turns, 0) if first else rig.bill.calls.total() >= target
            )
            return reached or process.poll() is not None

        await until(due, START_SECONDS)
        await asyncio.sleep(random.uniform(0, 0.05))
        process.kill()
        killed += process.wait() == -signal.SIGKILL
    assert await asyncio.to_thread(rig.cli.start("ingest", path).wait) == 0
    return {"faults": {"kill": killed}} | rig.bill.figures | await audit(rig.runtime, workload)


async def long_outage(rig, workload, service, minutes):
    """Sessions keep arriving while a service is down. The worker's memory is sampled ten times."""
    await rig.runtime.log()
    worker = await asyncio.to_thread(rig.cli.start("worker").ready)
    assignments = worker.log.read_text().count('"assigned"')
    rig.model.stop() if service == "model" else rig.relay.cut()
    megabytes = []
    for step in range(10):
        await rig.publish(workload, range(step, workload.sessions, 10))
        await asyncio.sleep(minutes * 6)
        megabytes.append(resident_megabytes(worker.pid))
    figures = {
        "resident MB at each tenth": megabytes,
        "/readyz": worker.get("/readyz"),
        "rebalances": worker.log.read_text().count('"assigned"') - assignments,
    }
    rig.model.start() if service == "model" else setattr(rig.relay, "up", True)
    await rig.drained()
    return figures | rig.bill.figures | await audit(rig.runtime, workload)
