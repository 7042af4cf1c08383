"""How fresh live memories stay behind a backlog on the same partition.

python -m benchmarks.isolation [--megabytes 100 | --backfill 10000 [--drain]] [--bootstrap 127.0.0.1:9092]

The backlog is another tenant's, whose model is down. With `--backfill` it is so many old sessions of the same tenant
and users, which `afterword publish --backfill` sends and the worker reads as fast as it can. The run ends while most
of them wait, unless `--drain` is given, which checks that all are extracted, and the estimate of calls.

One worker runs on Kafka, with one partition and a scripted model. Freshness is the worker's own measure, from the
sending of a window's last turn until its memories are stored. The run exits 1 if that doubles, or a turn is lost.
"""

import argparse
import asyncio
import contextlib
import ipaddress
import json
import sys
import time
from itertools import count
from pathlib import Path
from random import Random
from string import ascii_lowercase
from tempfile import TemporaryDirectory

import msgspec

from afterword_service.app.process import configure_logs
from afterword_streams.log.barrier import settled
from afterword_streams.log.protocol import Outgoing
from afterword_streams.log.topics import topic_specs
from afterword_streams.status import read_generation, summarise
from benchmarks.chaos.rig import Rig, resident_megabytes
from benchmarks.processes import cpu_seconds
from tests.support.events import session, write_events
from tests.support.kafka import Broker
from tests.support.model_server import error_reply

PROBES, PROBE_SECONDS = 30, 0.37
REPLY_BYTES, SESSIONS_PER_APPEND = 12_500, 80
SESSIONS_PER_USER = 10
LIMIT_SECONDS = 1800


class Run:
    def __init__(self, rig):
        self._rig, self._random, self._numbers = rig, Random(0), count()
        self._words = ["".join(self._random.choices(ascii_lowercase, k=7)) for _ in range(5000)]
        self._worker, self.figures = None, {}

    async def measure(self, megabytes):
        rig, down = self._rig, error_reply(404)
        rig.model.script = lambda request: down if request.body["model"] == "down" else rig.bill(request)
        rig.cli.settings["tenants"] = json.dumps({"globex": {"model": "down"}})
        await rig.runtime.log()
        await self._start_worker()
        await self._freshness()  # The first calls warm the worker up.
        usual = await self._freshness("with no backlog")
        await self._send_backlog(megabytes)
        behind = await self._freshness(f"behind {megabytes} MB")
        await self._start_worker()
        restarted = await self._freshness("after a restart")
        status = summarise(await self._reading())
        self.figures |= {"turns set aside": status.waiting, "/readyz": self._worker.get("/readyz")[0]}
        rig.model.script = rig.bill
        await self._catch_up()
        return self.figures | {
            "ratio": round(behind / usual, 2),
            "ratio after a restart": round(restarted / usual, 2),
        }

    async def measure_backfill(self, sessions, drain):
        rig = self._rig
        path = write_events(rig.cli.folder / "old.jsonl", *map(self._old_session, range(sessions)))
        await rig.runtime.log()
        await self._start_worker()
        await self._freshness()
        usual = await self._freshness("with no backlog")
        began, publishing = time.monotonic(), rig.cli.start("publish", path, "--backfill")
        while not summarise(await self._reading()).backfill_waiting and publishing.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        arriving = await self._freshness("as it arrives")
        await asyncio.to_thread(publishing.wait)
        self.figures["seconds to send it"] = round(time.monotonic() - began)
        queued = await self._freshness("once it is all sent")
        self.figures["turns of backfill still waiting then"] = summarise(
            await self._reading()
        ).backfill_waiting
        if drain:
            await self._catch_up()
            estimate = await asyncio.to_thread(rig.cli.json, "publish", path, "--backfill", "--dry-run")
            made = rig.bill.calls.total() - 4 * PROBES
            self.figures["extraction calls, estimated and made"] = [estimate["model_calls"], made]
        return self.figures | {
            "ratio": round(queued / usual, 2),
            "ratio as it arrives": round(arriving / usual, 2),
        }

    def _old_session(self, number):
        thing, *reply = self._random.choices(self._words, k=60)
        lines = (
            f"I have a {thing}. Session {number}.",
            f"A: {' '.join(reply)}",
            "Thanks.",
            "A: You are welcome.",
        )
        user_id = f"u{number // SESSIONS_PER_USER}"
        return session(*lines, id=f"old{number}", at=f"2024-03-{1 + number % 28:02}", user_id=user_id)

    async def _start_worker(self):
        if self._worker:
            self._worker.terminate()
            await asyncio.to_thread(self._worker.wait)
        self._worker = await asyncio.to_thread(self._rig.cli.start("worker").ready)

    async def _freshness(self, label=None):
        before, cpu = await self._reading(), cpu_seconds(self._worker.pid)
        for _ in range(PROBES):
            await self._send(session(f"I keep {(number := next(self._numbers))} bees.", user_id=f"u{number}"))
            await asyncio.sleep(PROBE_SECONDS)
        while (counts := (await self._reading()).since(before).counts)["fresh_windows"] < PROBES:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        seconds = counts["fresh_ms"] / counts["fresh_windows"] / 1000
        if label:
            self.figures[label] = {
                "mean freshness, seconds": round(seconds, 2),
                "worker's CPU seconds": round(cpu_seconds(self._worker.pid) - cpu, 1),
                "resident MB": resident_megabytes(self._worker.pid),
            }
        return seconds

    async def _send_backlog(self, megabytes):
        """Returns once it is all in `windows`. Intake and the windower serve every tenant in one line."""
        for _ in range(megabytes * 10**6 // REPLY_BYTES // SESSIONS_PER_APPEND):
            await self._send([each for _ in range(SESSIONS_PER_APPEND) for each in self._long_session()])
        runtime = self._rig.runtime
        await settled(await runtime.log(), runtime.topics, ["intake", "window"])

    def _long_session(self):
        number, reply = next(self._numbers), " ".join(self._random.choices(self._words, k=REPLY_BYTES // 8))
        lines = f"Tell me story {number}.", f"A: {reply}"
        return session(*lines, id=f"s{number}", tenant_id="globex", user_id=f"u{number % 500}")

    async def _catch_up(self):
        peak = 0
        while (reading := await self._reading()).lag.total():
            peak = max(peak, resident_megabytes(self._worker.pid))
            await asyncio.sleep(1)
        status = summarise(reading)
        self.figures |= {
            "peak resident MB while catching up": peak,
            "turns not extracted": status.turns - status.extracted,
            "calls paid twice": self._rig.bill.figures["calls paid twice"],
        }

    async def _send(self, events):
        log, topic = await self._rig.runtime.log(), self._rig.runtime.topics.turns
        await log.append(topic, [Outgoing(0, b"", msgspec.json.encode(each)) for each in events])

    async def _reading(self):
        return await read_generation(await self._rig.runtime.log(), await self._rig.runtime.generations())


async def main(folder, bootstrap, options):
    async with (
        asyncio.timeout(LIMIT_SECONDS),
        Rig(folder, bootstrap, latency_seconds=0.05, partitions=1) as rig,
    ):
        try:
            run = Run(rig)
            return await (
                run.measure_backfill(options.backfill, options.drain)
                if options.backfill
                else run.measure(options.megabytes)
            )
        finally:
            rig.cli.close()
            topics = [each.name for each in topic_specs(rig.runtime.topics, 1, 1)]
            await (await rig.runtime.log()).delete(topics, [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.isolation", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--backfill", type=int, metavar="SESSIONS")
    parser.add_argument("--drain", action="store_true")
    parser.add_argument("--bootstrap", help="a broker on loopback; by default the run starts its own")
    options = parser.parse_args()
    if options.bootstrap and not ipaddress.ip_address(options.bootstrap.rpartition(":")[0]).is_loopback:
        parser.error("load is aimed at loopback only")
    configure_logs("error")
    with (
        TemporaryDirectory(prefix="afterword-isolation-") as name,
        contextlib.nullcontext() if options.bootstrap else Broker(name) as broker,
    ):
        figures = asyncio.run(main(Path(name), options.bootstrap or broker.bootstrap, options))
    print("\n".join(f"{name}: {json.dumps(value)}" for name, value in figures.items()))
    worst = max(value for name, value in figures.items() if name.startswith("ratio"))
    sys.exit(worst > 2 or figures.get("turns not extracted", 0) != 0)
