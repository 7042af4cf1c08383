"""What may wrap an event: a CloudEvent, or Schema Registry framing."""

import base64
from collections.abc import Mapping
from typing import Any

from afterword.errors import Rejected
from afterword.text import digest
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS
from afterword_streams.intake.formats.values import Object, invalid, parse_embedded, parse_json
from afterword_streams.intake.registry.framing import PREFIX_BYTES, VALUE_HEADER, varint

_AVRO_FILE = b"Obj\x01"
_FIELDS_TO_JUDGE = 200


def open_cloud_event(value: Any) -> tuple[Any, Object]:
    """The data and the attributes, named as binary mode names them. Anything else is its own data."""
    if not (isinstance(value, dict) and "specversion" in value and "tenant_id" not in value):
        return value, {}
    attributes = {f"ce_{name}": each for name, each in value.items()}
    _refuse_named_format(str(value.get("datacontenttype")))
    if (encoded := value.get("data_base64")) is not None:
        try:
            return parse_json(base64.b64decode(encoded)), attributes
        except (TypeError, ValueError):
            raise invalid("data_base64") from None
    if value.get("data") is None:
        raise Rejected("empty", "the CloudEvent has no data")
    return parse_embedded(value["data"]), attributes


def with_attributes(data: Object, attributes: Object) -> Object:
    """A CloudEvent's time and identity stand in where its data gives none."""
    if attributes.get("ce_id") is None:
        return data
    id = f"{attributes.get('ce_source', '')}#{attributes['ce_id']}"
    defaults = {
        "turn_id": id if len(id) <= MAX_ID_CHARACTERS else digest(id),
        "timestamp": attributes.get("ce_time"),
    }
    if str(data.get("type")).strip().lower() in ("edit", "delete"):
        del defaults["turn_id"]  # There it names another event's turn.
    return data | {name: value for name, value in defaults.items() if data.get(name) in (None, "")}


def unframe(value: bytes, headers: Mapping[str, bytes | None]) -> bytes:
    """The JSON in a record that is read without a registry. Avro and Protobuf are refused by name."""
    prefix = PREFIX_BYTES.get(value[0], 0)
    schema_id = headers.get(VALUE_HEADER)
    payload = value[prefix:] if len(value) > prefix and not schema_id else value
    if payload.lstrip()[:1] in (b"{", b"[") and payload.rstrip()[-1:] in (b"}", b"]"):
        return payload
    for name, header in headers.items():
        if header and name.lower() == "content-type":
            _refuse_named_format(header.decode("latin-1"))
    if value.startswith(_AVRO_FILE):
        raise _unsupported("Avro")
    if schema_id:
        # For Protobuf, the message's index follows the id.
        raise _unsupported("Protobuf" if len(schema_id) > PREFIX_BYTES.get(schema_id[0], 0) else "Avro")
    if len(payload) < len(value) and not payload.startswith(b'{"'):
        raise _unsupported("Protobuf" if _is_protobuf(payload) else "Avro")
    return payload


def _refuse_named_format(content_type: str) -> None:
    for name in ("Avro", "Protobuf"):
        if name.lower() in content_type.lower():
            raise _unsupported(name)


def _unsupported(name: str) -> Rejected:
    return Rejected(
        name.lower(),
        f"the record looks like {name}, which is read only in a schema registry's framing and with "
        "AFTERWORD_SCHEMA_REGISTRY_URL set",
    )


def _is_protobuf(payload: bytes) -> bool:
    """Whether it is a list of message indexes and then well-formed fields. Avro has no marks of its own."""
    try:
        zigzag_count, at = varint(payload, 0)
        if zigzag_count % 2 or zigzag_count > _FIELDS_TO_JUDGE:
            return False
        for _ in range(zigzag_count // 2):
            at = varint(payload, at)[1]
        for _ in range(_FIELDS_TO_JUDGE):
            at = _past_field(payload, at)
            if at >= len(payload):
                break
    except (IndexError, KeyError):
        return False
    return at <= len(payload)


def _past_field(payload: bytes, at: int) -> int:
    tag, at = varint(payload, at)
    number, wire_type = divmod(tag, 8)
    if number and wire_type in (0, 2):
        size, at = varint(payload, at)
        return at + size if wire_type else at
    return at + {1: 8, 5: 4}[wire_type]
