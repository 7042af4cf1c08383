"""What other systems need to know: the public records' JSON Schemas, and Kafka's topics and ACLs. Nothing connects."""

from typing import Any

import msgspec

from afterword.changes import Change
from afterword.times import DAY
from afterword_core.entries import Entry
from afterword_service.settings import Settings
from afterword_streams.backends.kafka.needs import Needs, needs
from afterword_streams.intake.formats.event import NEEDS, OWN_FIELDS, Event
from afterword_streams.log.generations import Live
from afterword_streams.log.topics import Generation, Topics, every_spec

TYPES = {"event": Event, "change": Change, "memory": Entry, "live": Live}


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
    for field in OWN_FIELDS:
        del schema["$defs"]["Event"]["properties"][field]
    cases = [
        {"properties": {"type": {"const": type}}, "required": [*needs, *["type"] * (type != "turn")]}
        for type, needs in NEEDS.items()
    ]
    return schema | {"required": ["tenant_id", "user_id"], "oneOf": cases}


def kafka_needs(settings: Settings, generation: int = 1, partitions: int | None = None) -> Needs:
    """A later generation is given all its own topics, though a replay may share some with its parent.

    With `partitions`, it is one that changes the count. The topics that all generations share keep theirs.
    """
    own_stages = Generation(generation, generation, generation, generation, generation if partitions else 1)
    topics = Topics(settings.topic_prefix, own_stages, settings.input_topics)
    retentions_us = int(settings.retention_days * DAY), int(settings.audit_retention_days * DAY)
    specs = every_spec(topics, settings.partitions, *retentions_us)
    if partitions:
        specs = [
            each._replace(partitions=partitions) if each.name in topics.by_scope else each for each in specs
        ]
    return needs(topics, specs, settings.kafka_replication, settings.kafka_max_message_bytes)
