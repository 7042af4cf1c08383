"""Runs labelled events through the embedded pipeline in a temporary folder, and scores what it stored."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import msgspec

from afterword.errors import AfterwordError, Misconfigured, Rejected
from afterword.memory import Status as MemoryStatus
from afterword.times import wall_clock
from afterword_extractors.builtin.extractor import MODEL as BUILTIN
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.runtime import Runtime
from afterword_service.evaluation import measures
from afterword_service.evaluation.labels import Dataset
from afterword_service.evaluation.measures import Score
from afterword_service.memories.reading import list_all, recall
from afterword_service.operations.ingestion import ingest_files
from afterword_service.operations.publishing import Files
from afterword_service.settings import Settings
from afterword_streams.status import Status

SEARCH_LIMIT = 30
"""Several memories may cite one turn, so ten turns take more than ten results."""


class Report(msgspec.Struct):
    models: list[str]
    guards: bool
    sessions: int
    memories: int
    capture: Score | None
    junk: Score | None
    stale: Score | None
    evidence_kept: Score | None
    evidence_recall_at_10: Score | None
    turns: int
    skipped_by_reason: dict[str, int]
    windows: int
    model_calls: int
    model_tokens: dict[str, int]
    model_cost_dollars: float
    claims: int
    refused_by_reason: dict[str, int]
    dead_letters_by_reason: dict[str, int]
    seconds: float


class _Unguarded(Pipeline):
    guards = False


async def evaluate(
    settings: Settings, dataset: Dataset, *, model: str | None = None, guards: bool = True
) -> Report:
    """The data folder, Kafka and Qdrant that `settings` name are not touched."""
    started = time.monotonic()
    with TemporaryDirectory(prefix="afterword-eval-") as folder:
        settings = _isolated(settings, Path(folder), model)
        policies = settings.policies
        used = (policies.of(each.scope.tenant_id) for each in dataset.sessions)
        models = sorted({each.extractor or each.model or BUILTIN for each in used})
        if not guards and models == [BUILTIN]:
            raise Misconfigured("--no-guards needs a model: give --model or set AFTERWORD_MODEL")
        async with Runtime(settings) as runtime:
            status = await _ingest(runtime, dataset, Pipeline(runtime) if guards else _Unguarded(runtime))
            scores = await _scores(runtime, dataset)
    work = {name: getattr(status, name) for name in Report.__struct_fields__ if hasattr(status, name)}
    seconds = round(time.monotonic() - started, 1)
    return Report(models, guards, len(dataset.sessions), **scores, **work, seconds=seconds)


def _isolated(settings: Settings, folder: Path, model: str | None) -> Settings:
    # Labelled events are often old, and a memory that was swept away would count as never made.
    forced: dict[str, Any] = {"expired_retention_days": 1e6}
    if model is not None:
        forced |= {"model": None if model == BUILTIN else model, "extractor": None}
    if forced.get("model") and not (settings.openai_base_url or settings.openai_api_key):
        raise Misconfigured("--model needs OPENAI_API_KEY or OPENAI_BASE_URL")
    return settings.model_copy(
        update={
            "data_dir": folder,
            "kafka_bootstrap": None,
            "qdrant_url": None,
            "policy": settings.policy | forced,
            "tenants": {tenant: own | forced for tenant, own in settings.tenants.items()},
        }
    )


async def _ingest(runtime: Runtime, dataset: Dataset, pipeline: Pipeline) -> Status:
    await pipeline.prepare()
    publisher = await runtime.publisher()
    try:
        for event in dataset.events:
            await publisher.publish(event)
    except Rejected as error:
        raise Misconfigured(f"an event is unusable once it is cleaned: {error}") from None
    await publisher.close_sessions()
    await publisher.flush()
    status = await ingest_files(runtime, Files([], print), pipeline)
    for reason in status.waiting_on.values():
        raise AfterwordError(f"gave up, with nothing scored: {reason}")
    return status


async def _scores(runtime: Runtime, dataset: Dataset) -> dict[str, Any]:
    store, now_us = await runtime.reader(), wall_clock()
    memories = [
        memory
        for scope in dict.fromkeys(session.scope for session in dataset.sessions)
        for memory in await list_all(store, scope, get_args(MemoryStatus), now_us)
    ]
    searches = [
        (asked, await recall(store, asked.scope, asked.question, now_us, SEARCH_LIMIT))
        for asked in dataset.questions
    ]
    cited = measures.Citations(memories)
    return {
        "memories": len(memories),
        "capture": measures.capture(dataset.labels, cited),
        "junk": measures.junk(dataset.labels, cited),
        "stale": measures.stale(dataset.labels, cited),
        "evidence_kept": measures.evidence_kept(dataset.questions, cited),
        "evidence_recall_at_10": measures.evidence_recall(searches),
    }
