"""The settings that topics are created with, and doing without those that a broker refuses."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Any

import structlog
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from afterword.errors import Misconfigured, Unavailable
from afterword.times import DAY
from afterword_core.backoff import Backoff
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.log.protocol import MAX_RECORD_BYTES, TopicSpec

logger = structlog.get_logger()

MAX_COMPACTION_LAG_US = DAY
"""With the rolling of segments, this bounds how long replaced text stays in a compacted topic."""
OPTIONAL_CONFIGS = ("max.message.bytes", "segment.ms", "max.compaction.lag.ms")
"""No record is lost without these: writers follow the topic's real size, and receipts its real times."""
THROTTLED_SECONDS = 11 * 60
"""MSK Serverless counts new partitions over five minutes."""
_THROTTLING_QUOTA_EXCEEDED = 89
_REFUSALS = (
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
    errors.InvalidRequestError,
    errors.InvalidPartitionsError,
)


def topic_configs(spec: TopicSpec, max_message_bytes: int = MAX_RECORD_BYTES) -> dict[str, str]:
    lag_ms = str(MAX_COMPACTION_LAG_US // 1000)
    configs = {"max.message.bytes": str(max_message_bytes), "segment.ms": lag_ms}
    if not spec.external:
        configs["message.timestamp.type"] = "LogAppendTime"
    if spec.retention_us is None:
        return configs | {"cleanup.policy": "compact", "max.compaction.lag.ms": lag_ms}
    return configs | {"cleanup.policy": "delete", "retention.ms": str(spec.retention_us // 1000)}


async def create(admin: AIOKafkaAdminClient, connection: Connection, specs: Sequence[TopicSpec]) -> None:
    """Providers word their refusals differently, so this tries without each setting, and reads no message."""
    for left_out in _fewest_first(OPTIONAL_CONFIGS):
        refused = {}
        for name, code, *message in await _ask(
            admin, [_new_topic(connection, each, left_out) for each in specs]
        ):
            if code in (0, errors.TopicAlreadyExistsError.errno):
                if left_out and not code:
                    logger.warning("the broker refused topic settings", topic=name, left_out=left_out)
            elif isinstance(error := errors.for_code(code)(name, *message), _REFUSALS):
                refused[name] = error
            else:
                raise error
        if not (specs := [spec for spec in specs if spec.name in refused]):
            return
    raise Misconfigured(
        f"Kafka at {connection.bootstrap} refused to create topics: {refused[specs[0].name]}."
        f" Still needed: {_partitions_of(specs)}. If that is over a quota, drop old generations,"
        " or delete the new topics and start with fewer AFTERWORD_PARTITIONS"
    )


def _partitions_of(specs: Sequence[TopicSpec]) -> str:
    """Services limit compacted partitions apart."""
    compacted = sum(spec.partitions for spec in specs if spec.retention_us is None)
    return f"{sum(spec.partitions for spec in specs)} partitions, {compacted} of them compacted"


async def _ask(admin: AIOKafkaAdminClient, topics: list[NewTopic]) -> list[tuple[Any, ...]]:
    """Each topic's name, error code and message. Waits while the broker limits the rate of new partitions."""
    answers: dict[str, tuple[Any, ...]] = {}
    async for attempt in Backoff(1, 30).retrying(Unavailable, seconds=THROTTLED_SECONDS):
        with attempt:
            answers |= {each[0]: each for each in (await admin.create_topics(topics)).topic_errors}
            if topics := [each for each in topics if answers[each.name][1] == _THROTTLING_QUOTA_EXCEEDED]:
                logger.warning("Kafka limits the rate of new partitions, so topics wait", topics=len(topics))
                raise Unavailable(
                    f"Kafka limits the rate of new partitions, and has yet to create {topics[0].name}"
                )
    return list(answers.values())


def _fewest_first(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for count in range(len(names) + 1):
        yield from combinations(names, count)


def _new_topic(connection: Connection, spec: TopicSpec, left_out: Collection[str]) -> NewTopic:
    wanted = topic_configs(spec, connection.max_message_bytes)
    configs = {name: value for name, value in wanted.items() if name not in left_out}
    topic = NewTopic(spec.name, spec.partitions, 1, topic_configs=configs)
    topic.replication_factor = connection.replication  # The constructor refuses -1; brokers do not.
    return topic
