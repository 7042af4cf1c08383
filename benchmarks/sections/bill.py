"""Dollars, model calls, tokens and CPU of Afterword, Mem0 and LangMem, on three kinds of chat."""

from collections import Counter, defaultdict

from afterword_sinks.embedders.embedders import LocalEmbedder
from benchmarks import workloads
from benchmarks.conversations import read_locomo, read_prefeval, with_long_replies
from benchmarks.counting import CHARACTERS_PER_TOKEN, Bill
from benchmarks.processes import peer_version
from benchmarks.results import Result, Target
from tests.support.model_server import ModelServer

WARM_UP_EVENTS = 40
PREFEVAL_USERS = 3
LONG_REPLY_SHARE = 0.9
LONG, PREFEVAL, LOCOMO = "Long replies", "PrefEval", "LoCoMo"
BILL_LIMITS = {LONG: 0.6, PREFEVAL: 0.6}
"""As a share of LangMem's, on chats with an assistant."""
FACTS_ONLY = "no recaps"


def read_chats(bench):
    assisted, locomo = read_prefeval(bench.prefeval)[: bench.size(PREFEVAL_USERS)], read_locomo(bench.locomo)
    return {
        LONG: [with_long_replies(each, LONG_REPLY_SHARE) for each in assisted],
        PREFEVAL: assisted,
        LOCOMO: locomo[: bench.size(len(locomo))],
    }


def run(bench, server, embedder, subject, conversation, way):
    """One conversation, into a new store: a store that grows would slow Mem0's most."""
    bill = server.script = Bill(conversation.facts, recaps=way != FACTS_ONLY)
    server.embedding_script = bill.embeddings(embedder)
    events = workloads.write(bench.folder() / "events.jsonl", conversation.events)
    settings = {"policy": {"recaps": []}} if way == FACTS_ONLY else {}
    figures = subject.ask(events=events, folder=bench.folder(), url=server.url, per="session", **settings)
    return bill.counts + Counter(
        {name: figures.get(name, 0) for name in ("cpu_seconds", "memories")},
        turns=conversation.turns,
        conversations=1,
        prefix_tokens=len(bill.fixed_prefix) // CHARACTERS_PER_TOKEN,
        embedded=bill.embedded.total(),
        embedded_again=bill.embedded.total() - len(bill.embedded),
    )


def row(chats, system, totals):
    thousands = totals["turns"] / 1000
    return {
        "Chats": chats,
        "Per 1,000 turns": system,
        "Dollars": totals["dollars"] / thousands,
        "Arbiter's part": totals["arbiter_dollars"] / thousands,
        "Model calls": totals["calls"] / thousands,
        "Prompt tokens": totals["prompt_tokens"] / thousands,
        "Reply tokens": totals["reply_tokens"] / thousands,
        "CPU seconds": totals["cpu_seconds"] / thousands,
        "Texts embedded": totals["embedded"] / thousands,
        "Facts given": totals["facts"] / thousands,
        "Memories": totals["memories"] / thousands,
        "Fixed prefix, tokens": totals["prefix_tokens"] // totals["conversations"],
        "Turns run": totals["turns"],
    }


def targets(totals, afterword, mem0, langmem):
    def against(peer, chats, figure):
        return totals[chats, afterword, "session"][figure] / totals[chats, peer, "session"][figure]

    ours = [each for (_, subject, _), each in totals.items() if subject is afterword]
    facts = [
        {each["facts"] for key, each in totals.items() if key[::2] == (chats, "session")}
        for chats in (LONG, PREFEVAL, LOCOMO)
    ]
    return [
        *(
            Target(f"Bill against LangMem per session: {chats}", against(langmem, chats, "dollars"), limit)
            for chats, limit in BILL_LIMITS.items()
        ),
        Target("Facts given to one system and not another", sum(max(n) - min(n) for n in facts), 0),
        Target("Texts embedded twice", sum(each["embedded_again"] for each in ours), 0),
    ]


def measure(bench):
    chats = read_chats(bench)
    shortest = chats[LOCOMO][0]
    warm_up = shortest._replace(events=shortest.events[:WARM_UP_EVENTS])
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
        plan = [(afterword, FACTS_ONLY), *((subject, "session") for subject in names)]
        for kind, conversations in chats.items():
            for conversation in conversations:
                for subject, per in plan:
                    totals[kind, subject, per] += run(bench, server, embedder, subject, conversation, per)
    rows = [
        row(kind, f"{names[subject]}, {per}" if per == FACTS_ONLY else names[subject], each)
        for (kind, subject, per), each in totals.items()
    ]
    return Result(rows, targets(totals, afterword, mem0, langmem))
