"""An Avro record as JSON."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import fastavro
import msgspec


def decoder(schema: str, imports: Mapping[str, str]) -> Callable[[bytes], bytes]:
    """`imports` holds the schemas that it refers to, each after those that it needs."""
    named: dict[str, Any] = {}
    aliases: dict[str, list[str]] = {}

    def note_aliases(field: dict[str, Any]) -> dict[str, Any]:
        if "aliases" in field and "fields" not in field:
            aliases[field["name"]] = field["aliases"]
        return field

    for text in (*imports.values(), schema):
        parsed = fastavro.parse_schema(json.loads(text, object_hook=note_aliases), named)

    def to_json(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        value = fastavro.schemaless_reader(stream, parsed)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return msgspec.json.encode(_with_aliases(value, aliases) if aliases else value)

    return to_json


def _with_aliases(value: Any, aliases: Mapping[str, list[str]]) -> Any:
    """A renamed field also stands under its earlier names, so that a mapping written for those still finds it."""
    if isinstance(value, list):
        return [_with_aliases(each, aliases) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _with_aliases(each, aliases) for name, each in value.items()}
    return {alias: each for name, each in fields.items() for alias in aliases.get(name, ())} | fields
