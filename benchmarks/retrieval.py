"""Evidence recall and silence on LoCoMo, through the embedded pipeline and store.

    python benchmarks/retrieval.py FOLDER [--extractions observations|builtin] [--every N] [--category N] [--hop]

FOLDER holds `events.jsonl`, `observations.jsonl` and `questions.jsonl`.
docs/reference/recall.md describes them.
Search follows the AFTERWORD_SEARCH_* and AFTERWORD_RERANK_* variables. The result is JSON.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Claim, Scope, Window
from afterword.times import DAY, to_us
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.process import configure_logs
from afterword_service.app.runtime import Runtime
from afterword_service.memories.reading import SERVED, list_all, recall
from afterword_service.operations.ingestion import Files, ingest_files
from afterword_service.settings import load_settings
from afterword_sinks.qdrant.store import ScopedStore

TENANT = "locomo"
TURNS = 10

T = TypeVar("T")


class Observation(Struct):
    user_id: str
    subject: str
    text: str
    turn_ids: list[str]


class Question(Struct):
    user_id: str
    question: str
    turn_ids: list[str]
    category: int = 0


class Outcome(NamedTuple):
    recall: float
    own_empty: bool
    foreign_empty: bool
    cpu_ms: float


class ObservedExtractor:
    """Gives the data set's own observations as claims. Each quotes the whole turn that it cites."""

    def __init__(self, observations: Sequence[Observation]) -> None:
        self._by_turn = defaultdict(list)
        for each in observations:
            for turn_id in each.turn_ids:
                self._by_turn[each.user_id, turn_id].append(each)

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        findings = Findings(model="observations")
        for position, turn in enumerate(window.turns):
            evidence = window.cite(position, turn.content)
            for each in self._by_turn[window.scope.user_id, turn.turn_id]:
                findings.claims.append(Claim(each.text, evidence, subject=each.subject))
        return findings


class ObservedPipeline(Pipeline):
    guards = False

    def __init__(self, runtime: Runtime, folder: Path) -> None:
        super().__init__(runtime)
        self._folder = folder

    def extractor(self) -> Extractor:
        return ObservedExtractor(read(self._folder / "observations.jsonl", Observation))


def read(path: Path, kind: type[T]) -> list[T]:
    return msgspec.json.Decoder(kind).decode_lines(path.read_bytes())


async def day_after(store: ScopedStore, scope: Scope) -> int:
    """Questions are asked a day after a conversation's last memory."""
    memories = await list_all(store, scope, SERVED, 0)
    return max(to_us(memory.valid_from) for memory in memories) + DAY


async def ask(
    store: ScopedStore, question: Question, other: str, now_us: dict[str, int], hop: bool
) -> Outcome:
    """Asks the question of its own conversation, and of another."""
    own, text = question.user_id, question.question
    started = time.process_time()
    found = await recall(store, Scope(TENANT, own), text, now_us[own], 2 * TURNS, hop=hop)
    cpu_ms = 1000 * (time.process_time() - started)
    cited = list(dict.fromkeys(source.turn_id for memory in found for source in memory.sources))[:TURNS]
    foreign = await recall(store, Scope(TENANT, other), text, now_us[other], 1)
    return Outcome(fmean(turn in cited for turn in question.turn_ids), not found, not foreign, cpu_ms)


async def score(store: ScopedStore, questions: Sequence[Question], hop: bool) -> dict[str, dict[str, float]]:
    users = sorted({question.user_id for question in questions})
    now_us = {user: await day_after(store, Scope(TENANT, user)) for user in users}
    outcomes = defaultdict(list)
    for number, question in enumerate(questions):
        others = [user for user in users if user != question.user_id]
        outcome = await ask(store, question, others[number % len(others)], now_us, hop)
        outcomes[question.user_id].append(outcome)
    outcomes["all"] = [outcome for user in users for outcome in outcomes[user]]
    return {name: means(group) for name, group in outcomes.items()}


def means(outcomes: Sequence[Outcome]) -> dict[str, float]:
    columns = zip(Outcome._fields, zip(*outcomes, strict=True), strict=True)
    return {"questions": len(outcomes)} | {name: round(fmean(values), 4) for name, values in columns}


async def measure(options: argparse.Namespace, data_dir: Path) -> dict[str, dict[str, float]]:
    folder = options.folder
    questions = [
        each
        for each in read(folder / "questions.jsonl", Question)
        if options.category in (None, each.category)
    ]
    async with Runtime(load_settings().model_copy(update={"data_dir": data_dir})) as runtime:
        if await (await runtime.catalog()).live_generation() is None:
            pipeline = ObservedPipeline(runtime, folder) if options.extractions == "observations" else None
            await ingest_files(runtime, Files([folder / "events.jsonl"], sys.exit), pipeline)
        return await score(await runtime.reader(), questions[:: options.every], options.hop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extractions", choices=["observations", "builtin"], default="observations")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask every Nth question")
    parser.add_argument("--category", type=int, metavar="N", help="ask only these; 1 is multi-hop")
    parser.add_argument("--hop", action="store_true", help="follow one hop")
    parser.add_argument("--data-dir", type=Path, help="keep the store here, or use the one that is here")
    options = parser.parse_args()
    configure_logs("error")
    with tempfile.TemporaryDirectory() as scratch:
        data_dir = options.data_dir or Path(scratch)
        result = asyncio.run(measure(options, data_dir))
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
