"""A deployment that is called over HTTP as a platform calls it, and the users who come back to it."""

import asyncio
import contextlib
import itertools
import re
from datetime import timedelta

import aiohttp
import msgspec
from platformdirs import user_cache_path

from afterword_sinks.embedders.embedders import DEFAULT_MODEL
from benchmarks import workers, workloads
from benchmarks.counting import agreeing
from benchmarks.processes import cpu_seconds
from tests.support.cli import Cli
from tests.support.model_server import claim, claims_reply
from tests.support.stack import scripted
from tests.support.waiting import free_port

TENANT = "bench"
FACTS_PER_CHAT = 25
EMBEDDER = {"embedder": DEFAULT_MODEL, "models": user_cache_path("afterword") / "models"}
"""For a peer, which finds the model where Afterword put it."""

_STATEMENT = re.compile(r"(?:^|(?<=[.!?] ))[A-Z][^.!?\n\"]{30,140}\.(?= |$)")


def facts_in(dialogues):
    """The users' distinct statements, with those about themselves first."""
    said = (content for dialogue in dialogues for role, content in dialogue if role == "user")
    found = dict.fromkeys(each for content in said for each in _STATEMENT.findall(content))
    return sorted(found, key=lambda each: not each.startswith(("I ", "I'", "My ")))


def chats_in(dialogues):
    """Each is a list of a user's messages with their replies. No message comes twice."""
    seen = set()
    for dialogue in dialogues:
        chat = []
        for (role, message), (next_role, reply) in itertools.pairwise(dialogue):
            if (role, next_role) == ("user", "assistant") and message not in seen:
                seen.add(message)
                chat.append((message, reply))
        if chat:
            yield chat


def each_turn_a_fact(request):
    if request.purpose == "arbiter":
        return agreeing(request)
    return claims_reply(*(claim(turn, turn.content) for turn in request.turns))


def events_of(user, session, said, first=0, closed=False):
    """`session` is a number, which also dates it."""
    scope = {"tenant_id": TENANT, "user_id": user, "session_id": f"session-{session}"}
    start = workloads.START + timedelta(hours=session)
    turns = [
        scope | {"turn_id": str(at), "role": role, "content": content, "timestamp": start + timedelta(0, at)}
        for at, (role, content) in enumerate(said, first)
    ]
    return turns + [scope | {"type": "close"}] * closed


class Deployment:
    def __init__(self, http, processes):
        self._http, self._processes = http, processes

    def cpu_seconds(self):
        return sum(cpu_seconds(each.pid, with_children=True) for each in self._processes)

    async def call(self, method, route, user=None, body=None, **parameters):
        scope = {"tenant_id": TENANT, "user_id": user} if user else {}
        data = None if body is None else msgspec.json.encode(body)
        async with self._http.request(method, f"/v1/{route}", params=scope | parameters, data=data) as reply:
            answer = await reply.read()
        if not reply.ok:
            raise RuntimeError(f"{method} {route} gave {reply.status}: {answer.decode()}")
        return msgspec.json.decode(answer)

    async def block(self, user, message):
        if not (await self.call("POST", "context", user, {"query": message}))["memories"]:
            raise RuntimeError("a block was empty")

    async def publish(self, events):
        await self.call("POST", "events", body=events)

    async def settle(self):
        """Until all that was published is in the store."""
        async with asyncio.timeout(workers.LIMIT_SECONDS):
            while True:
                status = await self.call("GET", "status", tenant_id=TENANT)
                if not (any(status["lag"].values()) or status["open_turns"] or status["waiting"]):
                    return status
                await asyncio.sleep(workers.POLL_SECONDS)

    async def fill(self, user, facts):
        """The model's script must be `each_turn_a_fact`."""
        for session, start in enumerate(range(0, len(facts), FACTS_PER_CHAT)):
            said = [("user", each) for each in facts[start : start + FACTS_PER_CHAT]]
            await self.publish(events_of(user, session, said, closed=True))

    async def memories(self, user):
        found, cursor = [], {}
        while cursor is not None:
            page = await self.call("GET", "memories", user, limit=500, **cursor)
            found, cursor = found + page["memories"], page["next"] and {"cursor": page["next"]}
        return found


@contextlib.asynccontextmanager
async def deployed(bench, server, folder, version=workers.THIS_TREE, **settings):
    """`afterword serve` with the local embedder, and on Kafka a worker beside it."""
    settings, port = settings | scripted(server, embeddings=False), free_port()
    if version == workers.RELEASE:
        cli = workers.ReleaseCli(bench.release, folder, **settings)
    else:
        cli = Cli(folder, **settings)
    with contextlib.closing(cli):
        processes = [cli.start("worker")] if "kafka_bootstrap" in settings else []
        for each in processes:
            await workers.wait(each, lambda each=each: each.get("/readyz")[0] == 200)
        api = cli.start("serve", "--port", port, port=port)
        await workers.wait(api, lambda: api.get("/readyz")[0] == 200)
        headers = {"Content-Type": "application/json"}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as http:
            yield Deployment(http, [*processes, api])
