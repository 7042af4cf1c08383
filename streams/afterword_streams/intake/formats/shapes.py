"""From decoded JSON in any known shape to plain events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import Any, TypeVar, cast, get_args

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Form
from afterword.text import digest
from afterword_core import tracing
from afterword_core.turns import LONGEST_PIECE
from afterword_streams.intake.formats.branches import LEFT_BEHIND
from afterword_streams.intake.formats.conversations import Conversation, find_conversation
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.event import (
    BOUNDARIES,
    Event,
    EventType,
    as_heard,
    event_rejection,
    fingerprint,
    id_fields,
    is_piece,
    numbered,
)
from afterword_streams.intake.formats.mapping import Mapping
from afterword_streams.intake.formats.messages import (
    SPEAKING_ROLES,
    is_message_type,
    role_of,
    stated_role,
    text_of,
    unwrap,
)
from afterword_streams.intake.formats.names import is_opted_out, time_of
from afterword_streams.intake.formats.unread import unread_field, unread_speech
from afterword_streams.intake.formats.values import (
    Object,
    as_flag,
    as_id,
    as_scalar,
    as_tags,
    as_text,
    first,
    invalid,
)
from afterword_streams.runtime.containment import rejection

Found = list[Event | Rejected]

_Place = TypeVar("_Place")
_TYPES = get_args(EventType)


def to_events(value: Any, dates: Dates, mapping: Mapping | None = None) -> Found:
    """One event, or the turns of a conversation. Raises `Rejected` if the whole is unusable."""
    if not isinstance(value, dict):
        raise Rejected("not_an_object", "the event is not a JSON object")
    kind = value.get("type")
    speaks = value.get("role") is not None and value.get("content") is not None
    is_command = kind in _TYPES and kind not in ("turn", *BOUNDARIES)
    if not is_command and _is_exchange(value):
        return _exchange(value, dates)
    conversation = None if speaks or is_command else find_conversation(value)
    if conversation is None:
        event = _event(unwrap(value), dates)
        if event.type != "turn" and event.type != _type(kind):  # A wrapped message is never a command.
            raise invalid("type")
        return [event]
    turns = _turns(conversation, dates, mapping)
    return [*turns, _event(value, dates)] if kind in BOUNDARIES else turns


def _is_exchange(value: Object) -> bool:
    return (
        "prompt" in value and "response" in value and value.get("messages") is None and not stated_role(value)
    )


def _exchange(value: Object, dates: Dates) -> Found:
    """A question and its answer in one record. They may share an id, since a turn is known by its role too."""
    sides = (
        {"role": "user", "content": value["prompt"]},
        {"role": "assistant", "content": value["response"], "name": None},
    )
    return [_event(value | side, dates) for side in sides if side["content"] is not None]


def number_turns(events: Iterable[Event | Rejected]) -> Found:
    """Give the turns of a list the ids that they will have each time it is sent again."""
    found: Found = []
    equal: Counter[tuple[str | None, ...]] = Counter()
    for _, event in joined((None, each) for each in events):
        try:
            if isinstance(event, Event) and event.type == "turn" and not event.turn_id:
                heard = as_heard(event)
                event.content, event.name, content = heard.content, heard.name, fingerprint(heard)
                whose = event.tenant_id, event.user_id, event.namespace or None, event.memory_group or None
                key = *whose, event.session_id, content
                equal[key] += 1
                event.turn_id = numbered(content, equal[key])
            found.append(event)
        except Exception as error:
            found.append(event if isinstance(event, Rejected) else event_rejection(event, error))
    return found


def joined(found: Iterable[tuple[_Place, Event | Rejected]]) -> Iterator[tuple[_Place, Event | Rejected]]:
    """Adjacent deltas of a stream under one id become one turn. Texts that each hold the last are versions."""

    def stream(placed: tuple[_Place, Event | Rejected]) -> object:
        each = placed[1]
        if isinstance(each, Event) and each.type == "turn" and each.turn_id:
            return (
                each.turn_id,
                each.role,
                each.session_id,
                each.user_id,
                each.tenant_id,
                each.memory_namespace,
                each.memory_group,
            )
        return None

    for key, group in groupby(found, stream):
        if key is None:
            yield from group
            continue
        run = cast(list[tuple[_Place, Event]], list(group))
        texts = [each.content for _, each in run if each.content]
        if _are_deltas(texts):
            whole = "".join(texts[:-1])
            whole = texts[-1] if texts[-1].strip() == whole.strip() else whole + texts[-1]
            place, turn = run[0]
            run = [(place, replace(turn, content=whole, memory=all(each.memory for _, each in run)))]
        yield from run


def _are_deltas(texts: list[str]) -> bool:
    """A version is like the text before it. Deltas are not, and meet at a space or break off again and again."""

    def is_unlike(old: str, new: str) -> bool:
        alike = SequenceMatcher(None, old[:LONGEST_PIECE], new[:LONGEST_PIECE]).ratio() >= 0.5
        return not (alike or new.startswith(old.strip()))

    pairs = list(pairwise(texts))
    if any(is_piece(new) and not new.startswith(old) for old, new in pairs):
        return True
    if any(new[0].isspace() and len(new) <= LONGEST_PIECE and is_unlike(old, new) for old, new in pairs):
        return True
    if any(old.endswith(" ") and not new[0].isupper() and is_unlike(old, new) for old, new in pairs):
        return True
    broken_off = [old[-1].isalnum() and not new[0].isupper() and is_unlike(old, new) for old, new in pairs]
    return sum(broken_off) >= 2 and not any(new.startswith(old) for old, new in pairs[:-1])


def _event(source: Object, dates: Dates) -> Event:
    event = Event(type=_type(source.get("type")), timestamp=dates.read(source.get("timestamp")))
    for field in id_fields(event):
        setattr(event, field, as_id(source.get(field), field))
    name, sent_us = source.get("name"), source.get("sent_us")
    event.name = as_text(name) if isinstance(name, str) else as_id(name, "name")
    if event.type == "remember" and _states_outright(source):
        event.attribute, event.value = (as_scalar(source.get(each), each) for each in ("attribute", "value"))
        source = source | {"value": None}
    event.role, event.content = role_of(source), text_of(source)
    event.memory = as_flag(source.get("memory"), "memory") is not False
    event.memory_namespace = as_id(source.get("memory_namespace"), "memory_namespace")
    event.memory_group = as_id(source.get("memory_group"), "memory_group")
    if event.type != "erase":  # It needs no tags, so none can make it fail.
        event.memory_tags = as_tags(source.get("memory_tags"), "memory_tags")
    event.sent_us = sent_us if type(sent_us) is int else None
    if source.get("origin") == "agent":
        event.origin = "agent"
    elif event.type != "turn" and source.get("origin") not in (None, "user"):
        raise invalid("origin")
    if event.is_wide:
        event.memory_all = bool(as_flag(source.get("memory_all"), "memory_all"))
    event.memory_history = bool(as_flag(source.get("memory_history"), "memory_history"))
    if event.type == "turn":
        event.memory_backfill = bool(as_flag(source.get("memory_backfill"), "memory_backfill"))
    event.memory_form = next((each for each in get_args(Form) if each == source.get("memory_form")), "")
    event.memory_unread = unread_field(source, event)
    if tracing.is_on() and isinstance(parent := source.get("memory_traceparent"), str):
        event.memory_traceparent = tracing.traceparent(parent)
    return event


def _states_outright(source: Object) -> bool:
    """A `value` alone is the text, as in ShareGPT."""
    return bool(source.get("attribute")) or (source.get("value") is not None and bool(source.get("content")))


def _type(kind: Any) -> EventType:
    word = kind.strip().lower() if isinstance(kind, str) else kind
    if word in _TYPES:
        return cast(EventType, word)
    if word is None or (isinstance(word, str) and is_message_type(word)):
        return "turn"
    raise invalid("type")


def _turns(conversation: Conversation, dates: Dates, mapping: Mapping | None) -> Found:
    shared = _event(conversation.shared, dates)
    found: Found = []
    for number, message in enumerate(conversation.messages, 1):
        try:
            given = _turn(message, shared, dates, mapping)
        except Exception as error:
            given = [rejection(error)]
        found += (
            each if isinstance(each, Event) else Rejected(each.reason, f"message {number}: {each}")
            for each in given
        )
    found = _with_authors(found, shared.user_id)
    unnamed = {id(each) for each in found if isinstance(each, Event) and not each.turn_id}
    found = number_turns(found)
    turns = [each for each in found if isinstance(each, Event)]
    said = [turn for turn in turns if turn.content]
    if len(said) == 1 and id(said[0]) in unnamed and said[0].timestamp is None:
        said[0].memory_form = "alone"
    _name_session([turn for turn in turns if not turn.session_id], unnamed)
    # Times are filled in after the ids are made, because a resent history comes with a new time.
    _fill_times(turns, shared.timestamp)
    return found


def _turn(message: Any, shared: Event, dates: Dates, mapping: Mapping | None) -> Found:
    """A message never leaves the scope that its conversation names, and is no command, whatever its `type`."""
    if not isinstance(message, dict):
        raise Rejected("not_an_object", "it is not a JSON object")
    message = unwrap(mapping.of_message(message) if mapping else message)
    own = {
        "type": None,
        # The many kinds of Responses item that are no message have a type and no role.
        "role": role_of(message) or ("tool" if message.get("type") not in (None, "message") else None),
        "turn_id": first(message, "turn_id", "message_id", "uuid", "id", "messageId"),
        "timestamp": time_of(message, dates),
        "sent_us": None,
    }
    turn = _event(message | own | ({"content": ""} if own["role"] == "tool" else {}), dates)
    group = shared.memory_group or turn.memory_group
    turn = replace(
        turn,
        tenant_id=shared.tenant_id or turn.tenant_id,
        user_id=turn.user_id if group else shared.user_id or turn.user_id,
        memory_group=group,
        session_id=shared.session_id or turn.session_id,
        memory=shared.memory and turn.memory and not is_opted_out(message),
        memory_namespace=shared.memory_namespace or turn.memory_namespace,
        memory_tags=(shared.memory_tags or {}) | (turn.memory_tags or {}) or None,
        memory_history=shared.memory_history,
        memory_backfill=shared.memory_backfill or turn.memory_backfill,
        memory_unread=None if shared.memory_namespace else shared.memory_unread,
    )
    speaks = turn.role in SPEAKING_ROLES
    if message.get(LEFT_BEHIND):
        return [replace(turn, type="delete", content=None)] if speaks and turn.turn_id else []
    if speaks and turn.memory and (field := unread_speech(message, has_text=bool(turn.content))):
        return [
            turn,
            Rejected(
                "unread_text",
                f"`{field}` holds words that are not read; a message's go in `content`, as text",
            ),
        ]
    return [turn]


def _with_authors(found: Found, sender: str | None) -> Found:
    """In a group's history each message may name its own `user_id`, and a reply that names none has its asker's.

    The list's own is taken only where the messages cannot be several people's.
    """
    turns = [each for each in found if isinstance(each, Event) and each.memory_group]
    spoken = [each for each in turns if each.role == "user"]
    if len({each.name for each in spoken}) < 2 and all(each.user_id in (None, sender) for each in spoken):
        for each in spoken:
            each.user_id = sender
    asker, unknown = None, set()
    for turn in turns:
        if turn.role == "user":
            asker = turn.user_id
        turn.user_id = turn.user_id or asker
        if not turn.user_id and any(not each.user_id for each in spoken):
            unknown.add(id(turn))
    refusal = Rejected("missing_user", "in a list of several members' messages, each needs its `user_id`")
    return [refusal if id(each) in unknown else each for each in found]


def _name_session(turns: list[Event], unnamed: set[int]) -> None:
    """A conversation with no id gets one from its first user turn, which stays the same as it grows.

    Two conversations may begin alike, so each turn's id then also hashes all the turns before it.
    """
    opening = next((turn for turn in turns if turn.role == "user" and turn.content), None)
    session_id, before = digest(opening.turn_id or "" if opening else ""), ""
    for turn in turns:
        turn.session_id = session_id
        if turn.content and id(turn) in unnamed:
            turn.turn_id = before = digest(before, turn.turn_id or "")


def _fill_times(turns: list[Event], shared: datetime | None) -> None:
    latest = shared
    for turn in turns:
        if turn.timestamp is None:
            turn.timestamp = latest
        elif latest is None or turn.timestamp > latest:
            latest = turn.timestamp
