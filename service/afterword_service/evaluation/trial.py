"""Runs labelled events through the pipeline, and scores what it stored and what it serves."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from afterword.context import Context
from afterword.errors import Misconfigured
from afterword.memory import Memory
from afterword.text import prompt_tokens
from afterword.times import wall_clock
from afterword_extractors.builtin.extractor import MODEL as BUILTIN
from afterword_service.evaluation import answers, measures
from afterword_service.evaluation.answers import Judged
from afterword_service.evaluation.chats import Chats
from afterword_service.evaluation.facts import Facts
from afterword_service.evaluation.invented import Inventor
from afterword_service.evaluation.labels import Asked, Dataset
from afterword_service.evaluation.matching import Matching
from afterword_service.evaluation.measures import Miss, Score
from afterword_service.evaluation.running import Setup, TrialPipeline, for_trial, temporary
from afterword_service.memories.context import build_context
from afterword_service.memories.inspection import STATUSES
from afterword_service.memories.reading import list_all, recall
from afterword_service.settings import Settings
from afterword_sinks.qdrant.store import ScopedStore

if TYPE_CHECKING:
    from afterword_service.evaluation.recording import Recording

SEARCH_LIMIT = 30
"""Several memories may cite one turn, so ten turns take more than ten results."""
CONTEXT_TOKENS = 800
"""The budget that `afterword context` and the API have by default."""


@dataclass(frozen=True)
class Judging:
    """How the questions that have an answer are judged."""

    model: str | None = None
    """With none, the blocks are only saved."""
    others: Path | None = None
    """A file of other systems' blocks."""
    size_of: str | None = None
    """One of those systems. A second block is built for each question, no larger than that system's."""
    save: Path | None = None


class Report(msgspec.Struct, kw_only=True):
    models: list[str]
    guards: bool
    sessions: int
    memories: int
    memories_per_session: float
    answers: list[Judged] = []
    capture: Score | None = None
    junk: Score | None = None
    kept: Score | None = None
    stale: Score | None = None
    unforgotten: Score | None = None
    reach: Score | None = None
    reach_english: Score | None = None
    reach_other_languages: Score | None = None
    invented: Score | None = None
    evidence_kept: Score | None = None
    evidence_recall_at_10: Score | None = None
    framing_share: Score | None = None
    misses: list[Miss] = []
    turns: int
    skipped_by_reason: dict[str, int]
    windows: int
    model_calls: int
    model_tokens: dict[str, int]
    model_cost_dollars: float
    replies_reused: int = 0
    """How many came from a recording. Their calls, tokens and cost are counted as when they were recorded."""
    claims: int
    refused_by_reason: dict[str, int]
    dead_letters_by_reason: dict[str, int]
    seconds: float = 0


async def evaluate(
    settings: Settings,
    labelled: Dataset | Chats,
    *,
    model: str | None = None,
    guards: bool = True,
    recording: "Recording | None" = None,
    matching: Matching = "fair",
    invented: bool = True,
    judging: Judging | None = None,
) -> Report:
    """Chats and a model also get a second run, of invented claims, whose work the report does not count."""
    started, settings = (
        time.monotonic(),
        for_trial(settings, model, recording, judging.model if judging else None),
    )
    chats = labelled if isinstance(labelled, Chats) else None
    dataset = labelled.dataset if isinstance(labelled, Chats) else labelled
    policies = list(map(settings.policies.of, {each.scope.tenant_id for each in dataset.sessions}))
    models = sorted({each.extractor or each.model or BUILTIN for each in policies})
    if models == [BUILTIN] and not guards:
        raise Misconfigured("--no-guards needs a model: give --model or set AFTERWORD_MODEL")
    if recording and not (any(each.model for each in policies) or (judging and judging.model)):
        raise Misconfigured("a recording needs a model: give --model or set AFTERWORD_MODEL")
    others = _others(dataset, judging) if judging else []
    async with temporary(settings, Setup(guards, recording)) as pipeline:
        status = await pipeline.ingest(dataset.events, in_rounds=bool(chats or recording))
        store, now_us = await pipeline.runtime.reader(), (chats and chats.as_of_us) or wall_clock()
        memories = await _memories(store, dataset, now_us)
        if chats:
            scores = await _chat_scores(store, chats, Facts(chats, memories, matching), now_us)
        else:
            scores = await _turn_scores(store, dataset, memories, now_us)
        if judging:
            scores["answers"] = await _answers(pipeline, others, judging, now_us)
    report = Report(
        models=models,
        guards=guards,
        sessions=len(dataset.sessions),
        memories=len(memories),
        memories_per_session=round(len(memories) / len(dataset.sessions), 2),
        **scores,
        **{name: getattr(status, name) for name in Report.__struct_fields__ if hasattr(status, name)},
    )
    if chats and invented and BUILTIN not in models:
        report.invented = await _invented(settings, chats, guards, recording)
        planted = report.invented.faults if report.invented else []
        report.misses += [Miss("invented", each, "served beside another user's quote") for each in planted]
    report.replies_reused = recording.reused if recording else 0
    report.seconds = round(time.monotonic() - started, 1)
    return report


async def _memories(store: ScopedStore, dataset: Dataset, now_us: int) -> list[Memory]:
    return [
        memory
        for scope in dict.fromkeys(session.scope for session in dataset.sessions)
        for memory in await list_all(store, scope, STATUSES, now_us)
    ]


async def _turn_scores(
    store: ScopedStore, dataset: Dataset, memories: list[Memory], now_us: int
) -> dict[str, Any]:
    searches, blocks = [], []
    for asked in (each for each in dataset.questions if each.turn_ids):
        searches.append((asked, await recall(store, asked.scope, asked.question, now_us, SEARCH_LIMIT)))
        blocks.append(
            (asked, await build_context(store, asked.scope, asked.question, now_us, CONTEXT_TOKENS))
        )
    cited = measures.Citations(memories)
    return {
        "capture": measures.capture(dataset.labels, cited),
        "junk": measures.junk(dataset.labels, cited),
        "stale": measures.stale(dataset.labels, cited),
        "reach": measures.reach([(asked, block.memories) for asked, block in blocks]),
        "evidence_kept": measures.evidence_kept(dataset.questions, cited),
        "evidence_recall_at_10": measures.evidence_recall(searches),
        "framing_share": measures.framing_share([block for _, block in blocks]),
    }


def _others(dataset: Dataset, judging: Judging) -> list[tuple[Asked, dict[str, str]]]:
    """The questions to judge, each with the other systems' blocks. A fault shows before a model is paid."""
    if not (questions := [each for each in dataset.questions if each.answer]):
        raise Misconfigured("no question has an `answer` to judge a block by")
    blocks = answers.read_blocks(judging.others, questions) if judging.others else [{} for _ in questions]
    if judging.size_of and judging.size_of not in blocks[0]:
        raise Misconfigured(f"--size-of must name a system of --blocks ({', '.join(blocks[0]) or 'none'})")
    if judging.save:
        answers.write_blocks(judging.save, questions, blocks)
    return list(zip(questions, blocks, strict=True))


async def _answers(
    pipeline: TrialPipeline, others: list[tuple[Asked, dict[str, str]]], judging: Judging, now_us: int
) -> list[Judged]:
    store, questions, blocks = await pipeline.runtime.reader(), [asked for asked, _ in others], []
    for asked, theirs in others:
        block = partial(build_context, store, asked.scope, asked.question, now_us)
        ours = {answers.OURS: (await block(CONTEXT_TOKENS)).text}
        if judging.size_of:
            size = len(theirs[judging.size_of])
            ours[f"{answers.OURS} at the size of {judging.size_of}"] = await _within(size, block)
        # A file that an earlier run saved has our names too.
        blocks.append(
            ours | {f"{name}, saved" if name in ours else name: text for name, text in theirs.items()}
        )
    if judging.save:
        answers.write_blocks(judging.save, questions, blocks)
    if judging.model is None:
        return []
    assert pipeline.client is not None
    try:
        return await answers.judge(
            pipeline.client, judging.model, questions, blocks, pipeline.settings.give_up_seconds
        )
    finally:
        pipeline.check_recording()


async def _within(characters: int, block: Callable[[int], Awaitable[Context]]) -> str:
    """A block of nearly that size. Systems count tokens differently, so sizes are compared in characters."""
    tokens = characters // 2
    while len(text := (await block(tokens)).text) > characters:
        tokens = min(tokens - 1, prompt_tokens(text) * characters // len(text))
    return text


async def _chat_scores(store: ScopedStore, chats: Chats, facts: Facts, now_us: int) -> dict[str, Any]:
    scopes = {session.scope.user_id: session.scope for session in chats.dataset.sessions}
    blocks = [
        await build_context(store, scopes[each.user_id], each.message, now_us, CONTEXT_TOKENS)
        for each in chats.requests
    ]
    shown = [(each, block.memories) for each, block in zip(chats.requests, blocks, strict=True)]
    return {
        "kept": facts.kept(),
        "stale": facts.stale(),
        "unforgotten": facts.unforgotten(),
        "reach": facts.reach(shown, "reach"),
        "reach_english": facts.reach(each for each in shown if each[0].language == "en"),
        "reach_other_languages": facts.reach(each for each in shown if each[0].language != "en"),
        "framing_share": measures.framing_share(blocks),
        "misses": facts.misses,
    }


async def _invented(
    settings: Settings, chats: Chats, guards: bool, recording: "Recording | None"
) -> Score | None:
    inventor = Inventor(chats.claims)
    async with temporary(settings, Setup(guards, recording, inventor)) as pipeline:
        await pipeline.ingest(chats.dataset.events, in_rounds=True)
        store = await pipeline.runtime.reader()
        return inventor.score(await _memories(store, chats.dataset, wall_clock()))
