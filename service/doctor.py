"""Checks each part that the settings name. It creates no topic or collection, and sends no user's text."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal

import msgspec

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword.policy import Policy
from afterword.records import Scope, Turn, Window
from afterword.times import DAY, wall_clock
from service.runtime import Runtime
from service.wiring import Wiring
from streams.generations import Generations
from streams.log import TopicSpec
from streams.stages.guarding import guarded
from streams.status import read_generation
from streams.topics import STAGES, topic_specs

CHECK_SECONDS = 60
_NEEDED_CONFIGS = ("cleanup.policy", "message.timestamp.type", "max.compaction.lag.ms", "max.message.bytes")

Verdict = Literal["ok", "warning", "broken"]
Notes = AsyncIterator[tuple[Verdict, str]]


class Finding(msgspec.Struct):
    part: str
    verdict: Verdict
    detail: str


async def examine(runtime: Runtime) -> list[Finding]:
    checks = {
        "log": _log,
        "topics": _topics,
        "decoder": _decoders,
        "store": _store,
        "embedder": _embedder,
        "model": _models,
    }
    findings: list[Finding] = []
    for part, check in checks.items():
        if part == "topics" and findings[-1].verdict == "broken":
            continue
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                async for verdict, detail in check(runtime):
                    findings.append(Finding(part, verdict, detail))
        except AfterwordError as error:
            findings.append(Finding(part, "broken", str(error)))
        except TimeoutError:
            findings.append(
                Finding(part, "broken", f"no answer in {CHECK_SECONDS} s; check its address and its load")
            )
    return findings


async def _log(runtime: Runtime) -> Notes:
    await runtime.connection()
    yield (
        "ok",
        f"embedded in {runtime.data_dir}"
        if runtime.embedded
        else f"Kafka at {runtime.settings.kafka_bootstrap}",
    )


async def _topics(runtime: Runtime) -> Notes:
    log = await runtime.connection()
    partitions = await log.partitions(runtime.topics.commands)
    if not (partitions and await log.partitions(runtime.topics.control)):
        yield "warning", f"none starts with {runtime.topics.prefix} yet; a worker or an ingest creates them"
        return
    generations = Generations(log, runtime.topics)
    await generations.refresh()
    topics = generations.topics()
    specs = topic_specs(topics, partitions, runtime.retention_us)
    faults = [note for spec in specs async for note in _topic(runtime, spec)]
    for note in faults or [
        ("ok", f"generation {topics.generation.number}, partitions per topic: {partitions}")
    ]:
        yield note
    if any(verdict == "broken" for verdict, _ in faults):
        return
    for stage, reason in (await read_generation(log, generations)).waiting_on.items():
        yield "warning", f"{stage} was last paused: {reason}"
    idle = [stage for stage in STAGES if not (runtime.embedded or await log.members(topics.group(stage)))]
    if idle:
        yield "warning", f"no worker runs {', '.join(idle)}; start `afterword worker`"


async def _topic(runtime: Runtime, spec: TopicSpec) -> Notes:
    log = await runtime.connection()
    if not (found := await log.partitions(spec.name)):
        yield "broken", f"{spec.name} is missing; a worker creates it anew, empty"
        return
    if found != spec.partitions and not spec.external:
        yield "broken", f"{spec.name} has {found} partitions, not {spec.partitions}; see docs/architecture.md"
    if runtime.embedded:
        return
    from streams.kafka.log import KafkaLog, topic_configs

    assert isinstance(log, KafkaLog)
    actual, wanted = await log.configs(spec.name), topic_configs(spec)
    for name in _NEEDED_CONFIGS if not spec.external else ():
        if name in wanted and actual.get(name) != wanted[name]:
            yield "broken", f"{spec.name} has {name}={actual.get(name)}; set it to {wanted[name]}"
    if spec.retention_us is not None and actual["retention.ms"] != wanted["retention.ms"]:
        days = int(actual["retention.ms"]) * 1000 / DAY
        kept = f"{spec.name} keeps records " + (f"for {days:g} days" if days >= 0 else "for ever")
        if not spec.external:
            yield (
                "broken",
                f"{kept}; receipts and replays go by AFTERWORD_RETENTION_DAYS, so make the two agree",
            )
        elif 0 <= days < runtime.settings.retention_days:
            yield "warning", f"{kept}; an outage of intake that is longer loses turns"


async def _decoders(runtime: Runtime) -> Notes:
    for topic, version in runtime.settings.decoder_versions().items():
        yield "ok", f"{topic} is read by {version}"


async def _store(runtime: Runtime) -> Notes:
    layout = await (await runtime.catalog()).live_layout()
    where = "Qdrant" if runtime.settings.qdrant_url else "the embedded store"
    if layout is None:
        yield "warning", f"{where} has no live collection yet; a consolidator builds it from the log"
    elif layout.embedder != runtime.embedder.name:
        raise Misconfigured(
            f"{where} was filled by the embedder {layout.embedder}, and the settings name {runtime.embedder.name};"
            " change them back, or run `afterword replay --from memories --promote`"
        )
    else:
        yield "ok", f"{where} serves generation {layout.generation}"


async def _embedder(runtime: Runtime) -> Notes:
    [vector] = await runtime.embedder.embed(["check"])
    yield "ok", f"{runtime.embedder.name}, {len(vector)} dimensions"


async def _models(runtime: Runtime) -> Notes:
    policies = runtime.settings.every_policy
    Wiring(runtime).extractor()  # A plug-in that cannot be loaded is reported once, and not for each model.
    if any(each.prompt for each in policies) and not any(each.prompt and each.model for each in policies):
        yield "warning", "a prompt file is set, but no model that would read it; set AFTERWORD_MODEL"
    samples = (Policy(model=each.model, extractor=each.extractor, prompt=each.prompt) for each in policies)
    for policy in {(each.model, each.extractor, each.prompt): each for each in samples}.values():
        try:
            yield await _model(Wiring(runtime), policy)
        except AfterwordError as error:
            yield "broken", str(error)


async def _model(wiring: Wiring, policy: Policy) -> tuple[Verdict, str]:
    async def consent() -> None:
        """Asked before each call, so a pause ends the check at the next try."""
        if reason := wiring.paused():
            raise Unavailable(reason)

    turn = Turn("check", "check", "user", "I live in Porto.", wall_clock(), wall_clock())
    window = Window("check", Scope("check", "check"), "check", "close", [turn])
    found = guarded(await wiring.extractor().extract(window, policy, consent), window, policy)
    name = policy.extractor or policy.model or "the built-in extractor"
    if found.claims:
        return "ok", f"{name} extracted a sample fact"
    return "warning", f"{name} answers, but gave no usable claim for a sample fact; try `afterword eval`"
