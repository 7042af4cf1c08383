"""Model calls, tokens and CPU of Afterword, Mem0 and LangMem on LoCoMo's conversations."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from afterword_sinks.embedders.embedders import LocalEmbedder
from benchmarks import workloads
from benchmarks.counting import CHARACTERS_PER_TOKEN, Bill, Fact
from benchmarks.processes import peer_version
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer

WARM_UP_EVENTS = 60


class Conversation(NamedTuple):
    events: list[dict]
    facts: list[Fact]

    @property
    def turns(self):
        return sum("content" in event for event in self.events)


def read_conversations(folder):
    """Shortest first."""
    events, facts, said = defaultdict(list), defaultdict(list), {}
    for event in map(json.loads, (folder / "events.jsonl").read_text().splitlines()):
        events[event["user_id"]].append(event)
        said[event["user_id"], event.get("turn_id")] = event.get("content", "").strip()
    for each in map(json.loads, (folder / "observations.jsonl").read_text().splitlines()):
        if content := next(filter(None, (said.get((each["user_id"], id)) for id in each["turn_ids"])), None):
            facts[each["user_id"]].append(Fact(each["text"], content))
    return sorted((Conversation(events[user], facts[user]) for user in events), key=lambda each: each.turns)


def run(bench, server, embedder, subject, conversation, per):
    """One conversation, into a new store: a store that grows would slow Mem0's most."""
    bill = server.script = Bill(conversation.facts)
    server.embedding_script = bill.embeddings(embedder)
    events = workloads.write(bench.folder() / "events.jsonl", conversation.events)
    figures = subject.ask(events=events, folder=bench.folder(), url=server.url, per=per)
    return bill.counts + Counter(
        {name: figures.get(name, 0) for name in ("cpu_seconds", "memories", "windows")},
        turns=conversation.turns,
        conversations=1,
        prefix_tokens=len(bill.fixed_prefix) // CHARACTERS_PER_TOKEN,
        embedded=bill.embedded.total(),
        embedded_again=bill.embedded.total() - len(bill.embedded),
    )


def row(name, totals):
    thousands = totals["turns"] / 1000
    return {
        "Per 1,000 turns": name,
        "Model calls": totals["calls"] / thousands,
        "Prompt tokens": totals["prompt_tokens"] / thousands,
        "Reply tokens": totals["reply_tokens"] / thousands,
        "Embedding calls": totals["embedding_calls"] / thousands,
        "Texts embedded": totals["embedded"] / thousands,
        "Facts given": totals["facts"] / thousands,
        "Memories": totals["memories"] / thousands,
        "CPU seconds": totals["cpu_seconds"] / thousands,
        "Fixed prefix, tokens": totals["prefix_tokens"] // totals["conversations"],
        "Turns run": totals["turns"],
    }


def targets(name, ours, mem0, langmem):
    return [
        Target(
            f"Prompt tokens against LangMem per session: {name}",
            ours["prompt_tokens"] / langmem["prompt_tokens"],
            0.65,
        ),
        Target(f"Model calls per window: {name}", ours["calls"] / ours["windows"], 1.5),
        Target(f"CPU against Mem0 per session: {name}", ours["cpu_seconds"] / mem0["cpu_seconds"], 0.5),
    ]


def measure(bench):
    conversations = read_conversations(bench.locomo)
    conversations = conversations[: bench.size(len(conversations))]
    warm_up = conversations[-1]._replace(events=conversations[-1].events[:WARM_UP_EVENTS])
    embedder, totals = LocalEmbedder(), defaultdict(Counter)
    with (
        ModelServer(record=False) as server,
        bench.afterword() as afterword,
        bench.peer("mem0") as mem0,
        bench.peer("langmem") as langmem,
    ):
        names = {
            afterword: "Afterword",
            mem0: f"Mem0 {peer_version('mem0ai')}",
            langmem: f"LangMem {peer_version('langmem')}",
        }
        for subject in names:
            run(bench, server, embedder, subject, warm_up, "session")
        # The systems take turns, so that a slow minute of the machine falls on all of them.
        plan = [(afterword, "backlog"), *((subject, "session") for subject in names)]
        for conversation in conversations:
            for subject, per in plan:
                totals[subject, per] += run(bench, server, embedder, subject, conversation, per)
        for subject in (mem0, langmem):
            totals[subject, "exchange"] = run(bench, server, embedder, subject, conversations[0], "exchange")
    peers = totals[mem0, "session"], totals[langmem, "session"]
    again = sum(totals[afterword, per]["embedded_again"] for per in ("backlog", "session"))
    return Result(
        [
            row(f"{names[subject]} per {per}".replace("per backlog", "backlog"), each)
            for (subject, per), each in totals.items()
        ],
        [
            *targets("backlog", totals[afterword, "backlog"], *peers),
            *targets("per session", totals[afterword, "session"], *peers),
            Target("Texts embedded twice", again, 0),
        ],
    )
