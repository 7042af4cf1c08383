"""Finding the list in a model's reply. A reply that holds none is a fault, never an empty list."""

import json
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from afterword_extractors.llm.faults import Fault, classify

_MAX_CANDIDATES = 8
_DECODER = json.JSONDecoder(strict=False)

Answer = TypeVar("Answer", bound=Struct)

CUT_OFF = Fault("cut_off", "split")
INVALID = Fault("invalid_reply", "retry")


class Message(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class Choice(Struct):
    message: Message | None = None
    finish_reason: str | None = None
    error: Any = None


class Completion(Struct):
    choices: list[Choice] | None = None
    usage: msgspec.Raw = msgspec.Raw()
    """Read apart from the rest, so that no figure in it can spoil a good reply."""
    error: Any = None
    system_fingerprint: Any = None
    service_tier: Any = None


def first_choice(completion: Completion) -> Choice | Fault:
    """A gateway that has already sent status 200 reports its provider's failure in the body."""
    choice = completion.choices[0] if completion.choices else None
    if choice and not choice.error and choice.finish_reason != "error":
        return choice
    return classify(200, (choice and choice.error) or completion.error, {})


def answer_of(choice: Choice) -> str:
    """The reply's text after any reasoning."""
    return _text(choice.message or Message()).rpartition("</think>")[2].partition("<think>")[0].strip()


def items_of(choice: Choice, key: str) -> list[Any] | Fault:
    """The list under `key`, whatever fences, prose or reasoning surround it."""
    message = choice.message or Message()
    if (choice.finish_reason or "").startswith("content_filter"):
        return Fault("filtered", "retry")
    if message.refusal or choice.finish_reason == "refusal":
        return Fault("refusal", "retry")
    text = _text(message)
    if (whole := _as_list(_unfenced(text), key)) is not None:
        return whole
    answer = text.rpartition("</think>")[2].strip()
    if choice.finish_reason == "length" or answer.startswith("<think>"):
        return CUT_OFF
    if not answer:
        return Fault("empty_reply", "retry")
    return _embedded(answer, key)


def read_as(shape: type[Answer], item: object) -> Answer | None:
    try:
        return msgspec.convert(item, shape, strict=False)
    except msgspec.ValidationError:
        return None


def _text(message: Message) -> str:
    if isinstance(message.content, list):
        return "".join(str(part.get("text", "")) for part in message.content if part.get("type") == "text")
    return message.content or ""


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").strip("`")


def _as_list(text: str, key: str) -> list[Any] | None:
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    items = value.get(key) if isinstance(value, dict) else value
    return items if isinstance(items, list) else None


def _embedded(answer: str, key: str) -> list[Any] | Fault:
    """Prose may show the empty form beside the answer, so an empty list counts only when all are empty."""
    starts = [match.end() for match in re.finditer(rf'"{key}"\s{{0,20}}:\s{{0,20}}(?=\[)', answer)]
    for start in reversed(starts[-_MAX_CANDIDATES:]):
        try:
            items, _ = _DECODER.raw_decode(answer, start)
            msgspec.json.encode(items)  # Refuses half a surrogate pair, which no topic could carry.
        except json.JSONDecodeError as error:
            # Some servers report a normal stop at the output cap.
            return CUT_OFF if error.pos >= len(answer) or error.msg.startswith("Unterminated") else INVALID
        except (ValueError, RecursionError):
            return INVALID
        if items:
            return list(items)
    return [] if starts else INVALID
