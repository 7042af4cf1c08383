"""The CPU of 1,000 served turns: a context block, a user's message and its reply. Afterword beside Mem0."""

import asyncio
import contextlib
import itertools
import time

from benchmarks import serving
from benchmarks.counting import Bill, Fact
from benchmarks.processes import cpu_seconds, peer_version
from benchmarks.results import Result, Target
from benchmarks.sections.worker import drop_collection
from tests.support.model_server import ModelServer

TURNS, TURNS_PER_SECOND = 1000, 50
USERS, OPEN_CHATS, MEMORIES = 12, 3, 300
CACHE_MB = 12
"""Room for about five users, so that nobody who comes back is still in the cache."""
PARTITIONS = 6
COST = "CPU seconds per 1,000 served turns"


def schedule(chats, users, turns):
    """Whole chats, a few at a time, as (user, number of the chat, its messages so far, whether it ends)."""
    lanes = [[] for _ in range(OPEN_CHATS)]
    for number, chat in enumerate(chats):
        if sum(map(len, lanes)) >= turns:
            break
        user = users[number % len(users)]
        min(lanes, key=len).extend(
            (user, 1000 + number, chat[:count], count == len(chat)) for count in range(1, len(chat) + 1)
        )
    return [step for steps in itertools.zip_longest(*lanes) for step in steps if step]


async def serve(deployment, steps):
    started = time.monotonic()
    for sent, (user, session, chat, ends) in enumerate(steps, 1):
        message, reply = chat[-1]
        await deployment.block(user, message)
        said = [("user", message), ("assistant", reply)]
        await deployment.publish(serving.events_of(user, session, said, 2 * len(chat) - 2, ends))
        await asyncio.sleep(max(0, started + sent / TURNS_PER_SECOND - time.monotonic()))
    await deployment.settle()


class Run:
    """The same users, memories, chats and new facts for each system."""

    def __init__(self, bench, server):
        self._bench, self._server, self._memories = bench, server, []
        self._users = [f"user-{number}" for number in range(USERS)]
        facts = serving.facts_in(bench.dialogues)
        self._known, new = facts[: bench.size(MEMORIES)], facts[MEMORIES:]
        chats = (
            [*chat[:-1], (f"{chat[-1][0]} {fact}", chat[-1][1])]
            for chat, fact in zip(serving.chats_in(bench.dialogues), new, strict=False)
        )
        self._warm_up = schedule([next(chats)], self._users[-1:], 1)
        self._warm_up = [(user, 999, *rest) for user, _, *rest in self._warm_up]
        self._steps = schedule(chats, self._users, bench.size(TURNS))
        ended = (chat[-1][0] for *_, chat, ends in self._steps if ends)
        self._facts = [Fact(next(each for each in new if said.endswith(each)), said) for said in ended]

    async def afterword(self, store, **settings):
        bench, self._server.script = self._bench, serving.each_turn_a_fact
        async with serving.deployed(
            bench, self._server, bench.folder(), read_cache_mb=CACHE_MB, **settings
        ) as deployment:
            for user in self._users:
                await deployment.fill(user, self._known)
            await deployment.settle()
            self._memories = [each["text"] for each in await deployment.memories(self._users[0])]
            self._server.script = Bill([])
            await serve(deployment, self._warm_up)
            bill = self._server.script = Bill(self._facts, recaps=True)
            before, of_qdrant = deployment.cpu_seconds(), self._qdrant_seconds()
            await serve(deployment, self._steps)
            seconds = deployment.cpu_seconds() - before
        return self._row("Afterword", store, seconds, of_qdrant, bill)

    def mem0(self, store, qdrant=None):
        with self._bench.peer("mem0") as mem0:
            self._server.script = Bill([])
            known = dict.fromkeys(self._users, self._memories)
            mem0.ask(job="fill", url=self._server.url, memories=known, qdrant=qdrant, **serving.EMBEDDER)
            try:
                mem0.ask(job="chat", steps=self._warm_up)
                bill = self._server.script = Bill(self._facts)
                of_qdrant, seconds = self._qdrant_seconds(), mem0.ask(job="chat", steps=self._steps)
                return self._row(
                    f"Mem0 {peer_version('mem0ai')}", store, seconds["cpu_seconds"], of_qdrant, bill
                )
            finally:
                mem0.ask(job="drop")

    def _qdrant_seconds(self):
        return cpu_seconds(self._bench.qdrant_pid) if self._bench.qdrant_pid else 0

    def _row(self, system, store, seconds, qdrant_before, bill):
        thousands, of_qdrant = len(self._steps) / 1000, self._qdrant_seconds() - qdrant_before
        return {
            "System": system,
            "Store": store,
            COST: seconds / thousands,
            **({"The Qdrant server's": of_qdrant / thousands} if "server" in store and of_qdrant else {}),
            "Memories a user": len(self._memories),
            "Turns a chat": len(self._steps) / len(self._facts),
            "Facts given": bill.counts["facts"],
        }


async def measure(bench):
    with ModelServer(record=False) as server:
        run = Run(bench, server)
        rows = [await run.afterword("embedded"), run.mem0("local, one for each user")]
        targets = [Target("1,000 served turns against Mem0, embedded", rows[0][COST] / rows[1][COST], 0.8)]
        if bench.qdrant:
            mem0 = run.mem0("server, REST", bench.qdrant)
            ports = {"REST": 0} | ({"gRPC": bench.qdrant_grpc_port} if bench.qdrant_grpc_port else {})
            for name, port in ports.items():
                settings = bench.on_kafka(PARTITIONS) | {"qdrant_url": bench.qdrant, "qdrant_grpc_port": port}
                async with contextlib.AsyncExitStack() as stack:
                    stack.push_async_callback(drop_collection, bench.qdrant, settings["topic_prefix"])
                    rows.append(await run.afterword(f"server, {name}, on Kafka", **settings))
            what = f"1,000 served turns against Mem0, on Kafka and a server over {name}"
            targets.append(Target(what, rows[-1][COST] / mem0[COST], 0.8))
            rows.append(mem0)
    return Result(rows, targets)
