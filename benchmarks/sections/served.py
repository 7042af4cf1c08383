"""The CPU of 1,000 served turns: a context block, a user's message and its reply. Afterword beside Mem0."""

import asyncio
import contextlib
import itertools
import math
import time
from collections import Counter
from typing import NamedTuple

from benchmarks import serving
from benchmarks.counting import Bill, Fact
from benchmarks.processes import cpu_seconds, peer_version
from benchmarks.results import Result, Target
from benchmarks.sections.worker import drop_collection
from tests.support.model_server import ModelServer

ROUNDS, TURNS, TURNS_PER_SECOND = 3, 600, 50
USERS, OPEN_CHATS, MEMORIES = 12, 3, 300
CACHE_MB = 20
"""Room for eight users at first and five at the end, so that nobody who comes back is still in the cache."""
PARTITIONS = 6
DRAIN_SECONDS = 2
"""Counted too. Asking for the status all that time would cost more than the last windows do."""
COST = "CPU seconds per 1,000 served turns"


def schedule(chats, users, turns):
    """Whole numbered chats, a few at a time, as (user, number, the messages so far, whether it ends)."""
    lanes = [[] for _ in range(OPEN_CHATS)]
    while sum(map(len, lanes)) < turns:
        number, chat = next(chats)
        user = users[number % len(users)]
        min(lanes, key=len).extend(
            (user, number, chat[:count], count == len(chat)) for count in range(1, len(chat) + 1)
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
    await asyncio.sleep(DRAIN_SECONDS)
    await deployment.settle()


class System(NamedTuple):
    name: str
    store: str
    chat: object
    """Serves some steps, and gives its CPU seconds for them."""
    recaps: bool = False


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
        numbered = enumerate(chats, 1000)
        self._warm_up = schedule(numbered, self._users, 1)
        self._rounds = [schedule(numbered, self._users, bench.size(TURNS)) for _ in range(ROUNDS)]
        ended = (chat[-1][0] for steps in self._rounds for *_, chat, ends in steps if ends)
        self._facts = [Fact(next(each for each in new if said.endswith(each)), said) for said in ended]

    @contextlib.asynccontextmanager
    async def afterword(self, store, **settings):
        bench, self._server.script = self._bench, serving.each_turn_a_fact
        async with serving.deployed(
            bench, self._server, bench.folder(), read_cache_mb=CACHE_MB, **settings
        ) as deployment:
            for user in self._users:
                await deployment.fill(user, self._known)
            await deployment.settle()
            self._memories = [each["text"] for each in await deployment.memories(self._users[0])]

            async def chat(steps):
                before = deployment.cpu_seconds()
                await serve(deployment, steps)
                return deployment.cpu_seconds() - before

            yield System("Afterword", store, chat, recaps=True)

    @contextlib.asynccontextmanager
    async def mem0(self, store, qdrant=None):
        """It gets the memories that Afterword has."""
        with self._bench.peer("mem0") as mem0:
            known = dict.fromkeys(self._users, self._memories)
            filled = {"url": self._server.url, "memories": known, "qdrant": qdrant, **serving.EMBEDDER}
            await asyncio.to_thread(mem0.ask, job="fill", **filled)

            async def chat(steps):
                return (await asyncio.to_thread(mem0.ask, job="chat", steps=steps))["cpu_seconds"]

            try:
                yield System(f"Mem0 {peer_version('mem0ai')}", store, chat)
            finally:
                mem0.ask(job="drop")

    async def compare(self, *systems):
        """They take turns, so that a slow spell of the machine falls on all."""
        bills = {each: Bill(self._facts, each.recaps) for each in systems}
        seconds, of_qdrant, self._server.script = Counter(), Counter(), Bill([])
        for each in systems:
            await each.chat(self._warm_up)
        for steps, each in itertools.product(self._rounds, systems):
            self._server.script, before = bills[each], self._qdrant_seconds()
            seconds[each] += await each.chat(steps)
            of_qdrant[each] += self._qdrant_seconds() - before
        turns = sum(map(len, self._rounds))
        return [
            {
                "System": each.name,
                "Store": each.store,
                COST: 1000 * seconds[each] / turns,
                **({"The Qdrant server's": 1000 * of_qdrant[each] / turns} if "server" in each.store else {}),
                "Memories a user": len(self._memories),
                "Turns a chat": turns / len(self._facts),
                "Facts given": bills[each].counts["facts"],
            }
            for each in systems
        ]

    def _qdrant_seconds(self):
        return cpu_seconds(self._bench.qdrant_pid) if self._bench.qdrant_pid else math.nan


async def on_a_server(bench, run):
    """Afterword on Kafka over each of Qdrant's interfaces, and then Mem0."""
    ports = {"REST": 0} | ({"gRPC": bench.qdrant_grpc_port} if bench.qdrant_grpc_port else {})
    async with contextlib.AsyncExitStack() as stack:
        systems = []
        for name, port in ports.items():
            settings = bench.on_kafka(PARTITIONS) | {"qdrant_url": bench.qdrant, "qdrant_grpc_port": port}
            stack.push_async_callback(drop_collection, bench.qdrant, settings["topic_prefix"])
            systems.append(
                await stack.enter_async_context(run.afterword(f"server, {name}, on Kafka", **settings))
            )
        return await run.compare(
            *systems, await stack.enter_async_context(run.mem0("server, REST", bench.qdrant))
        )


async def measure(bench):
    with ModelServer(record=False) as server:
        run = Run(bench, server)
        async with run.afterword("embedded") as ours, run.mem0("local, one for each user") as theirs:
            rows = await run.compare(ours, theirs)
        targets = [Target("1,000 served turns against Mem0, embedded", rows[0][COST] / rows[1][COST], 0.8)]
        if bench.qdrant:
            rows += await on_a_server(bench, run)
            what = "1,000 served turns against Mem0, on Kafka and a Qdrant server"
            targets.append(Target(what, rows[-2][COST] / rows[-1][COST], 0.8))
    return Result(rows, targets)
