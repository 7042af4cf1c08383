"""Search and consolidation on the embedded store, as the store grows and as one user's memories do."""

import itertools
import time
import zlib
from collections import defaultdict
from contextlib import AsyncExitStack
from random import Random
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword.times import SECOND, to_us
from afterword_core.ports import Ruling
from afterword_core.records import Extraction
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_service.memories.reading import recall
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_streams.consolidate.extractions import Job, apply_extraction
from afterword_streams.consolidate.workspace import Workspace
from benchmarks.results import Result, Target, percentile
from benchmarks.workloads import START, made_up_words

SMALL, LARGE = 20_000, 200_000
PER_USER, HEAVY_USER = 100, 5000
TENANTS = 10
SAMPLES = 300
CLAIMS_PER_WINDOW = 3
VOCABULARY = 5000
_VERBS = ("likes", "keeps", "plays", "collects", "studies", "visits", "reads", "cooks")


class RandomEmbedder:
    """Costs next to nothing, so that the embedder's time does not hide the store's."""

    name = "random"

    def __init__(self):
        self._noise = np.random.default_rng(0).standard_normal(2**20)

    async def embed(self, texts):
        starts = [zlib.crc32(text.encode()) % (len(self._noise) - 384) for text in texts]
        rows = np.array([self._noise[start : start + 384] for start in starts])
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).tolist()


class Memories:
    """A store, and the claims that fill it. All users draw on one vocabulary, a few words of it often."""

    def __init__(self, store, folder):
        self.store, self.folder, self.users = store, folder, []
        self._random, self._clock = Random(0), itertools.count(to_us(START), SECOND)
        self._words = made_up_words(self._random, VOCABULARY).split()
        self._weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(VOCABULARY)))

    def _phrase(self):
        return self._random.choice(_VERBS), " ".join(
            self._random.choices(self._words, cum_weights=self._weights, k=4)
        )

    def _mentions(self, scope, count):
        claims = []
        for said_us in itertools.islice(self._clock, count):
            verb, value = self._phrase()
            evidence = Evidence(str(said_us), f"I {verb[:-1]} {value}", said_us, said_us, "session", "turn")
            claims.append(Claim(f"{verb.title()} {value}", evidence, attribute=verb, value=value))
        return mentions_of(scope, claims, Policy())

    async def fill(self, users, each):
        """Users take turns, so that no user's points lie together."""
        first = len(self.users)
        scopes = [Scope(f"tenant-{n % TENANTS}", f"user-{n}") for n in range(first, first + users)]
        self.users += scopes
        for done in range(0, each, 10):
            entries = [
                entry
                for scope in scopes
                for entry in derive(scope, self._mentions(scope, min(10, each - done)))
            ]
            await self.store.write(entries)
        await self.store.flush()
        return scopes

    async def search_ms(self, scope):
        query, started = " ".join(self._phrase()), time.perf_counter()
        await recall(self.store, scope, query, next(self._clock), 10)
        return 1000 * (time.perf_counter() - started)

    async def consolidate_ms(self, scope):
        """The consolidator's reads, rules and write for one window alone, with an arbiter that links nothing."""
        job = Job(0, Extraction("", 0, scope, [], {}, 0), self._mentions(scope, CLAIMS_PER_WINDOW))
        workspace, started = Workspace(self.store, scope), time.perf_counter()
        await workspace.prefetch(job.mentions)
        while await apply_extraction(workspace, job, True, []) is None:
            job.ruling = Ruling()
        await self.store.write(
            [replace(each, version=next(self._clock)) for each in workspace.writes.values()]
        )
        return 1000 * (time.perf_counter() - started)


async def open_memories(bench, stack):
    folder = bench.folder()
    catalog = await stack.enter_async_context(embedded_catalog(folder, "bench"))
    return Memories(await catalog.create(1, RandomEmbedder(), "bench"), folder)


async def sample(cases, samples):
    """The cases take turns, so that a slow minute of the machine falls on all of them."""
    searches, windows = defaultdict(list), defaultdict(list)
    for number, name in itertools.product(range(samples), cases):
        memories, scopes = cases[name]
        scope = scopes[number % len(scopes)]
        searches[name].append(await memories.search_ms(scope))
        windows[name].append(await memories.consolidate_ms(scope))
    return [
        {
            "Memories": name,
            "Search p50, ms": percentile(searches[name], 0.5),
            "Search p95, ms": percentile(searches[name], 0.95),
            "Consolidation per window, ms": fmean(windows[name]),
        }
        for name in cases
    ]


def disk_bytes(folder):
    return sum(512 * path.stat().st_blocks for path in folder.rglob("*"))


async def measure(bench):
    sizes = [bench.size(size // PER_USER) * PER_USER for size in (SMALL, LARGE)]
    heavy, cases, on_disk = bench.size(HEAVY_USER), {}, []
    async with AsyncExitStack() as stack:
        for size in sizes:
            memories = await open_memories(bench, stack)
            cases[f"{size:,} in the store"] = memories, await memories.fill(size // PER_USER, PER_USER)
            on_disk.append(disk_bytes(memories.folder) / size)
        rows = await sample(cases, bench.size(SAMPLES))
        small, light = next(iter(cases.values()))
        users = {
            f"{PER_USER} of one user": (small, light),
            f"{heavy:,} of one user": (small, await small.fill(1, heavy)),
        }
        rows += await sample(users, bench.size(SAMPLES // 3))
    for row, amount in zip(rows, on_disk, strict=False):
        row["Disk bytes per memory"] = amount

    def ratio(column, base):
        return rows[base + 1][column] / rows[base][column]

    return Result(
        rows,
        [
            Target("Search p95, ten times the memories", ratio("Search p95, ms", 0), 1.5),
            Target("Consolidation, ten times the memories", ratio("Consolidation per window, ms", 0), 1.5),
            Target(
                f"Consolidation, a user with {heavy:,} memories against {PER_USER}",
                ratio("Consolidation per window, ms", 2),
                3,
            ),
        ],
    )
