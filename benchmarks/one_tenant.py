"""What one tenant's replay, diff, promotion and rollback cost, beside others who hold as much or far more.

python -m benchmarks.one_tenant [--windows 60] [--times 100] [--kafka HOST:PORT]

The workers, the commands and a scripted model share one process, and the store is embedded. The candidate rewords
every memory. Disk and writes are taken before the rollback, which frees the disk. The run exits 1
if a ratio is over 1.5.
"""

import argparse
import asyncio
import json
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from afterword_service.app.process import configure_logs
from afterword_streams.log.protocol import read_records
from tests.replay.rig import Trials, keener
from tests.support.events import session
from tests.support.model_server import ModelServer
from tests.support.stack import running, scripted

TARGET = 1.5
PER_FEED = 200
ANSWER = "A: " + "That sounds like a fine way to spend a weekend. " * 8


def chats(windows, times):
    """The others' lie evenly among the tenant's own."""
    for number in range(windows):
        for tenant in ("acme", *(f"other{each}" for each in range(times))):
            yield session(f"I keep bees{number}.", ANSWER, "Thanks!", tenant_id=tenant, user_id=f"u{number}")


async def ends_of(stack):
    log, generations = await stack.runtime.log(), await stack.runtime.generations()
    kept = [generations.topics(each) for each in generations.kept]
    names = "log", "windows", "extractions", "memories", "commands", "changes", "control"
    return {
        (topic, partition): await log.end(topic, partition)
        for topic in {getattr(each, name) for each in kept for name in names}
        for partition in range(await log.partitions(topic))
    }


async def written(stack, since):
    """Counted from those ends on, because compaction meanwhile removes earlier records."""
    log, found = await stack.runtime.log(), Counter()
    for topic, partition in await ends_of(stack):
        async for record in read_records(log, topic, partition, since.get((topic, partition), 0)):
            found["log bytes"] += len(record.value or b"")
            found["store writes"] += topic.endswith(".memories")
    return found


def store_bytes(stack):
    return sum(each.stat().st_blocks * 512 for each in (stack.runtime.data_dir / "store").rglob("*"))


async def measure(model, windows, times, kafka):
    host = (
        {"kafka_bootstrap": kafka, "topic_prefix": f"b{uuid4().hex[:12]}", "partitions": 2} if kafka else {}
    )
    with TemporaryDirectory() as folder:
        async with running(Path(folder), **scripted(model), **host) as stack:
            sessions = list(chats(windows, times))
            for start in range(0, len(sessions), PER_FEED):
                await stack.feed(*sessions[start : start + PER_FEED])
            trials, spent, ends, before = Trials(stack), Counter(), await ends_of(stack), store_bytes(stack)

            async def timed(step):
                wall, cpu = time.monotonic(), time.process_time()
                outcome = await step()
                spent.update({"seconds": time.monotonic() - wall, "CPU seconds": time.process_time() - cpu})
                return outcome

            await timed(trials.build)
            if await timed(trials.diff) != (0, 0, windows, 0):
                raise RuntimeError("the candidate did not reword every memory")
            await timed(trials.promote)
            at_most = {**await written(stack, ends), "store bytes": store_bytes(stack) - before}
            await timed(trials.roll_back)
            return {name: round(each, 2) for name, each in spent.items()} | at_most


async def main(windows, times, kafka):
    with ModelServer(keener, record=False) as model:
        await measure(model, 1, 1, None)  # Imports and caches would count against the first.
        even, many = [await measure(model, windows, each, kafka) for each in (1, times)]
    ratios = {name: round(many.get(name, 0) / each, 2) for name, each in even.items()}
    print(json.dumps({"as much": even, f"{times} times": many, "ratio": ratios, "target": TARGET}, indent=2))
    return max(ratios.values()) > TARGET


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--windows", type=int, default=60, help="of the tenant")
    parser.add_argument("--times", type=int, default=100, help="how much more the others hold")
    parser.add_argument("--kafka", help="a broker to use in place of the embedded log")
    configure_logs("error")
    sys.exit(asyncio.run(main(**vars(parser.parse_args()))))
