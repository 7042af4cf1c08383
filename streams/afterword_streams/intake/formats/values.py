"""JSON of no fixed shape, read within the limits, and the loose spellings of its single values."""

import codecs
import json
import re
from typing import Any

import msgspec

from afterword.errors import Rejected
from afterword_streams.intake.formats.limits import MAX_DEPTH, MAX_VALUES, too_large

Object = dict[str, Any]

_TO_MARK = re.compile(rb'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.?)*+"?)*+(.?)', re.DOTALL)
"""Up to the next bracket or comma that is outside a string."""
_STEPS = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}
_SURROGATE = re.compile("[\ud800-\udfff]")
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0"), False
)


def parse_json(data: bytes) -> Any:
    """Takes what real encoders write beside strict JSON: lone surrogates, raw control characters, NaN."""
    data = data.removeprefix(codecs.BOM_UTF8)
    _check_structure(data)
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            return json.loads(data.decode(), strict=False, parse_constant=lambda _: None)
    except UnicodeDecodeError:
        raise Rejected("not_json", "the event is not valid UTF-8") from None
    except (ValueError, RecursionError):
        raise Rejected("not_json", "the event is not valid JSON") from None


def _check_structure(data: bytes) -> None:
    """Limits are checked before decoding, since two bytes of brackets take about a hundred once decoded."""
    if len(data) <= MAX_VALUES and data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return
    depth = values = 0
    for mark in _TO_MARK.finditer(data):
        step = _STEPS.get(mark[1], 0)
        depth, values = depth + step, values + (step >= 0)
        if depth > MAX_DEPTH:
            raise Rejected("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            raise too_large("the event", MAX_VALUES, "JSON values")
        if depth < 0:
            return


def parse_embedded(value: Any) -> Any:
    """For a field that may hold its JSON as a string."""
    return parse_json(value.encode(errors="replace")) if isinstance(value, str) else value


def first(source: Object, *names: str) -> Any:
    for name in names:
        if (value := source.get(name)) is not None:
            return value
    return None


def field_of(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, dict) else None


def invalid(field: str) -> Rejected:
    return Rejected("invalid_field", f"`{field}` has a type or value that is not allowed")


def as_text(text: str) -> str:
    """Half an emoji, left by a cut in UTF-16, becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def as_id(value: Any, field: str) -> str | None:
    """An id is never repaired or rounded, since two users could then become one."""
    if value is None or (isinstance(value, str) and as_text(value) == value):
        return value
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    raise invalid(field)


def as_scalar(value: Any, field: str) -> str | None:
    """A number or a flag becomes its text."""
    if isinstance(value, dict | list):
        raise Rejected("invalid_field", f"`{field}` must be one string, number or flag")
    return value if value is None or isinstance(value, str) else json.dumps(value)


def as_tags(value: Any, field: str) -> dict[str, str] | None:
    """An object, or its JSON, as a header or a cell holds it. A number or a flag becomes its text."""
    try:
        value = parse_embedded(value) if value else None
    except Rejected:
        raise invalid(field) from None
    if value is None:
        return None
    if not isinstance(value, dict) or any(isinstance(each, dict | list) for each in value.values()):
        raise Rejected("invalid_field", f"`{field}` must be an object whose values are strings")
    given = {key: each for key, each in value.items() if each is not None}
    return {key: each if isinstance(each, str) else json.dumps(each) for key, each in given.items()} or None


def as_flag(value: Any, field: str) -> bool | None:
    if value is None:
        return None
    flag = _FLAGS.get(str(value).strip().lower()) if isinstance(value, str | int) else None
    if flag is None:
        raise invalid(field)
    return flag
