"""A record before and after decoding: the prefix or header that names its schema, and the JSON that it gives."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
from uuid import UUID

from afterword.errors import Rejected

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
PREFIX_BYTES = {0: 5, 1: 17}
"""The length of the prefix, by its first byte: 0 before a schema's number, 1 before a GUID."""


class Frame(NamedTuple):
    schema: str
    """The schema's path in the registry."""
    payload: bytes
    """For Protobuf it begins with the indexes of the message in its file."""


def frame_of(data: bytes | None, header: bytes | None) -> Frame | None:
    whole = (header or b"") + (data or b"")
    size = PREFIX_BYTES.get(whole[0], 0) if whole else 0
    if data is None or not size or len(header or data) < size:
        return None
    id = whole[1:size]
    path = f"schemas/guids/{UUID(bytes=id)}" if whole[0] else f"schemas/ids/{int.from_bytes(id)}"
    return Frame(path, whole[size:])


def varint(payload: bytes, at: int) -> tuple[int, int]:
    """A number and the place after it. Raises `IndexError` if it does not end."""
    number = 0
    for index in range(10):
        number |= (payload[at + index] & 0x7F) << 7 * index
        if payload[at + index] < 0x80:
            return number, at + index + 1
    raise IndexError


FieldPath = tuple[str, ...]
"""Field names from the top of a record. It has no step for the index of a list."""


class Decoded(NamedTuple):
    """A record as JSON, with what that JSON cannot say."""

    json: bytes
    zeros: Collection[FieldPath] = ()
    """Whole numbers that are left out, because their format cannot tell 0 from a field that was never set."""
    unreadable: Collection[FieldPath] = ()
    """Fields that are left out, because they have no form in JSON."""

    def require_readable(self, paths: Iterable[str]) -> None:
        """Raises `Rejected` if one of these dotted paths leads to, into or around a field that is unreadable."""
        for wanted in map(_steps, paths if self.unreadable else ()):
            for lost in self.unreadable:
                if wanted[: len(lost)] == lost[: len(wanted)]:
                    raise Rejected("bad_record", f"`{'.'.join(lost)}` holds a value that cannot be read")

    def may_be_zero(self, path: str) -> bool:
        return _steps(path) in self.zeros


def _steps(path: str) -> FieldPath:
    return tuple(step for step in path.split(".") if not step.removeprefix("-").isdecimal())
