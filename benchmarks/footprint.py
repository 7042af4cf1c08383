"""Kafka's disk for each turn, and a Qdrant server's disk and memory for each memory.

python -m benchmarks.footprint --prefeval DIR --qdrant URL [--size 1.0]

Kafka: PrefEval's chats go through every stage as a backlog, on a broker of this run, with the script of the `bill`
section. Steady traffic makes smaller batches, which compress less, so the uncompressed figure is the upper bound.
Qdrant: its own report on a collection of 40,000 memories of 145 characters, 100 a user, with 384 dimensions. The
figures are the growth from the first half to the whole, which leaves out what an empty collection takes.
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx

from afterword_service.app.process import configure_logs
from afterword_sinks.qdrant.catalog import server_catalog
from benchmarks.conversations import read_prefeval
from benchmarks.counting import REPLY_RECAP_CHARACTERS, Bill
from benchmarks.results import table
from benchmarks.sections.store import PER_USER, Memories, RandomEmbedder
from tests.support.kafka import Broker
from tests.support.model_server import ModelServer
from tests.support.stack import running, scripted

CHATTING_USERS, MEMORIES = 6, 40_000
QDRANT_FIGURES = {"disk_bytes": "Disk", "ram_bytes": "Heap", "expected_cache_bytes": "Page cache wanted"}


async def kafka_bytes(broker, conversations, compression):
    prefix, turns = f"footprint-{compression}", sum(each.turns for each in conversations)
    settings = {"kafka_bootstrap": broker.bootstrap, "topic_prefix": prefix, "kafka_compression": compression}
    bill = Bill([fact for each in conversations for fact in each.facts], recaps=True)
    with ModelServer(bill, record=False) as model, TemporaryDirectory() as folder:
        async with running(Path(folder), **settings, **scripted(model)) as stack:
            for each in conversations:
                await stack.feed(each.events)
            writes = (await stack.status()).store_writes
    by_topic = Counter()
    for segment in broker.folder.glob(f"logs/{prefix}.*/*.log"):
        by_topic[segment.parent.name.rpartition("-")[0].rpartition(".")[2]] += segment.stat().st_size
    characters = sum(len(event.get("content", "")) for each in conversations for event in each.events)
    row = {"Compression": compression, "Turns": turns, "Characters a turn": characters / turns}
    row["Memories a turn"], row["`memories`, bytes a memory"] = (
        writes / turns,
        by_topic.pop("memories") / writes,
    )
    row["Other topics, bytes a turn"] = by_topic.total() / turns
    return row | {name: size / turns for name, size in by_topic.most_common(6)}


class Sentences(Memories):
    """Each memory is a stretch of real text."""

    def __init__(self, store, text):
        super().__init__(store, None)
        self._text = text

    def _phrase(self):
        start = self._random.randrange(len(self._text))
        return "says", self._text[start : start + REPLY_RECAP_CHARACTERS]


async def qdrant_bytes(url, text, users):
    prefix, reports = f"footprint{uuid4().hex[:8]}", []
    async with server_catalog(url, None, prefix) as catalog, httpx.AsyncClient(timeout=60) as http:
        memories = Sentences(await catalog.create(1, RandomEmbedder(), prefix), text)
        collection = f"{url}/collections/{prefix}-g1"
        try:
            for _ in range(2):
                await memories.fill(users // 2, PER_USER)
                while (state := (await http.get(collection)).json()["result"])["status"] == "yellow":  # noqa: ASYNC110
                    await asyncio.sleep(1)
                total = (await http.get(f"{collection}/memory")).json()["result"]["total"]
                reports.append(total | {"points": state["points_count"]})
        finally:
            await catalog.drop(1)
    added = {name: reports[1][name] - reports[0][name] for name in reports[0]}
    return {"Memories": reports[1]["points"]} | {
        f"{meaning}, bytes a memory": added[name] / added["points"]
        for name, meaning in QDRANT_FIGURES.items()
    }


async def main(options):
    conversations = read_prefeval(options.prefeval)
    chats = conversations[: max(1, round(CHATTING_USERS * options.size))]
    with TemporaryDirectory() as folder, Broker(folder) as broker:
        print(table([await kafka_bytes(broker, chats, each) for each in ("lz4", "none")]), flush=True)
    if options.qdrant:
        text = " ".join(event.get("content", "") for each in conversations for event in each.events)
        users = max(2, round(MEMORIES * options.size / PER_USER))
        print(f"\n{table([await qdrant_bytes(options.qdrant, ' '.join(text.split()), users)])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prefeval", type=Path, required=True, help="as for `python -m benchmarks`")
    parser.add_argument("--qdrant", metavar="URL", help="a Qdrant server on loopback")
    parser.add_argument("--size", type=float, default=1)
    configure_logs("error")
    asyncio.run(main(parser.parse_args()))
