"""The partitioned log that stages read and write: Kafka, or SQLite when embedded."""

import zlib
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope

T = TypeVar("T")

MAX_RECORD_BYTES = 16 * 2**20


class Record(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int:
        """Milliseconds. On Afterword's own topics, the time at which the log appended it."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class Outgoing(NamedTuple):
    partition: int
    key: bytes
    value: bytes


class Batch(NamedTuple):
    records: Sequence[Record]
    end: int
    """The offset to read next. Transaction markers can put it beyond the last record."""
    expired: int = 0
    """How many offsets before these records were deleted unread."""


class Span(NamedTuple):
    start: int
    end: int


class Checkpoint(msgspec.Struct, frozen=True, tag="checkpoint.v1", omit_defaults=True):
    """A stage's place in one partition. Counts are committed with the offset, so a crash doubles none."""

    offset: int = 0
    """Where to read again after a restart."""
    through: int = 0
    """Everything below is handled, and is in `counts`. Above `offset` only while windows are open."""
    counts: dict[str, int] = {}
    snapshot: dict[str, int] = {}
    """Figures for `afterword status` that a restart works out afresh."""
    waiting_on: str = ""
    """What keeps the stage from going on, if anything."""


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    retention_us: int | None
    """None makes it compacted."""
    external: bool = False
    """Written by the platform, whose records keep their own times."""


class Deposed(Unavailable):
    """Another owner may have taken the partition. Drop all state, and recover if it is still ours."""


class FencedWriter(Protocol):
    async def append(self, records: Sequence[Outgoing]) -> int:
        """Commit all or none, and return the offset after the last. Raises `Deposed`."""

    async def close(self) -> None: ...


class Log(Protocol):
    async def ensure(self, specs: Sequence[TopicSpec]) -> None:
        """Create the topics that are missing."""

    async def delete(self, topics: Collection[str], groups: Collection[str]) -> None:
        """Delete the topics that exist. The groups' checkpoints hold back nothing any more."""

    async def partitions(self, topic: str) -> int:
        """0 for a topic that does not exist."""

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        """Return once every record is confirmed, in order within its partition. Waits through outages."""

    async def fence(self, topic: str, partition: int) -> FencedWriter:
        """Become the partition's only writer. On return, no earlier writer can commit."""

    async def span(self, topic: str, partition: int) -> Span: ...

    async def end(self, topic: str, partition: int) -> int: ...

    async def offset_at(self, topic: str, partition: int, at_us: int) -> int:
        """The first offset appended at or after a time, or the end."""

    def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        """The committed records of a span that are still kept."""

    async def members(self, group: str) -> list[str]:
        """The client ids of a consumer group's members."""

    async def checkpoints(self, group: str, topic: str) -> dict[int, Checkpoint]:
        """By partition, for those that have one."""


async def record_at(log: Log, topic: str, partition: int, offset: int) -> Record | None:
    """The first record that is kept at or after an offset."""
    batches = log.read(topic, partition, Span(offset, await log.end(topic, partition)))
    async with aclosing(batches):
        async for batch in batches:
            if batch.records:
                return batch.records[0]
    return None


def partition_of(scope: Scope, partitions: int) -> int:
    return _partition(scope.key, partitions)


def addressed(scope: Scope, partitions: int, record: msgspec.Struct) -> Outgoing:
    key = scope.key
    return Outgoing(_partition(key, partitions), key, msgspec.json.encode(record))


def _partition(key: bytes, partitions: int) -> int:
    return zlib.crc32(key) % partitions


class Codec(Generic[T]):
    """Decodes one of Afterword's own topics, where an unreadable record must stop the stage."""

    def __init__(self, decoder: "msgspec.json.Decoder[T]") -> None:
        self._decode = decoder.decode

    def __call__(self, record: Record) -> T:
        try:
            return self._decode(record.value or b"")
        except msgspec.DecodeError:
            raise Misconfigured(
                f"the record at offset {record.offset} of one of Afterword's own topics is in an unknown format;"
                " a newer version or another program wrote it"
            ) from None
