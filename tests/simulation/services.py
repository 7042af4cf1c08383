"""The log, the store and the model as one worker sees them: slow, flaky, and gone when it crashes."""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict

from afterword.errors import Unavailable
from afterword.ports import Findings
from afterword.records import Claim, Evidence
from afterword_core.ports import Neighbour, Ruling, Verdict
from afterword_streams.backends.embedded.log import Row
from afterword_streams.log.protocol import Batch, Deposed, Span
from afterword_streams.log.topics import Topics
from tests.support.memory_store import MemoryStore

EPOCH_US = 1_800_000_000_000_000
PARTITIONS = 2
CANDIDATE_MODEL = "candidate"
_UNPARTITIONED = ".erasures", ".control", ".dead-letters", ".keys", ".audit", ".tenants", ".spend"


def clock():
    return EPOCH_US + int(asyncio.get_running_loop().time() * 1e6)


class Cluster:
    """What outlives the workers."""

    def __init__(self):
        self.records = defaultdict(list)
        self.checkpoints = defaultdict(dict)
        self.epochs = Counter()
        self.stores = defaultdict(MemoryStore)
        """By generation."""
        self.topics, self.counts = Topics("sim"), {1: PARTITIONS}
        """Those of the live generation, and the partition count of each."""
        self.appended = []
        """Called after each append, with its topic."""
        self.before_store_call = lambda store: None

    @property
    def store(self):
        return self.stores[self.topics.generation.number]

    @property
    def partitions(self):
        return self.counts.get(self.topics.generation.number, PARTITIONS)

    def append(self, topic, records):
        for record in records:
            rows = self.records[topic, record.partition]
            rows.append(Row(len(rows), clock() // 1000, record.key, record.value))
        for notify in self.appended:
            notify(topic)

    def values(self, topic):
        return [row.value for (name, _), rows in self.records.items() if name == topic for row in rows]


class Link:
    """A faultless way to the cluster. A worker's own link overrides `call`."""

    def __init__(self, cluster):
        self.cluster = cluster

    async def call(self, effect, kind="read"):
        return effect()


class Operator(Link):
    """The way of a command that runs beside the workers. Its writes take time, so theirs fall in between."""

    def __init__(self, cluster, random):
        self.cluster, self._random = cluster, random

    async def call(self, effect, kind="read"):
        if kind != "read":
            await asyncio.sleep(self._random.expovariate(100))
        return effect()


class SimLog:
    def __init__(self, link, batch_records=lambda: 1000):
        self._link, self._cluster, self._batch_records = link, link.cluster, batch_records

    async def partitions(self, topic):
        if topic.endswith(_UNPARTITIONED):
            return 1
        return self._cluster.counts.get(2 if ".g2." in topic else 1, PARTITIONS)

    async def members(self, group):
        """Only asked once the workers that are awake have left."""
        return []

    async def append(self, topic, records):
        if records:
            await self._link.call(lambda: self._cluster.append(topic, records), "append")

    async def delete(self, topics, groups):
        def remove():
            for place in [each for each in self._cluster.records if each[0] in topics]:
                del self._cluster.records[place]

        await self._link.call(remove, "append")

    async def fence(self, topic, partition):
        def take():
            self._cluster.epochs[topic, partition] += 1
            return _Writer(self._link, topic, partition, self._cluster.epochs[topic, partition])

        return await self._link.call(take, "fence")

    async def span(self, topic, partition):
        return Span(0, await self.end(topic, partition))

    async def end(self, topic, partition):
        return await self._link.call(lambda: len(self._cluster.records[topic, partition]))

    async def ends(self, topic, partitions):
        return await self._link.call(lambda: {n: len(self._cluster.records[topic, n]) for n in partitions})

    async def ends_in(self, topics):
        records = self._cluster.records
        return await self._link.call(lambda: {t: {n: len(records[t, n]) for n in topics[t]} for t in topics})

    async def offset_at(self, topic, partition, at_us):
        return bisect_left(
            self._cluster.records[topic, partition], at_us // 1000, key=lambda row: row.timestamp
        )

    async def read(self, topic, partition, span):
        start = span.start
        while start < span.end:
            end = min(span.end, start + self._batch_records())
            yield Batch(self._cluster.records[topic, partition][start:end], end)
            start = end

    async def checkpoints(self, group, topic):
        return await self._link.call(lambda: dict(self._cluster.checkpoints[group, topic]))

    async def commit(self, group, topic, partition, checkpoint):
        await self._link.call(
            lambda: self._cluster.checkpoints[group, topic].update({partition: checkpoint}), "commit"
        )


class _Writer:
    def __init__(self, link, topic, partition, epoch):
        self._link, self._place, self._epoch = link, (topic, partition), epoch

    async def append(self, records, beside=None):
        cluster = self._link.cluster

        def commit():
            if cluster.epochs[self._place] != self._epoch:
                raise Deposed("fenced")
            cluster.append(self._place[0], records)
            if beside:
                cluster.append(*beside)
            return len(cluster.records[self._place])

        return await self._link.call(commit, "transaction")

    async def close(self):
        """It holds nothing open."""


class SimStore:
    def __init__(self, link, store):
        self._link, self._store = link, store

    def __getattr__(self, name):
        return lambda *arguments, **options: self._link.call(
            lambda: self._run(name, *arguments, **options),
            "store" if name in ("claim", "advance") else "read",
        )

    def _run(self, name, *arguments, **options):
        self._link.cluster.before_store_call(self._store)
        return _at_once(getattr(self._store, name)(*arguments, **options))

    async def write(self, entries):
        """One at a time, since a batch is not atomic."""
        for entry in entries:
            await self._link.call(lambda entry=entry: self._run("write", [entry]), "store")

    async def similar(self, scope, drafts, limit, among=()):
        known = {entry.id: entry for entry in (*await self.entries(scope), *among)}.values()
        current = [entry for entry in known if entry.status == "current"]
        return [[Neighbour(each, 1) for each in current if each.value == draft.value] for draft in drafts]


def _at_once(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise Unavailable("the store waited")


class SimModel:
    """Reads a turn such as "home=Paris" or "not home=Paris", and "Paris" after the assistant's "ask home".

    The candidate words all anew, overlooks cats and notes a greeting. As arbiter, it calls equal values one fact.
    """

    def __init__(self, link, stalls):
        self._link, self._stalls = link, stalls

    async def extract(self, window, policy, consent):
        await self._stalls.until_model_answers(policy)
        await consent()
        await self._link.call(lambda: None, "model")
        claims = []
        for position, turn in enumerate(window.turns):
            attribute, _, value = turn.content.removeprefix("not ").partition("=")
            text, asked = turn.content, window.turns[position - 1].content if position else ""
            if turn.content.istitle() and not value and asked.startswith("ask "):
                attribute, value = asked.removeprefix("ask "), turn.content
                text = f"{attribute}={value}"
            if policy.model == CANDIDATE_MODEL:
                attribute, value = ("greeting", text) if text == "hello" else (attribute, value)
                text, value = f"{text}!", value * (value != "cat")
            if value:
                said = turn.said_us, turn.sent_us, window.session_id, turn.turn_id, position
                evidence, retracts = Evidence(turn.id, turn.content, *said), turn.content.startswith("not ")
                claims.append(Claim(text, evidence, attribute=attribute, value=value, retracts=retracts))
        return Findings(claims, Counter(model_calls=1))

    def serves(self, policy):
        return True

    async def judge(self, cases, policy, consent):
        await self._stalls.until_model_answers(policy)
        await consent()
        await self._link.call(lambda: None, "model")
        return Ruling(
            [
                Verdict(number, index, "same")
                for number, case in enumerate(cases)
                for index, old in enumerate(case.candidates)
                if case.claim.attribute.startswith("hobby") and old.attribute.startswith("hobby")
            ]
        )
