"""Fields that no reader takes, and that would change what an event means if one did.

Unknown fields are ignored, since a platform's events hold many. That is unsafe in three cases: a wide act has one
that may be meant to narrow it, a turn has one that was meant as its namespace, or one holds a message's words.
A wide act cannot be undone, so there a field is ignored only if it is known to describe the request.
"""

import re
from collections.abc import Iterator
from typing import Any

from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.messages import SPEAKING_ROLES, known_role, stated_role
from afterword_streams.intake.formats.values import Object, field_of, first

may_name_namespace = re.compile(rb'"(?:memoryN|n)ame_?[sS]pace"|"agent_?[iI][dD]"').search
"""Whether JSON may have such a field, without parsing it."""
NAMESPACE_NAMES = ("namespace", "memorynamespace", "agentid")
"""Without case or punctuation."""

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PLAIN_NAME = re.compile(r"[\w.@$ -]{1,64}", re.ASCII)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READ = _set(
    "type tenant_id user_id from_user_id turn_id timestamp sent_us origin memory memory_namespace"
    " memory_all memory_history memory_unread memory_form memory_backfill memory_group memory_traceparent"
)
_ABOUT_THE_REQUEST = _set(
    "reason cause note description title legal gdpr request req requested requester initiator initiated ticket case"
    " job audit trace traceparent tracestate span correlation causation idempotency event delivery webhook header"
    " attempt retry priority actor admin operator by user account customer email tenant org organization"
    " organisation client device ip locale language source producer service platform provider method sdk schema"
    " version env environment region at time timestamp timezone"
)
"""Who asked, why, when and by what way."""
_BESIDE_THOSE = _set(
    "x id uuid key name type code url address number count agent app api basis system"
    " created updated deleted sent received occurred"
)
"""Words that may complete such a name, as in `user_agent`, and that say nothing of the request alone."""
_WRAPPERS = _set("meta metadata data payload context attribute property extra")
_SESSIONS = _set("session conversation chat thread")
_TURNS = _set("turn message msg")
_PHRASE = re.compile(r"[^\W\d_]{2}\W? [^\W\d_]|[^\x00-\u024f]{4}")
_NOT_SPEECH = _set(
    "reasoning thinking thought refusal error tool function call arguments summary title name sender author from"
    " role model endpoint type reason date time timestamp at created file attachment system"
    " think document image result"
)
_AN_EARLIER_MESSAGE = _set("parent previous quote quoted to referenced original")


def unread_field(source: Object, event: Event) -> str | None:
    """The name of one that matters to this event. It is shown, so what does not look like a name is left out."""
    if event.is_wide:
        name = next(_narrowing(source, event), None)
    elif event.type == "turn" and not event.memory_namespace:
        name = namespace_field(source) or source.get("memory_unread")
    else:
        return None
    return shown(name) if isinstance(name, str) else None


def namespace_field(source: Object) -> str | None:
    named = (
        key for key, value in source.items() if value and key[:1] in "nNaAmM" and isinstance(value, str | int)
    )
    return next((key for key in named if key.replace("_", "").lower() in NAMESPACE_NAMES), None)


def _narrowing(source: Object, event: Event) -> Iterator[str]:
    if event.type == "delete" and "turn_id" in source:
        yield "turn_id"
    for name in ("memory_namespace", "memory_group"):
        if name in source and event.type == ("merge" if getattr(event, name) else "erase"):
            yield name
    applied = {event.tenant_id, event.user_id, event.from_user_id, event.memory_namespace, event.type}
    applied |= {event.memory_group}
    applied |= {event.session_id} if event.type == "delete" else set()
    # An empty one counts only where the act's own narrowing field would stand.
    own = _TURNS | {"id"} if event.type == "delete" else {"memory", "namespace"}
    for name, value in _leaves({key: value for key, value in source.items() if key not in _READ}):
        if value in (None, "", {}) or value is False:
            if (words := _words(name)) <= own and words - {"memory"}:
                yield name
        elif not ((isinstance(value, str | int) and str(value) in applied) or _describes(name, event)):
            yield name


def _describes(name: str, event: Event) -> bool:
    """Whether the field is about the request, or about the session that a `delete` names."""
    if _words(name) & (_TURNS | {"namespace"}):
        return False
    if event.type == "delete" and _may_name_a_message(_words(name)):
        return False
    wrappers = _WRAPPERS | _SESSIONS if event.type == "delete" else _WRAPPERS
    words = next((each for each in map(_words, name.split(".")) if not each <= wrappers), set())
    return bool(words & _ABOUT_THE_REQUEST) and words <= _ABOUT_THE_REQUEST | _BESIDE_THOSE


def _may_name_a_message(words: set[str]) -> bool:
    """Matrix's `event_id` and Chatwoot's `source_id` do. A `source_user_id` says whose it is."""
    ways = _set("event delivery source provider platform")
    rest = words - ways - _WRAPPERS - _SESSIONS - {"x", "client"}
    return bool(words & ways and rest) and rest <= {"id", "uuid", "key"}


def _leaves(source: Object, path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in source.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{path}{key}.")
        else:
            yield path + key, value


def _words(name: str) -> set[str]:
    """In the singular, however the name is cased: `messageIDs` and `messageid` both give message and id."""
    found = set()
    for word in _WORDS.findall(name.replace("IDs", "Ids")):
        word = re.sub(r"(?<=.[^si])s$", "", re.sub(r"ies$", "y", word.lower()))
        is_id = word.endswith("id") and word[:-2] in _TURNS | _ABOUT_THE_REQUEST
        found |= {word[:-2], "id"} if is_id else {word}
    return found


def unread_speech(message: Object, *, has_text: bool) -> str | None:
    """The field that holds further messages or, in a message that gave no text, its words."""
    for key, value in message.items():
        if key in ("content", "parts") and isinstance(value, list):
            found = not has_text and any(map(_is_unknown_text_part, value))
        elif key in ("content", "parts", "data", "kwargs", "message") and not isinstance(value, str):
            continue
        elif isinstance(value, list):
            found = any(map(_is_speech, value))
        elif isinstance(value, dict):
            found = _is_speech(value) and _words(key).isdisjoint(_NOT_SPEECH | _AN_EARLIER_MESSAGE)
        else:
            is_phrase = isinstance(value, str) and not has_text and _PHRASE.search(value) is not None
            found = is_phrase and _words(key).isdisjoint(_NOT_SPEECH)
        if found:
            return shown(key)
    return None


def _is_unknown_text_part(part: Any) -> bool:
    kind, text = field_of(part, "type"), field_of(part, "text")
    if not (isinstance(kind, str) and isinstance(text, str) and _PHRASE.search(text)):
        return False
    return not part.get("thought") and _words(kind).isdisjoint(_NOT_SPEECH)


def _is_speech(value: Any) -> bool:
    speaks = isinstance(value, dict) and known_role(stated_role(value)) in SPEAKING_ROLES
    return speaks and bool(first(value, "content", "parts", "text", "value"))


def shown(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else "an unknown field"
