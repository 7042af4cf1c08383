"""Finding the list in a model's reply. A reply that holds none is a fault, never an empty list."""

import json
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from afterword_extractors.llm.faults import Fault

MAX_TOKENS_PER_CALL = 10**8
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


class Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Completion(Struct):
    choices: list[Choice] | None = None
    usage: msgspec.Raw = msgspec.Raw()
    """Read apart from the rest, so that no figure in it can spoil a good reply."""
    error: Any = None


def usage_of(completion: Completion) -> Usage:
    """A figure that cannot be one call's count of tokens is taken as not reported."""
    try:
        stated = msgspec.json.decode(completion.usage, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return Usage()
    return Usage(*(_tokens(stated[name]) if name in stated else 0 for name in Usage.__struct_fields__))


def _tokens(figure: msgspec.Raw) -> int:
    try:
        tokens = msgspec.json.decode(figure, type=int, strict=False)
    except ValueError:
        return 0
    return tokens if 0 <= tokens <= MAX_TOKENS_PER_CALL else 0


def items_of(choice: Choice, key: str) -> list[Any] | Fault:
    """The list under `key`, whatever fences, prose or reasoning surround it."""
    message = choice.message or Message()
    if choice.finish_reason == "content_filter":
        return Fault("filtered", "retry")
    if message.refusal:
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
