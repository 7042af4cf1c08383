"""Reading the memories that Mem0's `get_all` returns, from its library or its platform, in Python or TypeScript."""

import contextlib
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Evidence, Origin, Tags
from afterword.text import digest
from afterword.times import DAY, MINUTE, to_us
from afterword_core.labels import MAX_TAGS, checked_tags
from afterword_core.rules.imports import Imported
from afterword_extractors.builtin import read_statement
from afterword_streams.imports.target import Target
from afterword_streams.imports.vetting import cleaned_text
from afterword_streams.intake.formats.names import plain_name
from afterword_streams.intake.formats.values import Object, as_id, as_tags, first, invalid

MODEL = "mem0"


def is_mem0_memory(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("memory"), str)


def read_memory(place: str, item: Any, target: Target) -> list[Imported]:
    """Its text is read as that of a `remember` is, which may give several memories. Raises `Rejected`."""
    if not is_mem0_memory(item):
        raise Rejected("invalid_field", "it has no text under `memory`")
    fields = {plain_name(key): value for key, value in item.items()}
    if fields.get("lifecyclestate") == "deleted":
        raise Rejected("deleted", "it was deleted in Mem0")
    scope = target.scope(target.tenant, first(fields, "userid") or target.user, fields.get("agentid"))
    text = cleaned_text(item["memory"])
    id = as_id(fields.get("id"), "id") or digest(text)
    sources = _sources(fields, id, text, target)
    origin: Origin = "agent" if first(fields, "attributedto", "role") == "assistant" else "extracted"
    found = []
    for claim in read_statement(text, sources[0]):
        claim = replace(claim, expires_us=_expiry(fields.get("expirationdate")))
        own = [replace(each, quote=claim.evidence.quote) for each in sources]
        memory = Imported(scope, place, id, claim, own, origin, MODEL)
        if fields.get("replacedby") or fields.get("lifecyclestate") not in (None, "active"):
            memory.valid_to_us, memory.superseded_by = (
                sources[-1].said_us,
                as_id(fields.get("replacedby"), "replaced_by"),
            )
        found.append(memory)
    return found


def _sources(fields: Object, id: str, text: str, target: Target) -> list[Evidence]:
    """When it was made, and when its text last changed. With neither, it is dated now."""
    given = {"created_at": fields.get("createdat"), "updated_at": fields.get("updatedat")}
    times = sorted(target.time(value, name) for name, value in given.items() if value)
    if times and times[-1][0] - times[0][0] < MINUTE:
        del times[1:]
    run_id, tags = as_id(first(fields, "runid", "sessionid"), "run_id"), _tags(fields)
    return [
        Evidence(digest(MODEL, id, str(n)), text, said_us, target.now_us, run_id, id, 0, zone, tags)
        for n, (said_us, zone) in enumerate(times or [(target.now_us, 0)])
    ]


def _expiry(day: Any) -> int | None:
    """Mem0 serves a memory to the end of that day, in UTC."""
    try:
        return None if not day else to_us(datetime.fromisoformat(day[:10])) + DAY
    except (TypeError, ValueError, KeyError):
        raise invalid("expiration_date") from None


def _tags(fields: Object) -> Tags:
    """The app's id, and as much of the metadata as can be tags."""
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    tags: list[tuple[str, str]] = []
    for key, value in ({"app_id": fields.get("appid")} | metadata).items():
        with contextlib.suppress(Rejected):
            tags += checked_tags((as_tags({key: value}, "metadata") or {}).items())
    return tuple(sorted(tags[:MAX_TAGS]))
