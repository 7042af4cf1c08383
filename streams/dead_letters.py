"""Writing to the dead-letter topic."""

from collections.abc import Sequence

import msgspec
import structlog

from afterword.records import DeadLetter
from streams.log import Log, Outgoing
from streams.topics import Topics

logger = structlog.get_logger()


async def send_dead_letters(log: Log, topics: Topics, letters: Sequence[DeadLetter]) -> None:
    records = [
        Outgoing(0, each.scope.key if each.scope else b"", msgspec.json.encode(each)) for each in letters
    ]
    await log.append(topics.dead_letters, records)
    for each in letters:
        where = {"topic": each.topic, "partition": each.partition, "offset": each.offset}
        logger.info("dead letter", id=each.id, stage=each.stage, reason=each.reason, **where)
