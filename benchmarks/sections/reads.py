"""A context block and the other routes, over HTTP on the embedded store, for a small and a ten times larger user."""

import asyncio
import itertools
import time
from random import Random
from statistics import median

from benchmarks import serving, workers, workloads
from benchmarks.results import Result, Target
from benchmarks.sections.worker import facts, last_facts
from tests.support.model_server import ModelServer

USUAL, SMALL, LARGE = 300, 500, 5000
BLOCKS, CALLS, TURNS = 250, 10, 5
BUSY_SESSIONS = 400
ROUTES = (
    *("memories", "memories/{id}", "memories/{id}/forget-preview", "profile", "sessions", "export"),
    *("entities", "pages", "pages/index", "namespaces"),
)


async def cpu_ms(deployment, calls):
    """The mean for a call, after the first."""
    await next(calls)
    before, count = deployment.cpu_seconds(), 0
    for call in calls:
        await call
        count += 1
    return 1000 * (deployment.cpu_seconds() - before) / count


async def in_turns(deployment, mem0, asked):
    """A block's CPU by user, and that of Mem0's search. They take turns, so that a slow spell falls on all."""
    ours, theirs = {user: [] for user in asked}, []
    for turn in range(TURNS):
        for user, messages in asked.items():
            some = messages[turn::TURNS]
            ours[user].append(await cpu_ms(deployment, (deployment.block(user, each) for each in some)))
        steps = [("usual", 0, [(each, "")], False) for each in asked["usual"][turn::TURNS]]
        theirs.append(1000 * mem0.ask(job="chat", steps=steps)["cpu_seconds"] / len(steps))
    return {user: median(each) for user, each in ours.items()}, median(theirs)


async def first_blocks(deployments, messages):
    """A block's CPU for each deployment, in turns."""
    found = [
        [
            await cpu_ms(one, (one.block("usual", each) for each in messages[turn::TURNS]))
            for one in deployments
        ]
        for turn in range(TURNS)
    ]
    return map(median, zip(*found, strict=True))


async def latency_ms(deployment, user, messages, goes_on):
    found = []
    while not found or goes_on(len(found)):
        started = time.perf_counter()
        await deployment.block(user, next(messages))
        found.append(1000 * (time.perf_counter() - started))
    return median(found)


async def busy_against_idle(bench, server, deployment, messages):
    """The median latency of a block while a backlog of new users is worked off, and before that."""
    idle = await latency_ms(deployment, "usual", messages, lambda count: count < bench.size(BLOCKS))
    random, count = Random(0), bench.size(BUSY_SESSIONS)
    dialogues = [[*each, facts(random, 1)] for each in workloads.repeated(bench.dialogues, count)]
    server.script, done = last_facts, server.calls["extract"] + count
    await deployment.publish(workloads.traffic(dialogues))
    busy = await latency_ms(deployment, "usual", messages, lambda _: server.calls["extract"] < done)
    await deployment.settle()
    return busy, idle


async def other_routes(deployment, user, messages):
    ids = itertools.cycle(each["id"] for each in await deployment.memories(user))
    calls = {f"GET {route}": ("GET", route, lambda: None) for route in ROUTES} | {
        "POST search": ("POST", "search", lambda: {"query": next(messages)}),
        "POST search, hop": ("POST", "search", lambda: {"query": next(messages), "hop": True}),
        "POST search, since": ("POST", "search", lambda: {"query": next(messages), "since": "2025-06-01"}),
        "POST memories": ("POST", "memories", lambda: {"content": f"I once said: {next(messages)[:80]}"}),
        "DELETE memories/{id}": ("DELETE", "memories/{id}", lambda: None),
    }
    return {
        name: await cpu_ms(
            deployment,
            (deployment.call(method, route.format(id=next(ids)), user, body()) for _ in range(CALLS + 1)),
        )
        for name, (method, route, body) in calls.items()
    }


async def measure(bench):
    known, folder, count = (
        serving.facts_in(bench.dialogues),
        bench.folder(),
        max(2 * TURNS, bench.size(BLOCKS)),
    )
    sizes = {"usual": bench.size(USUAL), "small": bench.size(SMALL), "large": bench.size(LARGE)}
    messages = (message for chat in serving.chats_in(bench.dialogues) for message, _ in chat)
    asked = {user: list(itertools.islice(messages, count + 1)) for user in sizes}

    async def blocks(deployment, user):
        return await cpu_ms(deployment, (deployment.block(user, each) for each in asked[user][: CALLS + 1]))

    with ModelServer(serving.each_turn_a_fact, record=False) as server:
        async with serving.deployed(bench, server, folder) as ours:
            for user, size in sizes.items():
                await ours.fill(user, known[:size])
            await ours.settle()
            stored = {user: [each["text"] for each in await ours.memories(user)] for user in sizes}
            with bench.peer("mem0") as mem0:
                filled = {"url": server.url, "memories": {"usual": stored["usual"]}, **serving.EMBEDDER}
                await asyncio.to_thread(mem0.ask, job="fill", **filled)
                later, of_mem0 = await in_turns(ours, mem0, asked)
            routes = {user: await other_routes(ours, user, messages) for user in ("small", "large")}
        async with (
            serving.deployed(bench, server, folder, read_cache_mb=0) as uncached,
            serving.deployed(bench, server, bench.folder(), workers.RELEASE) as release,
        ):
            await release.fill("usual", known[: sizes["usual"]])
            await release.settle()
            usual, released = await first_blocks([uncached, release], asked["usual"])
            first = {"usual": usual} | {user: await blocks(uncached, user) for user in ("small", "large")}
        async with serving.deployed(bench, server, folder) as ours:
            busy, idle = await busy_against_idle(bench, server, ours, messages)

    def row(what, by_user):
        return {"CPU ms": what} | {f"{len(stored[user]):,} memories": ms for user, ms in by_user.items()}

    rows = [
        row("A block in mid-chat", later),
        row("A first block", first),
        row("The release's block", {"usual": released}),
        row("Mem0's search", {"usual": of_mem0}),
        row("A block's median latency, idle", {"usual": idle}),
        row("A block's median latency, busy", {"usual": busy}),
        *(row(name, {user: routes[user][name] for user in routes}) for name in routes["small"]),
    ]
    return Result(
        rows,
        [
            Target("A block in mid-chat, against Mem0's search", later["usual"] / of_mem0, 0.75),
            Target("A user's first block, against the release", first["usual"] / released, 0.7),
            Target("A block at ten times the memories", later["large"] / later["small"], 1.5),
            Target("A block's median latency while the pipeline is busy, against idle", busy / idle, 2),
        ],
    )
