"""How a record names its schema: by a prefix of its bytes, or by a header that holds the same prefix."""

from typing import NamedTuple
from uuid import UUID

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
