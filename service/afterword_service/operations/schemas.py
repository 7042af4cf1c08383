"""JSON Schemas of the public records, made from the types that read them."""

from typing import Any

import msgspec

from afterword_core.entries import Entry
from afterword_streams.intake.formats.event import NEEDS, Event
from afterword_streams.log.generations import Live

TYPES = {"event": Event, "memory": Entry, "live": Live}


def json_schema(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = {
        "$schema": "https://json-schema.org/draft/2020-12/schema"
    } | msgspec.json.schema(TYPES[name])
    if name == "memory":  # Its mentions are Afterword's own, and may change with any release.
        schema["$defs"] = {each: schema["$defs"][each] for each in ("Entry", "Scope")}
        schema["$defs"]["Entry"]["properties"]["mentions"]["items"] = {"type": "object"}
        schema["$defs"]["Entry"]["properties"]["type"]["enum"].append("memory.v1")
    if name != "event":
        return schema
    del schema["$defs"]["Event"]["properties"]["sent_us"]
    cases = [
        {"properties": {"type": {"const": type}}, "required": [*needs, *["type"] * (type != "turn")]}
        for type, needs in NEEDS.items()
    ]
    return schema | {"required": ["tenant_id", "user_id"], "oneOf": cases}
