"""Reading the memories that Mem0's `get_all` returns, from its library or its platform, in Python or TypeScript."""

import contextlib
import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import USER, Claim, Dated, Evidence, Tags
from afterword.text import digest
from afterword.times import DAY, MINUTE, SECOND, to_us
from afterword_core.labels import MAX_TAGS, checked_tags
from afterword_core.rules.imports import Imported
from afterword_extractors.builtin import read_statement
from afterword_extractors.language.markup import without_markup
from afterword_streams.imports.target import Target
from afterword_streams.imports.vetting import cleaned_text
from afterword_streams.intake.formats.messages import known_role
from afterword_streams.intake.formats.names import plain_name
from afterword_streams.intake.formats.values import Object, as_id, as_tags, first, invalid

MODEL = "mem0"

_MARKDOWN = re.compile(r"^(?:[-*+•]|#{1,6}|\d\d?\.) +|`([^`]+)`|\[([^\[\]]+)\]\([^()\s]+\)")
"""A bullet or heading, code or a link. In a chat these may mark another's words, but here they only decorate."""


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
    text = cleaned_text(without_markup(_MARKDOWN.sub(r"\1\2", cleaned_text(item["memory"]))))
    id = as_id(fields.get("id"), "id") or digest(text)
    sources = _sources(fields, id, text, target)
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    # Among an application's own metadata, a `developer` is a job.
    inner = {plain_name(k): v for k, v in metadata.items() if type(v) in (str, int) and v != "developer"}
    if all(known_role(first(each, "attributedto", "role")) in (None, "user") for each in (fields, inner)):
        actor = as_id(fields.get("actorid") or inner.get("actorid"), "actor_id")
        claims = read_statement(text, sources[0], actor if actor and actor != scope.user_id else USER)
    else:  # What the assistant said is never a fact about the user.
        claims = [Claim(text, sources[0], "episode", recap="reply")]
    found = []
    for claim in claims:
        claim = replace(claim, expires_us=_expiry(fields.get("expirationdate")))
        own = [replace(each, quote=claim.evidence.quote) for each in sources]
        memory = Imported(scope, place, id, claim, own, model=MODEL)
        if fields.get("replacedby") or fields.get("lifecyclestate") not in (None, "active"):
            changed = target.time(fields["updatedat"], "updated_at")[0] if fields.get("updatedat") else 0
            memory.valid_to_us = max(changed, sources[-1].said_us)
            memory.superseded_by = as_id(fields.get("replacedby"), "replaced_by")
        found.append(memory)
    return found


def _sources(fields: Object, id: str, text: str, target: Target) -> list[Evidence]:
    """`created_at` dates it. `updated_at` may be when its text changed, or only when it was uploaded or tagged.

    So that is a guess, and is left out where a caller gave the first time, which is then in whole seconds.
    """
    times: list[tuple[int, int, Dated]] = []
    if created := fields.get("createdat"):
        times.append((*target.time(created, "created_at"), ""))
    if updated := fields.get("updatedat"):
        at_us, zone = target.time(updated, "updated_at")
        if not times or (times[0][0] % SECOND and at_us - times[0][0] >= MINUTE):
            times.append((at_us, zone, "guessed"))
    times = times or [(target.now_us, 0, "guessed")]
    run_id, tags = as_id(first(fields, "runid", "sessionid"), "run_id"), _tags(fields)
    return [
        Evidence(
            digest(MODEL, id, str(n)), text, said_us, target.now_us, run_id, id, 0, zone, tags, dated=dated
        )
        for n, (said_us, zone, dated) in enumerate(times)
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
