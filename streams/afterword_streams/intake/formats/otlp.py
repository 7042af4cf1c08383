"""OTLP in its JSON encoding, as an OpenTelemetry Collector writes it to a file or to Kafka."""

from collections.abc import Iterator
from typing import Any

from afterword_streams.intake.formats.values import Object, field_of, first

_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_TIMES = ("startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano")


def is_otlp(source: Object) -> bool:
    return "resourceSpans" in source or "resourceLogs" in source


def model_calls(export: Object) -> Iterator[Object]:
    """The attributes of each span, span event and log record that holds the messages of a call to a model."""
    for resources, scopes, records in _SIGNALS:
        for resource in _objects(export, resources):
            shared = _attributes(resource.get("resource"))
            for scope in _objects(resource, scopes):
                for record in _objects(scope, records):
                    yield from _calls(record, shared)


def _calls(record: Object, shared: Object) -> Iterator[Object]:
    own, body = _attributes(record), _value(record.get("body"))
    own |= body if isinstance(body, dict) else {}
    times = (record.get(name) for name in _TIMES)
    call = shared | own | {"timestamp": next((each for each in times if each not in (None, 0, "0")), None)}
    holds_messages = first(own, "gen_ai.input.messages", "gen_ai.output.messages") is not None
    if holds_messages and call.get("gen_ai.operation.name") != "execute_tool":
        yield call | {"session_id": first(call, "session_id", "gen_ai.conversation.id", "session.id")}
    for event in _objects(record, "events"):
        yield from _calls(event, call)


def _objects(source: Any, name: str) -> list[Object]:
    values = field_of(source, name)
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def _attributes(source: Any, name: str = "attributes") -> Object:
    return {str(each.get("key")): _value(each.get("value")) for each in _objects(source, name)}


def _value(typed: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(typed, dict):
        return None
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"], "values")
    if "arrayValue" in typed:
        return [_value(each) for each in _objects(typed["arrayValue"], "values")]
    return first(typed, "stringValue", "intValue", "doubleValue", "boolValue")
