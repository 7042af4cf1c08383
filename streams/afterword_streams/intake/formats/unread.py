"""Fields that no reader takes, and that would change what an event means if one did.

Unknown fields are ignored, since a platform's events hold many. That is unsafe in three cases: a wide act has one
that was meant to narrow it, a turn has one that was meant as its namespace, or one holds a message's words.
"""

import re
from collections.abc import Iterator
from typing import Any

from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.messages import SPEAKING_ROLES, known_role, stated_role
from afterword_streams.intake.formats.values import Object, first

may_name_namespace = re.compile(rb'"(?:memoryN|n)ame_?[sS]pace"|"agent_?[iI][dD]"').search
"""Whether JSON may have such a field, without parsing it."""
NAMESPACE_NAMES = ("namespace", "memorynamespace", "agentid")
"""Without case or punctuation."""

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PLAIN_NAME = re.compile(r"[\w.@$ -]{1,64}", re.ASCII)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READ = _set(
    "type tenant_id user_id from_user_id turn_id timestamp sent_us origin name memory memory_namespace"
    " memory_all memory_history memory_unread memory_form"
)
_IDS = _set("id uuid guid uid key index idx position seq sequence number ref")
_OF_A_USER = _set("session conversation chat thread channel room memory fact")
_PARTS = _OF_A_USER | _set(
    "turn message msg mid item entry role content text"
    " namespace ns agent assistant bot project app workspace run group scope collection"
)
_FILTERS = _set(
    "only except filter where query match target tag label kind category topic subject attribute"
    " before after since until from to older range last first limit count keep"
)
_ABOUT_THE_EVENT = _set(
    "request req trace span correlation causation idempotency event delivery webhook ticket case job audit"
    " actor admin operator by client device source schema tenant org organization organisation"
)
"""An id under such a name says who asked or how the event travelled, and picks nothing out."""
_ABOUT_THE_USER = _set("user account customer author")
_PHRASE = re.compile(r"[^\W\d_]{2}\W? [^\W\d_]|[^\x00-\u024f]{4}")
_NOT_SPEECH = _set(
    "reasoning thinking thought refusal error tool function call arguments summary title name sender author from"
    " role model endpoint type reason date time timestamp at created file attachment system"
)


def unread_field(source: Object, event: Event) -> str | None:
    """The name of one that matters to this event. It is shown, so what does not look like a name is left out."""
    if event.is_wide:
        name = next(_narrowing(source, event), None)
    elif event.type == "turn" and not event.memory_namespace:
        name = namespace_field(source) or source.get("memory_unread")
    else:
        return None
    return _shown(name) if isinstance(name, str) else None


def namespace_field(source: Object) -> str | None:
    named = (
        key for key, value in source.items() if value and key[:1] in "nNaAmM" and isinstance(value, str | int)
    )
    return next((key for key in named if key.replace("_", "").lower() in NAMESPACE_NAMES), None)


def _narrowing(source: Object, event: Event) -> Iterator[str]:
    if event.type == "delete" and "turn_id" in source:
        yield "turn_id"
    if "memory_namespace" in source and event.type == ("merge" if event.memory_namespace else "erase"):
        yield "memory_namespace"
    applied = {event.tenant_id, event.user_id, event.from_user_id, event.memory_namespace, event.type}
    applied |= {event.session_id} if event.type == "delete" else set()
    for name, value in _leaves({key: value for key, value in source.items() if key not in _READ}):
        if value in (None, "", [], {}):
            # An empty one counts only where the act's own narrowing field would stand.
            own = {"turn", "message", "msg", "id"} if event.type == "delete" else {"namespace"}
            if set() < _words(name) <= own:
                yield name
        elif not (isinstance(value, str | int) and str(value) in applied) and _picks_out(name, event):
            yield name


def _picks_out(name: str, event: Event) -> bool:
    """Whether the name is that of an id, a part or a filter of what the act covers."""
    words, (outer, _, inner) = _words(name), name.partition(".")
    if not words.isdisjoint(("turn", "message", "namespace")):
        return True
    if words & _ABOUT_THE_EVENT or (event.user_id and words & _ABOUT_THE_USER):
        return False
    if inner and event.type == "delete" and _words(outer) & _OF_A_USER:
        words = _words(inner)  # The session is the one that it names, so `chat.title` picks nothing out.
    return not words.isdisjoint(_IDS | _PARTS | _FILTERS)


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
        word = re.sub(r"(?<=..)s$", "", re.sub(r"ies$", "y", word.lower()))
        found |= {word[:-2], "id"} if word.endswith("id") and word[:-2] in _PARTS else {word}
    return found


def unread_speech(message: Object, *, has_text: bool) -> str | None:
    """The field that holds further messages or, in a message that gave no text, its words."""
    for key, value in message.items():
        if key in ("content", "parts", "data", "kwargs", "message") and not isinstance(value, str):
            continue
        if isinstance(value, list):
            found = any(map(_is_speech, value))
        else:
            found = isinstance(value, str) and not has_text and _PHRASE.search(value) is not None
        if found and (isinstance(value, list) or _words(key).isdisjoint(_NOT_SPEECH)):
            return _shown(key)
    return None


def _is_speech(value: Any) -> bool:
    speaks = isinstance(value, dict) and known_role(stated_role(value)) in SPEAKING_ROLES
    return speaks and bool(first(value, "content", "parts", "text", "value"))


def _shown(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else "an unknown field"
