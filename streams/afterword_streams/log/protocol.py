"""The partitioned log that stages read and write: Kafka, or SQLite when embedded."""

import re
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, get_args

import msgspec

from afterword.errors import Misconfigured, Rejected, Unavailable
from afterword.records import Scope
from afterword_core import released

T = TypeVar("T")

MAX_RECORD_BYTES = 16 * 2**20
MAX_VALUE_BYTES = MAX_RECORD_BYTES - 64 * 2**10
"""Leaves room for a record's key and framing."""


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


class Whose(NamedTuple):
    """Names a lane of `runtime/backlog/`: everybody's, a tenant's or a user's, for live records or for backfill."""

    tenant_id: str = ""
    user_id: str = ""
    backfill: bool = False

    @classmethod
    def of(cls, scope: Scope, backfill: bool) -> "Whose":
        return cls(scope.tenant_id, scope.user_id, backfill)

    @property
    def tenant(self) -> "Whose":
        return Whose(self.tenant_id, "", self.backfill)

    @property
    def widening(self) -> tuple["Whose", ...]:
        """The lanes that may hold these records. The first that exists has them."""
        return self, self.tenant, Whose(backfill=self.backfill)

    def covers(self, scope: Scope) -> bool:
        return self.tenant_id in ("", scope.tenant_id) and self.user_id in ("", scope.user_id)


class Cursor(msgspec.Struct, frozen=True, array_like=True):
    """A lane's own place in a partition, while its records are set aside. The other fields are those of `Whose`."""

    tenant_id: str
    user_id: str
    offset: int
    backfill: bool = False

    @property
    def whose(self) -> Whose:
        return Whose(self.tenant_id, self.user_id, self.backfill)


class Chain(msgspec.Struct, frozen=True, array_like=True):
    """The records of `tenant-counts` that belong to a checkpoint."""

    side: int
    """0 or 1, as part of their keys. Chains take turns, so that a new one does not overwrite the committed one."""
    start: int
    """The offset from which to read them."""
    parts: int
    most_parts: int
    """Beyond this many, a new chain begins with their sum."""
    last: str
    """A hash of the newest part, which tells it from one that a crashed owner wrote under the same key."""


class Checkpoint(msgspec.Struct, frozen=True, tag="checkpoint.v1", omit_defaults=True):
    """A stage's place in one partition. Counts are committed with the offset, so a crash doubles none."""

    offset: int = 0
    """The oldest record that a restart reads again."""
    through: int = 0
    """Everything below is handled, and is in `counts`. Above `offset` only while windows are open."""
    counts: dict[str, int] = {}
    snapshot: dict[str, int] = {}
    """Figures for `afterword status` that a restart works out afresh."""
    waiting_on: str = ""
    """What keeps the stage from going on, if anything."""
    aside: list[Cursor] = []
    """For these, the records from their cursor on are unfinished. `offset` is the lowest cursor."""
    ahead: int = 0
    """While any are set aside, how far everybody else has come."""
    waiting_tenants: dict[str, list[str]] = {}
    """By cause, the tenants whose records wait while the stage goes on."""
    tenants: dict[str, dict[str, int]] = {}
    """The counts by tenant that `chain` does not hold. The lease keeps both up to date."""
    chain: Chain | None = None

    @property
    def resume(self) -> int:
        """Where the host's consumer starts."""
        return max(self.offset, self.ahead)

    @property
    def live_through(self) -> int:
        """`through`, if backfill is left out."""
        live = (each.offset for each in self.aside if not each.backfill)
        return max(self.through, min(live, default=self.resume))

    def has_counted(self, scope: Scope, offset: int, backfill: bool = False) -> bool:
        """Whether a record is in `counts`."""
        cursors = {each.whose: each.offset for each in self.aside}
        lanes = (cursors[each] for each in Whose.of(scope, backfill).widening if each in cursors)
        return offset < next(lanes, self.resume)


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    retention_us: int | None
    """None makes it compacted."""
    external: bool = False
    """Written by the platform, whose records keep their own times."""


class Deposed(Unavailable):
    """Another owner may have taken the partition. Drop all state, and recover if it is still ours."""


Partitions = Mapping[str, Collection[int]]
"""By topic."""

Beside = tuple[str, Sequence[Outgoing]]
"""Another topic, and records for it that are part of the same commit."""


class FencedWriter(Protocol):
    async def append(self, records: Sequence[Outgoing], beside: Beside | None = None) -> int:
        """Commit all or none, and return the offset after the last of `records`. Raises `Deposed`."""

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

    async def ends(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        """`end` for each of them, in one request to each broker."""

    async def ends_in(self, topics: Partitions) -> dict[str, dict[int, int]]:
        """The same for several topics."""

    async def offset_at(self, topic: str, partition: int, at_us: int) -> int:
        """The first offset appended at or after a time, or the end."""

    def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        """The committed records of a span that are still kept."""

    async def members(self, group: str) -> list[str]:
        """The client ids of a consumer group's members."""

    async def checkpoints(self, group: str, topic: str) -> dict[int, Checkpoint]:
        """By partition, for those that have one."""

    async def inputs_of(self, group: str) -> list[str]:
        """The topics in which a group has checkpoints."""

    async def commit(self, group: str, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        """From outside the group. Kafka raises `Unavailable` while the group has members."""


async def read_records(
    log: Log, topic: str, partition: int, start: int = 0, end: int | None = None
) -> AsyncIterator[Record]:
    """One by one, up to `end` or the partition's present end. Read it to its end, or a consumer stays open."""
    span = Span(start, await log.end(topic, partition) if end is None else end)
    async for batch in log.read(topic, partition, span):
        for record in batch.records:
            yield record


async def record_at(log: Log, topic: str, partition: int, offset: int) -> Record | None:
    """The first record that is kept at or after an offset."""
    end = await log.end(topic, partition)
    # It is nearly always the one at the offset, and reading on would decode a whole batch.
    for span in (Span(offset, min(offset + 1, end)), Span(offset + 1, end)):
        async with aclosing(log.read(topic, partition, span)) as batches:
            async for batch in batches:
                if batch.records:
                    return batch.records[0]
    return None


class Owned(msgspec.Struct):
    """Any record that has a scope, for a reader that needs no more of it."""

    scope: Scope
    backfill: bool = False


def partition_of(scope: Scope, partitions: int) -> int:
    return _partition(scope.key, partitions)


def addressed(scope: Scope, partitions: int, record: msgspec.Struct) -> Outgoing:
    key = scope.key
    return Outgoing(_partition(key, partitions), key, encode(record))


def _partition(key: bytes, partitions: int) -> int:
    return zlib.crc32(key) % partitions


_as_json, _as_msgpack = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode
_FORMAT = re.compile(rb'"type"\s*:\s*"([a-z-]+\.v\d+)"')


def encode(record: msgspec.Struct) -> bytes:
    """The value of any record that Afterword appends. Raises `Rejected` unless it can be read back."""
    kind = type(record)
    try:
        value = _as_json(record)
        _decoder(kind)(value)  # JSON writes NaN as null, and a field may hold the wrong type.
        _as_msgpack(record)  # Refuses integers beyond 64 bits, which JSON allows and no cache or store holds.
    except (ValueError, TypeError, OverflowError, msgspec.MsgspecError) as error:
        raise Rejected(
            "unwritable", f"its {kind.__name__} record could not be read back ({type(error).__name__})"
        ) from None
    if len(value) > MAX_VALUE_BYTES:
        raise Rejected("unwritable", f"its {kind.__name__} record is over {MAX_VALUE_BYTES:,} bytes")
    return value


@cache
def _decoder(kind: Any) -> Callable[[bytes], object]:
    return msgspec.json.Decoder(kind).decode


class Codec(Generic[T]):
    """Decodes one of Afterword's own topics. A format that it does not know raises `Misconfigured`."""

    def __init__(self, decoder: "msgspec.json.Decoder[T]") -> None:
        self._decode = decoder.decode
        kinds: Sequence[Any] = get_args(decoder.type) or [decoder.type]
        self._formats = {each.__struct_config__.tag for each in kinds}

    def __call__(self, record: Record) -> T:
        """For a record that may not be passed over, such as an erasure: a damaged one stops the reader too."""
        try:
            return self.read(record)
        except Rejected:
            raise _unknown_format(record) from None

    def read(self, record: Record) -> T:
        """Raises `Rejected` for a damaged record."""
        try:
            return released.decode(self._decode, record.value or b"")
        except (msgspec.DecodeError, ValueError, RecursionError):
            if (named := format_of(record)) and released.FORMATS.get(named, named) not in self._formats:
                raise _unknown_format(record) from None
            raise Rejected("unreadable", "the record is damaged, or another program wrote it") from None

    def unless_damaged(self, record: Record) -> T | None:
        """For a second reader of a topic, whose own stage makes the dead letter."""
        try:
            return self.read(record)
        except Rejected:
            return None

    async def all_in(
        self, log: Log, topic: str, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncIterator[T]:
        """`read_records`, decoded and without the damaged ones."""
        async for record in read_records(log, topic, partition, start, end):
            if (found := self.unless_damaged(record)) is not None:
                yield found


def format_of(record: Record) -> str | None:
    """The `type` that a record names, such as `window.v1`, even if the rest of it is damaged."""
    found = _FORMAT.search(record.value or b"")
    return found[1].decode() if found else None


def _unknown_format(record: Record) -> Misconfigured:
    return Misconfigured(
        f"the record at offset {record.offset} of one of Afterword's own topics is in an unknown format;"
        " a newer version or another program wrote it"
    )
