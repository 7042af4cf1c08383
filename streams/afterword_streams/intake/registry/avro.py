"""An Avro record as JSON."""

import io
import json
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import fastavro
import msgspec

from afterword_streams.intake.formats.limits import MAX_VALUES, too_large
from afterword_streams.intake.registry.framing import Decoded

_COUNTED = "afterword-counted"
"""A logical type for the values that can take no bytes, of which a tiny record could otherwise hold billions."""
_COUNTED_TYPES = ("null", "record", "error")
_values: ContextVar[int] = ContextVar("values")


def _count(value: Any, *_: Any) -> Any:
    _values.set(count := _values.get() + 1 + (len(value) if isinstance(value, dict) else 0))
    if count > MAX_VALUES:
        raise too_large("the record", MAX_VALUES, "values")
    return value


fastavro.read.LOGICAL_READERS.update({f"{kind}-{_COUNTED}": _count for kind in _COUNTED_TYPES})


def decoder(schema: str, imports: Mapping[str, str]) -> Callable[[bytes], Decoded]:
    """`imports` holds the schemas that it refers to, each after those that it needs."""
    named: dict[str, Any] = {}
    for text in (*imports.values(), schema):
        parsed = fastavro.parse_schema(json.loads(text, object_hook=_for_reading), named)
    renamed = any(field.get("aliases") for each in named.values() for field in each.get("fields", ()))

    def to_json(payload: bytes) -> Decoded:
        stream = io.BytesIO(payload)
        _values.set(0)
        value = fastavro.schemaless_reader(stream, parsed, return_record_name=renamed)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return Decoded(msgspec.json.encode(_with_aliases(value, parsed, named) if renamed else value))

    return to_json


def _for_reading(schema: dict[str, Any]) -> dict[str, Any]:
    # A writer's defaults are never used, and registries accept some that fastavro does not.
    schema.pop("default", None)
    # A timestamp stays an epoch number. As a date, one such as "never" would fail its whole record.
    if "timestamp-" in str(schema.get("logicalType")):
        del schema["logicalType"]
    if schema.get("items") == "null":
        schema["items"] = {"type": "null", "logicalType": _COUNTED}
    if schema.get("type") in _COUNTED_TYPES:
        schema["logicalType"] = _COUNTED
    return schema


def _with_aliases(value: Any, schema: Any, named: Mapping[str, Any]) -> Any:
    """A renamed field also stands under its earlier names, so that a mapping written for those still finds it.

    That holds in its own record alone, since a field of the same name in another means something else.
    """
    if isinstance(value, tuple):  # A named branch of a union.
        schema, value = value
    if not isinstance(value, list | dict):
        return value
    if isinstance(schema, list):
        inner = "items" if isinstance(value, list) else "values"
        schema = next(each for each in schema if isinstance(each, dict) and inner in each)
    if isinstance(schema, str):
        schema = named[schema]
    if isinstance(value, list):
        return [_with_aliases(each, schema["items"], named) for each in value]
    if "fields" not in schema:
        return {key: _with_aliases(each, schema["values"], named) for key, each in value.items()}
    fields = schema["fields"]
    own = {each["name"]: _with_aliases(value[each["name"]], each["type"], named) for each in fields}
    return {alias: own[each["name"]] for each in fields for alias in each.get("aliases", ())} | own
