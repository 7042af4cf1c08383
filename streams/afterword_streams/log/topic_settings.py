"""Refusing topics, made beforehand or changed since, whose settings would lose data."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import structlog

from afterword.errors import Misconfigured, Unavailable
from afterword_core.backoff import Backoff
from afterword_streams.log.protocol import Log, TopicSpec

logger = structlog.get_logger()


@runtime_checkable
class HasConfigs(Protocol):
    """A log whose topics an operator can configure. The embedded one is not."""

    async def configs(self, topic: str) -> dict[str, str]: ...


def needed_settings(spec: TopicSpec) -> dict[str, str]:
    """The settings without which records of the topic are lost or misread."""
    if spec.external:
        return {}
    if spec.retention_us is None:
        # With `delete` among its policies, a memory, erasure or revoked key would expire.
        return {"cleanup.policy": "compact"}
    # Records are keyed by user, so compaction would keep one of each. Append times are the stages' clock.
    return {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"}


def wrong_settings(spec: TopicSpec, actual: Mapping[str, str]) -> list[str]:
    """A setting that the broker does not report cannot be judged, and passes."""
    return [
        f"{spec.name} has {name}={actual[name]}; set it to {needed}"
        for name, needed in needed_settings(spec).items()
        if actual.get(name, needed) != needed
    ]


async def require_safe_settings(log: Log, specs: Sequence[TopicSpec]) -> None:
    """Raises `Misconfigured`, naming every setting to change. Topics that do not exist are passed over."""
    if not isinstance(log, HasConfigs):
        return
    existing = [spec for spec in specs if needed_settings(spec) and await log.partitions(spec.name)]
    configs = await asyncio.gather(*(_configs(log, spec.name) for spec in existing))
    unsafe = [spec for spec, actual in zip(existing, configs, strict=True) if wrong_settings(spec, actual)]
    if unsafe:
        needs = "; ".join(f"{spec.name} needs {_as_argument(spec)}" for spec in unsafe)
        raise Misconfigured(
            f"topic settings would lose data: {needs}. Set them with"
            " `kafka-configs.sh --alter --topic TOPIC --add-config SETTINGS`, and start again"
        )


def _as_argument(spec: TopicSpec) -> str:
    return ",".join(f"{name}={value}" for name, value in needed_settings(spec).items())


async def _configs(log: HasConfigs, topic: str) -> dict[str, str]:
    try:
        # A broker may not yet know of a topic that another worker has just created.
        return await Backoff().retrying(Unavailable, seconds=10)(log.configs, topic)
    except Misconfigured as error:  # The ACLs do not allow DescribeConfigs.
        logger.warning("a topic's settings cannot be checked", topic=topic, cause=str(error))
        return {}
