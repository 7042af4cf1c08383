"""Decoding events from bytes. No message of a `Rejected` quotes the input."""

import re
from typing import Any

import msgspec

from afterword.errors import Rejected
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.envelopes import open_cloud_event, with_attributes
from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.limits import MAX_DEPTH, MAX_EVENT_BYTES, MAX_MESSAGES, too_large
from afterword_streams.intake.formats.mapping import Mapping
from afterword_streams.intake.formats.messages import SPEAKING_ROLES
from afterword_streams.intake.formats.otlp import is_otlp, model_calls
from afterword_streams.intake.formats.shapes import Found, number_turns, to_events
from afterword_streams.intake.formats.unread import may_name_namespace
from afterword_streams.intake.formats.values import Object, parse_json

_decode = msgspec.json.Decoder(Event).decode
_BUFFERED_DELETE = ("tenant_id", "user_id", "session_id", "turn_id", "timestamp", "type")
_BUFFERED_TIME = re.compile(r"[\d-]{10}T[\d:]{8}(?:\.\d{6})?\+00:00")
_HOLDS_MORE = re.compile(rb'"(?:messages|input|specversion)"').search


def decode_plain(value: bytes) -> Event | None:
    """The quick way, in one typed decode. None means that the bytes need the general reader."""
    if len(value) > MAX_EVENT_BYTES:
        return None
    try:
        event = _decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    content = event.content
    if event.type == "turn":
        if (
            content is None
            or event.role not in SPEAKING_ROLES
            or (not event.memory_namespace and may_name_namespace(value))
        ):
            return None
    elif (
        event.is_wide
        or event.role
        or (content is None and event.type in ("remember", "correct"))
        or _HOLDS_MORE(value)
    ):
        return None
    # Fields that are ignored can be nested too deep only if they have the room for it.
    if len(value) - len(content or "") > 2 * MAX_DEPTH and value.count(b"[") + value.count(b"{") > MAX_DEPTH:
        return None
    return event


def decode_events(body: bytes) -> list[Event | Rejected]:
    """One event or a list of them, any of which may carry `messages`. They are not yet checked.

    Turns of a history, or of a list of several events, get ids that are the same each time it is sent.
    A lone event gets none. Raises `Rejected` if the body as a whole is unusable.
    """
    if event := decode_plain(body):
        return [event]
    value = parse_json(check_size(body))
    for each in value if isinstance(value, list) else ():
        if isinstance(each, dict) and _is_buffered_session_delete(each):
            del each["turn_id"]
    return read_list(value, Dates()) if isinstance(value, list) else read_object(value, Dates())


def _is_buffered_session_delete(event: Object) -> bool:
    """Exactly what `delete_session` of the released `BufferedPublisher` sends. Its `delete_turn` sends no null."""
    return (
        event.get("type") == "delete"
        and tuple(name for name in event if name not in ("memory_namespace", "memory_group"))
        == _BUFFERED_DELETE
        and event["turn_id"] is None
        and _BUFFERED_TIME.fullmatch(str(event["timestamp"])) is not None
    )


def check_size(value: bytes | None) -> bytes:
    if not value:
        raise Rejected("empty", "the record has no value")
    if len(value) > MAX_EVENT_BYTES:
        raise too_large("the event", MAX_EVENT_BYTES, "bytes")
    return value


def read_object(
    value: Any, dates: Dates, mapping: Mapping | None = None, outer: Object | None = None
) -> Found:
    """`outer` holds what came beside the value: a Kafka record's key and headers."""
    data, attributes = open_cloud_event(value)
    outer = (outer or {}) | attributes
    if isinstance(data, dict):
        if is_otlp(data):
            return read_list(list(model_calls(data)), dates, mapping, outer)
        if mapping and (data := mapping.apply(data, outer)) is None:
            return []
        data = with_attributes(data, outer)
    return to_events(data, dates, mapping)


def read_list(
    values: list[Any], dates: Dates, mapping: Mapping | None = None, outer: Object | None = None
) -> Found:
    found: Found = []
    # The id of a CloudEvent that holds a list is not the id of each event in it.
    outer = {name: each for name, each in (outer or {}).items() if name != "ce_id"}
    for value in values:
        try:
            found += read_object(value, dates, mapping, outer)
        except Rejected as error:
            found.append(error.with_traceback(None))
        if len(found) > MAX_MESSAGES:
            raise too_large("the list", MAX_MESSAGES, "events")
    return number_turns(found) if len(values) > 1 else found
