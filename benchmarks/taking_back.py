"""What other people's edits, deletes and erasures cost a user.

python -m benchmarks.taking_back [--size 1.0] [start window bystander reads]

All on the embedded log and store, with a scripted model. At size 1 there are a million edits, two million heard
turns and 20,000 memories. Each figure is a ratio, and the run exits 1 if one is over its target.
"""

import argparse
import asyncio
import json
import resource
import sys
import time
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword.text import digest
from afterword_core.records import Amendment, Hearing, Hearings
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_service.app.process import configure_logs
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.scrubbing import scrub
from afterword_service.settings import Settings
from afterword_streams.log.protocol import Outgoing, encode
from tests.api.rig import ANA, serving
from tests.support.events import delete, event, session, write_events
from tests.support.model_server import ModelServer
from tests.support.stack import running, scripted

EDITS, HEARD, MEMORIES, OWN_MEMORIES = 1_000_000, 2_000_000, 20_000, 5000
PER_USER, PER_APPEND, SAMPLES = 100, 10_000, 7
TARGETS = {"start": 1.2, "window": 1.1, "bystander": 1.5, "reads": 10}


def edits(amount):
    """By another tenant's users, in sessions that are all called `main`."""
    for n in range(amount):
        yield Amendment(Scope("globex", f"u{n // 10}"), "main", n, n, (digest(str(n)),), "1f")


def hearings(amount):
    for n in range(0, amount, 20):
        turns = [Hearing(digest(str(each)), "", "1f", each, each) for each in range(n, n + 20)]
        yield Hearings(Scope("globex", f"u{n // 200}"), f"s{n}", turns)


def memories(scope, amount):
    for n in range(amount):
        text = f"Collects item{n} of {scope.user_id}"
        claim = Claim(text, Evidence(digest(str(n)), text, n + 1, n + 1, f"old{n}", "t1"))
        yield from (replace(e, version=1) for e in derive(scope, mentions_of(scope, [claim], Policy())))


@asynccontextmanager
async def filled(model, **topics):
    """A folder whose log holds these records, and whose local tables and store have taken them in."""
    with TemporaryDirectory() as name:
        async with Runtime(Settings(data_dir=Path(name, ".afterword"), **scripted(model))) as runtime:
            log, names, keys = await runtime.log(), await runtime.live_topics(), count()
            for topic, records in topics.items():
                rows = (Outgoing(0, getattr(r, "id", str(next(keys))).encode(), encode(r)) for r in records)
                while some := [each for _, each in zip(range(PER_APPEND), rows, strict=False)]:
                    await log.append(getattr(names, topic), some)
            await (await runtime.ledger(None)).refresh_heard()
        async with running(Path(name), **scripted(model)) as stack:
            await stack.publish(session("I keep bees."), event("remember", content="I like tea."))
            while (await stack.status()).store_writes < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            await scrub(stack.runtime, 600, only_if_due=True)
        yield Path(name)


async def start(model, size):
    """The CPU of a command that reads, and of one that runs every stage."""

    async def seconds(folder, *arguments):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        settings = [f"AFTERWORD_{name.upper()}={value}" for name, value in scripted(model).items()]
        command = (
            "env",
            *settings,
            f"OPENAI_BASE_URL={model.url}",
            sys.executable,
            "-m",
            "afterword",
            *arguments,
        )
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, stdout=asyncio.subprocess.DEVNULL
        )
        if await process.wait():
            raise RuntimeError(f"`afterword {arguments[0]}` failed")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    async def measure(amount):
        async with filled(model, amendments=edits(amount)) as folder:
            chat = write_events(folder / "chat.jsonl", session("I play oboe.", id="s2"))
            commands = ("list", "--tenant", "acme", "--user", "u1"), ("ingest", str(chat))
            return [min([await seconds(folder, *each) for _ in range(2)]) for each in commands]

    few, many = await measure(int(EDITS * size / 100)), await measure(int(EDITS * size))
    return max(zip(few, many, strict=True), key=lambda pair: pair[1] / pair[0])


async def window(model, size):
    """The CPU of a window of a user with many memories, in a session that is also called `main`."""

    async def measure(amount):
        own, spent = memories(ANA, int(OWN_MEMORIES * size)), []
        async with (
            filled(model, amendments=edits(amount), memories=own) as folder,
            running(folder, **scripted(model)) as stack,
        ):
            for n in range(3 * SAMPLES):
                began, [turn, close] = time.process_time(), session(f"I like thing{n}.", id="main")
                await stack.feed(turn | {"turn_id": f"t{n}"}, close)
                spent.append(time.process_time() - began)
        return median(spent)

    return await measure(0), await measure(int(EDITS * size))


async def bystander(model, size):
    """The wait for a chat that follows another user's delete of an unknown turn, just after a restart."""

    async def measure(amount):
        async with filled(model, turn_hashes=hearings(amount)) as folder:
            waits = []
            for n in range(SAMPLES):
                async with running(folder, **scripted(model)) as stack:
                    began = time.monotonic()
                    await stack.feed(
                        delete(f"unknown{n}", user_id="u2"), session("I like jazz.", id=f"new{n}")
                    )
                    waits.append(time.monotonic() - began)
        return median(waits)

    return await measure(int(HEARD * size / 10)), await measure(int(HEARD * size))


async def reads(model, size):
    """A user's usual context block, and their slowest while another's delete and erasure rewrite the files."""
    users = [Scope("acme", f"u{n}") for n in range(max(3, int(MEMORIES * size / PER_USER)))]
    stored = (each for user in users for each in memories(user, PER_USER))
    async with filled(model, memories=stored) as folder, serving(folder, model, wait_seconds=600) as api:

        async def read():
            began = time.monotonic()
            await api.client.context(users[2], "What do I collect?")
            return time.monotonic() - began

        async def remove():
            await api.client.delete_turn(ANA, "s1", "t1", wait=True)
            if not (await api.client.erase(users[0])).complete:
                raise RuntimeError("the erasure did not finish")

        usual, during = median([await read() for _ in range(30)]), []
        removing = asyncio.create_task(remove())
        while not removing.done():
            during.append(await read())
        await removing
    return usual, max(during)


async def main(names, size):
    figures = {}
    with ModelServer(record=False) as model:
        for name in names:
            base, loaded = await globals()[name](model, size)
            seconds = {"seconds": round(base, 4), "seconds under load": round(loaded, 4)}
            figures[name] = seconds | {"ratio": round(loaded / base, 2), "target": TARGETS[name]}
    print(json.dumps(figures, indent=2))
    return any(each["ratio"] > each["target"] for each in figures.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(TARGETS))
    parser.add_argument("--size", type=float, default=1.0)
    options = parser.parse_args()
    if unknown := set(options.names) - TARGETS.keys():
        parser.error(f"unknown measure: {', '.join(unknown)}")
    configure_logs("error")
    sys.exit(asyncio.run(main(options.names, options.size)))
