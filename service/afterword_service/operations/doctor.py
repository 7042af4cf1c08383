"""Checks each part that the settings name. It creates no topic or collection, and sends no user's text."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

import msgspec

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword.policy import Policy
from afterword.records import Scope, Turn, Window
from afterword.times import DAY, wall_clock
from afterword_extractors.llm.payer import Payer, paying
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_service.erasure.kept_copies import kept_until
from afterword_service.operations.oversight import language_warning
from afterword_service.tenants.needs import Needs, missing_key, unmet
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.backends.kafka.connection import MIN_MESSAGE_BYTES
from afterword_streams.consolidate.agreement import StoreBehind
from afterword_streams.extract.guarding import guarded
from afterword_streams.extract.queue import engine_of
from afterword_streams.log.generations import Generations
from afterword_streams.log.partition_count import check_partitions
from afterword_streams.log.protocol import TopicSpec
from afterword_streams.log.topic_settings import wrong_settings
from afterword_streams.log.topics import STAGES, PartitionsChanged, on_demand_specs, topic_specs
from afterword_streams.status import read_generation, summarise
from afterword_streams.tenants.registry import Registry

CHECK_SECONDS = 60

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
        "registry": _registry,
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
    if isinstance(log := await runtime.connection(), SqliteLog):
        log.verify()
    bootstrap = runtime.settings.kafka_bootstrap
    yield "ok", f"Kafka at {bootstrap}" if bootstrap else f"embedded in {runtime.data_dir}"


async def _topics(runtime: Runtime) -> Notes:
    log = await runtime.connection()
    generations = Generations(log, runtime.topics)
    if await log.partitions(runtime.topics.control):
        await generations.refresh()
    topics = generations.topics()
    partitions = await log.partitions(topics.commands)
    specs = topic_specs(topics, partitions, runtime.retention_us)
    faults = [
        note
        for spec in specs + on_demand_specs(topics)
        async for note in _settings(runtime, spec, spec.name == topics.memories)
    ]
    try:
        await check_partitions(log, generations)
    except PartitionsChanged as error:
        faults.append(("broken", str(error)))
    missing = [spec.name for spec in specs if not await log.partitions(spec.name)]
    if generations.partitions() or not {topics.commands, topics.control} & set(missing):
        faults += [("broken", f"{name} is missing; a worker creates it anew, empty") for name in missing]
    else:
        for note in faults:
            yield note
        yield "warning", f"the topics of {topics.prefix} do not exist yet; a worker or an ingest creates them"
        return
    for note in faults or [
        ("ok", f"generation {topics.generation.number}, partitions per topic: {partitions}")
    ]:
        yield note
    if any(verdict == "broken" for verdict, _ in faults):
        return
    status = summarise(await read_generation(log, generations))
    for stage, reason in status.waiting_on.items():
        yield "warning", f"{stage} was last paused: {reason}"
    if status.namespace_warning:
        yield "warning", status.namespace_warning
    if warning := await language_warning(runtime, log, topics):
        yield "warning", warning
    if behind := await _store_behind(runtime):
        yield "broken", behind
    idle = [stage for stage in STAGES if not (runtime.embedded or await log.members(topics.group(stage)))]
    if idle:
        yield "warning", f"no worker runs {', '.join(idle)}; start `afterword worker`"


async def _settings(runtime: Runtime, spec: TopicSpec, holds_text: bool) -> Notes:
    log = await runtime.connection()
    if runtime.embedded or not await log.partitions(spec.name):
        return
    from afterword_streams.backends.kafka.creation import topic_configs
    from afterword_streams.backends.kafka.log import KafkaLog

    assert isinstance(log, KafkaLog)
    actual, wanted = await log.configs(spec.name), topic_configs(spec)
    for fault in wrong_settings(spec, actual):
        yield "broken", fault
    if spec.external and "compact" in actual.get("cleanup.policy", ""):
        yield (
            "warning",
            f"{spec.name} is compacted, so turns that share a key may be lost before they are read",
        )
    if spec.retention_us is not None and actual.get("retention.bytes", "-1") != "-1":
        yield (
            "warning",
            f"{spec.name} has retention.bytes set, so a backlog may be deleted unread; set it to -1",
        )
    if not spec.external and int(actual.get("max.message.bytes", MIN_MESSAGE_BYTES)) < MIN_MESSAGE_BYTES:
        yield (
            "broken",
            f"{spec.name} may refuse a memory; set max.message.bytes to {MIN_MESSAGE_BYTES} or more",
        )
    if holds_text and spec.retention_us is None and kept_until(actual, 0) is None:
        yield (
            "warning",
            f"{spec.name} has no max.compaction.lag.ms, so receipts cannot say when erased text goes",
        )
    if spec.retention_us is not None and actual.get("retention.ms") not in (None, wanted["retention.ms"]):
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


async def _registry(runtime: Runtime) -> Notes:
    if registry := runtime.settings.schema_registry():
        await registry.check()
        yield "ok", registry.name


async def _store_behind(runtime: Runtime) -> str:
    """Why readers refuse the store, or nothing. Its other faults are found by `_store`."""
    try:
        await (await runtime.reader()).check()
    except AfterwordError as error:
        return str(error) if isinstance(error, StoreBehind) else ""
    return ""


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
    settings, policies = runtime.settings, await _policies(runtime)
    Wiring(runtime).extractor()  # A plug-in that cannot be loaded is reported once, and not for each model.
    if any(each.prompt for each in policies) and not any(each.prompt and each.model for each in policies):
        yield "warning", "a prompt file is set, but no model that would read it; set AFTERWORD_MODEL"
    said: set[tuple[Verdict, str]] = set()
    for needs, prompt in dict.fromkeys((Needs.of(p), p.prompt if p.model else None) for p in policies):
        if problem := unmet(needs, settings) or missing_key(needs, settings):
            yield "broken", f"a tenant's policy cannot be served here: {problem}"
            continue
        model = needs.models[0] if needs.models else None
        policy = Policy(model=model, extractor=needs.extractor, prompt=prompt, endpoint=needs.endpoint)
        try:
            with paying(Payer(endpoint=needs.endpoint)):
                found = await _model(Wiring(runtime), policy)
        except AfterwordError as error:
            found = "broken", str(error)
        if found not in said:
            said.add(found)
            yield found


async def _policies(runtime: Runtime) -> list[Policy]:
    """With the changes made at run time, if the log answers. If it does not, that is reported already."""
    policies, topic = runtime.settings.policies, runtime.topics.tenants
    with suppress(AfterwordError):
        if await (log := await runtime.connection()).partitions(topic):
            registry = Registry(log, topic, policies)
            await registry.refresh()
            policies = registry.policies
    return [policies.default, *policies.tenants.values()]


async def _model(wiring: Wiring, policy: Policy) -> tuple[Verdict, str]:
    async def stop_if_paused() -> None:
        """Runs before each model call. It ends the check where the client would pause and retry."""
        if reason := wiring.paused():
            raise Unavailable(reason)

    turn = Turn("check", "check", "user", "I live in Porto.", wall_clock(), wall_clock())
    window = Window("check", Scope("check", "check"), "check", "close", [turn])
    found = guarded(await wiring.extractor().extract(window, policy, stop_if_paused), window, policy)
    name = engine_of(policy) or "the built-in extractor"
    if found.claims:
        return "ok", f"{name} extracted a sample fact"
    if policy.extractor:  # It may look for other facts than the sample's.
        return "ok", f"{name} read a sample window"
    return "warning", f"{name} answers, but gave no usable claim for a sample fact; try `afterword eval`"
