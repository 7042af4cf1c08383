"""The schemas of one batch of records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import msgspec

from afterword.errors import Rejected
from afterword_streams.intake.registry.client import Decoders, SchemaRegistry
from afterword_streams.intake.registry.framing import KEY_HEADER, VALUE_HEADER, Decoded, Frame, frame_of
from afterword_streams.log.protocol import Record


@dataclass(frozen=True)
class Schemas:
    decoders: Decoders
    topic: str
    with_keys: bool
    """Whether keys are read, so that their schemas are needed too."""

    @classmethod
    async def fetch(
        cls, registry: SchemaRegistry, topic: str, records: Sequence[Record], *, with_keys: bool
    ) -> Self:
        frames = {"value": map(_value_frame, records), "key": map(_key_frame, records if with_keys else ())}
        wanted = {(each.schema, f"{topic}-{part}") for part in frames for each in frames[part] if each}
        return cls(await registry.decoders(wanted), topic, with_keys)

    def value(self, record: Record) -> Decoded | None:
        """As JSON, or None if it names no schema. Raises `Rejected`."""
        if (frame := _value_frame(record)) is None:
            return None
        if isinstance(
            self.decoders[frame.schema, f"{self.topic}-value"], Rejected
        ) and frame.payload.startswith(b'{"'):
            return Decoded(frame.payload)  # JSON can be read without its schema.
        return self._decoded(frame, "value")

    def key(self, record: Record) -> bytes | None:
        """As text. A key with a schema is a string, a number, or a record whose one field is."""
        if not self.with_keys or (frame := _key_frame(record)) is None:
            return record.key
        try:
            key = msgspec.json.decode(self._decoded(frame, "key").json)
        except msgspec.DecodeError:
            key = None
        if isinstance(key, dict) and len(key) == 1:
            [key] = key.values()
        if type(key) not in (str, int):
            raise Rejected("invalid_field", "the record's key is not one string or number")
        return str(key).encode()

    def _decoded(self, frame: Frame, part: str) -> Decoded:
        if isinstance(decode := self.decoders[frame.schema, f"{self.topic}-{part}"], Rejected):
            raise Rejected(decode.reason, str(decode))
        return decode(frame.payload)


def _value_frame(record: Record) -> Frame | None:
    return frame_of(record.value, dict(record.headers).get(VALUE_HEADER))


def _key_frame(record: Record) -> Frame | None:
    return frame_of(record.key, dict(record.headers).get(KEY_HEADER))
