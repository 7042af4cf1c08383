"""The stored format: how an entry becomes a point, and how it comes back."""

from typing import Any
from uuid import UUID

import msgspec

from afterword.errors import Misconfigured
from afterword.records import Scope
from afterword.text import digest
from afterword_core import released
from afterword_core.entries import Entry, Mention
from afterword_sinks.qdrant.backend import Layout, Point
from afterword_sinks.qdrant.position import LastRecord, Position
from afterword_sinks.qdrant.rows import Fields
from afterword_sinks.search import terms

FORMAT = 1
"""Rises with a new index, or a change to the text that is indexed. Each payload's `type` names its own format."""
BM25_SETTINGS = terms.SETTINGS

_MENTIONS = msgspec.json.Decoder(tuple[Mention, ...])
_LAST_RECORD: msgspec.json.Decoder[LastRecord | None] = msgspec.json.Decoder(LastRecord | None)
_OTHER_LOG = (
    ". Check that the settings name the log that filled it. If that log is lost,"
    " run `afterword reconcile --keep store` to copy the store's memories into this one"
)
_LABELS = {"format": "format", "embedder": "embedder", "size": "vector size", "bm25": "BM25 settings"}


def collection_name(prefix: str, generation: int) -> str:
    return f"{prefix}-g{generation}"


def check_layout(collection: str, layout: Layout, **wanted: object) -> None:
    """Raise `Misconfigured`, with both values, for each field of the layout that is not as wanted."""
    differences = [
        f"{_LABELS.get(field, field)} {getattr(layout, field)!r}, not {value!r}"
        for field, value in wanted.items()
        if getattr(layout, field) != value
    ]
    if differences:
        mend = _OTHER_LOG if wanted.get("log_id", layout.log_id) != layout.log_id else ""
        raise Misconfigured(f"the collection {collection} was made with {' and '.join(differences)}{mend}")


def is_memory_id(text: str) -> bool:
    try:
        return str(UUID(text)) == text
    except ValueError:
        return False


def to_point(entry: Entry, dense: list[float] | None) -> Point:
    payload = msgspec.to_builtins(msgspec.structs.replace(entry, mentions=())) | {
        "tenant_id": entry.scope.tenant_id,
        "user_id": entry.scope.user_id,
        "scope": entry.scope.name.decode(),
        "text": entry.text,
        "kind": entry.kind,
        "version": entry.version,
        "valid_from_us": entry.valid_from_us,
        "keys": list(entry.keys),
        "facets": sorted({tag_facet(entry.scope, *tag) for tag in entry.tags}),
        "mentions": msgspec.json.encode(entry.mentions).decode(),
    }
    if entry.scope.group and entry.claims:
        payload["member"] = entry.user_id
    return Point(entry.id, payload, dense, None if dense is None else terms.entry_terms(entry))


def to_entry(payload: dict[str, Any]) -> Entry:
    scope = Scope(*msgspec.json.decode(payload["scope"]))
    if payload["type"] in released.FORMATS:
        old = {"keys": [], **payload, "scope": scope, "mentions": msgspec.json.decode(payload["mentions"])}
        return msgspec.convert(released.upgraded(old), Entry)
    return msgspec.convert(
        payload | {"scope": scope, "mentions": _MENTIONS.decode(payload["mentions"])}, Entry
    )


def entry_of(scope: Scope, fields: Fields) -> Entry:
    """As `to_entry`, with no keys."""
    if fields.type in released.FORMATS:
        return to_entry(msgspec.structs.asdict(fields) | {"scope": scope.name})
    whole = msgspec.structs.replace(fields, scope=scope, mentions=_MENTIONS.decode(fields.mentions))
    return msgspec.convert(whole, Entry, from_attributes=True)


def position_point(partition: int) -> Point:
    """Holds a partition's `Position`. No scope has an empty name, so no scoped read can reach it."""
    return Point(partition, {"tenant_id": "", "user_id": "", "text": "", "status": "mark", "version": 0})


def position_fields(position: Position) -> dict[str, Any]:
    """The stamp goes in `keys` because a server filters only on fields that are indexed."""
    last = msgspec.json.encode(position.last).decode()
    return {"version": position.applied, "keys": [position.stamp], "lineage": position.lineage, "last": last}


def to_position(payload: dict[str, Any]) -> Position:
    [stamp] = payload.get("keys", [""])
    last = _LAST_RECORD.decode(payload.get("last", "null"))
    return Position(int(payload.get("version", 0)), stamp, payload.get("lineage", 0), last)


def tag_facet(scope: Scope, key: str, value: str) -> str:
    """All tags share one index, so any key can be filtered by. It names the user, so it finds nobody else's entries."""
    return digest(scope.tenant_id, scope.user_id, "tag", key, value, size=8)
