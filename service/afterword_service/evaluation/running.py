"""Runs events through the embedded pipeline in a temporary folder."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from afterword.errors import AfterwordError, Misconfigured, Rejected
from afterword.policy import FOR_EVER_DAYS, Policies
from afterword.ports import Extractor
from afterword.records import Scope
from afterword_extractors.builtin.extractor import MODEL as BUILTIN
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.progress import run_until
from afterword_service.app.runtime import Runtime
from afterword_service.settings import Settings
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.barrier import settled
from afterword_streams.log.topics import STAGES, StageName
from afterword_streams.runtime.context import UNSERVED, Wait
from afterword_streams.status import Status, read_generation, summarise

if TYPE_CHECKING:
    from afterword_extractors.llm.client import ModelClient
    from afterword_service.evaluation.recording import Recording

_BEFORE_THE_STORE = [stage for stage in STAGES if stage != "consolidate"]


@dataclass(frozen=True)
class Setup:
    guards: bool = True
    recording: "Recording | None" = None
    extractor: Extractor | None = None
    """Stands in for the one that the settings name."""


class TrialPipeline(Pipeline):
    def __init__(self, runtime: Runtime, setup: Setup) -> None:
        super().__init__(runtime)
        self.guards, self._setup = setup.guards, setup

    def extractor(self) -> Extractor:
        return self._setup.extractor or super().extractor()

    @cached_property
    def client(self) -> "ModelClient | None":
        if self._setup.recording is None:
            return super().client
        from afterword_service.evaluation.recording import RecordingClient

        client = RecordingClient(self.settings.model_settings(), self._setup.recording)
        self.runtime.stack.push_async_callback(client.close)
        return client

    def _tenant_wait(self, policies: Policies, tenant_id: str) -> Wait | None:
        """Recorded replies need no server and no key."""
        wait, recording = super()._tenant_wait(policies, tenant_id), self._setup.recording
        return None if wait and wait.reason == UNSERVED and recording and recording.offline else wait

    async def ingest(self, events: Sequence[Event], *, in_rounds: bool) -> Status:
        """A round is the next session of every user. It is all extracted before any of it is consolidated.

        So the model is asked the same things in every run, whichever of its replies comes first.
        """
        await self.prepare()
        for batch in rounds(events) if in_rounds else [events]:
            await self._publish(batch)
            if in_rounds:
                await self._work_off(_BEFORE_THE_STORE)
            await self._work_off(STAGES)
        return summarise(await read_generation(await self.runtime.log(), await self.runtime.generations()))

    def check_recording(self) -> None:
        if self._setup.recording:
            self._setup.recording.check()

    async def _publish(self, events: Sequence[Event]) -> None:
        publisher = await self.runtime.publisher()
        try:
            for event in events:
                await publisher.publish(event)
        except Rejected as error:
            raise Misconfigured(f"an event is unusable once it is cleaned: {error}") from None
        await publisher.close_sessions()
        await publisher.flush()

    async def _work_off(self, stages: Collection[StageName]) -> None:
        log, topics = await self.runtime.log(), await self.runtime.live_topics()
        self._names = list(stages)
        stuck = await run_until(self.runtime, self.run, settled(log, topics, stages), stages=stages)
        self.check_recording()
        for reason in stuck.waiting_on.values() if stuck else ():
            raise AfterwordError(f"gave up, with nothing scored: {reason}")


def rounds(events: Sequence[Event]) -> list[list[Event]]:
    """An event with no session goes with its user's latest one."""
    numbers: dict[tuple[Scope, str], int] = {}
    sessions: Counter[Scope] = Counter()
    batches: dict[int, list[Event]] = defaultdict(list)
    for event in events:
        key = event.scope, event.session_id or ""
        if event.session_id and key not in numbers:
            sessions[event.scope] += 1
            numbers[key] = sessions[event.scope]
        batches[numbers.get(key, sessions[event.scope])].append(event)
    return [batches[number] for number in sorted(batches)]


@asynccontextmanager
async def temporary(settings: Settings, setup: Setup) -> AsyncIterator[TrialPipeline]:
    """The data folder, Kafka and Qdrant that `settings` name are not touched."""
    with TemporaryDirectory(prefix="afterword-eval-") as folder:
        own = {"data_dir": Path(folder), "kafka_bootstrap": None, "qdrant_url": None}
        async with Runtime(settings.model_copy(update=own)) as runtime:
            yield TrialPipeline(runtime, setup)


def for_trial(
    settings: Settings, model: str | None, recording: "Recording | None", judge: str | None = None
) -> Settings:
    # Labelled events are often old, and a memory that was swept away would count as never made.
    forced: dict[str, Any] = {"expired_retention_days": FOR_EVER_DAYS}
    forced["over_budget"] = "wait"  # Or the built-in extractor could be scored under a model's name.
    offline = recording is not None and recording.offline
    if recording:
        forced["upkeep"] = False  # Its calls follow the clock, so they could not be repeated.
        if offline and model is None and not settings.uses_model:
            model = _recorded_model(recording)
    if model is not None:
        forced |= {"model": None if model == BUILTIN else model, "extractor": None}
    for option, named in (("--model", forced.get("model")), ("--judge", judge)):
        if named and not (offline or settings.openai_base_url or settings.openai_api_key):
            raise Misconfigured(f"{option} needs OPENAI_API_KEY or OPENAI_BASE_URL")
    tenants = {tenant: own | forced for tenant, own in settings.tenants.items()}
    return settings.model_copy(update={"policy": settings.policy | forced, "tenants": tenants})


def _recorded_model(recording: "Recording") -> str:
    if len(recording.models) != 1:
        raise Misconfigured(f"{recording.path} holds {len(recording.models)} models' claims, so give --model")
    return min(recording.models)
