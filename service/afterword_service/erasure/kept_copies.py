"""Where erased text outlives an erasure, and until when."""

import asyncio
import contextlib
from collections.abc import Mapping
from datetime import datetime

from afterword.errors import Misconfigured, Unavailable
from afterword.times import DAY, to_datetime
from afterword.wire import Remnant
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within

ASKING_SECONDS = 10
_FOR_EVER_US = 1000 * 365 * DAY


async def kept_copies(runtime: Runtime, tenant_id: str, erased_us: int) -> list[Remnant]:
    settings = runtime.settings
    found = [] if runtime.embedded else await _in_topics(runtime, tenant_id, erased_us)
    if settings.qdrant_url:
        note = "The bytes of a removed memory stay until Qdrant rewrites its files, and in snapshots."
        found.append(Remnant("the Qdrant server's files", None, note))
    policy = (await runtime.tenants()).policies.of(tenant_id)
    note = "What was sent to it before the erasure falls under its own retention."
    if policy.extractor or settings.embedder:
        found.append(Remnant("whatever a plug-in keeps or calls", None, note))
    if policy.model or settings.embedding_url:
        found.append(Remnant("the model provider", None, note))
    return found


async def _in_topics(runtime: Runtime, tenant_id: str, erased_us: int) -> list[Remnant]:
    """The dates come from the broker, since a topic's settings may have changed after it was made."""
    from afterword_streams.backends.kafka.log import KafkaLog

    log, shared = await runtime.log(), runtime.topics
    try:
        generations = await runtime.generations()
    except Unavailable:
        return [Remnant(f"topics {shared.prefix}.*", None, "Kafka did not answer, so the dates are unknown.")]
    assert isinstance(log, KafkaLog)
    timed = "Ignored by every stage, and kept for the topic's retention."
    others = runtime.settings.topics_of_others(tenant_id)
    inputs = (name for name in shared.inputs("intake") if name not in others)
    notes = dict.fromkeys(inputs, "The platform's own topic. " + timed)
    for topics in map(generations.topics, generations.kept):
        notes |= dict.fromkeys((topics.log, topics.windows, topics.extractions, topics.commands), timed)
        notes[topics.memories] = "Old versions stay until Kafka compacts them."
    notes[shared.dead_letters] = timed
    notes[shared.changes] = "No text: only which memories changed, when and in which session."
    ends: dict[str, datetime | None] = {}

    async def ask(topic: str) -> None:
        with contextlib.suppress(Misconfigured):  # The ACLs may not allow it.
            ends[topic] = kept_until(await log.configs(topic), erased_us)

    await asyncio.gather(*(within(ASKING_SECONDS, ask(topic)) for topic in notes))
    return [Remnant(f"topic {topic}", ends.get(topic), note) for topic, note in notes.items()]


def kept_until(configs: Mapping[str, str], written_us: int) -> datetime | None:
    """Kafka deletes and compacts only segments that have rolled. None if the topic sets no bound."""
    deletes = "delete" in configs.get("cleanup.policy", "")
    kept_ms = int(configs.get("retention.ms" if deletes else "max.compaction.lag.ms") or -1)
    rolls_ms = int(configs.get("segment.ms") or -1)
    kept_us = (kept_ms + rolls_ms) * 1000
    return (
        to_datetime(written_us + kept_us) if min(kept_ms, rolls_ms) >= 0 and kept_us < _FOR_EVER_US else None
    )
