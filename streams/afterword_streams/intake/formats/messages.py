"""One message, in any library's shape: who speaks, and the words that are their own."""

import re
from typing import Any

from afterword_streams.intake.formats.values import Object, as_flag, as_text, first, invalid

SPEAKING_ROLES = ("user", "assistant")
SILENT_ROLES = ("system", "developer", "tool", "function")

_SPELLINGS = {
    "user": "user human customer prompter",
    "assistant": "assistant agent ai gpt model bot chatbot chatgpt",
    "system": "system developer",
    "tool": "tool function observation ipython remove reasoning thinking compaction item_reference",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_TOOL_ENDINGS = ("_call", "_calls", "_output", "_result", "_response", "_request", "_use", "_tools")
_TOOL_TYPE = re.compile(
    r"(?:^|_)(?:tool|function|mcp)_|^(?:web_search|file_search|computer|code_interpreter|image_generation"
    r"|local_shell|shell|apply_patch)_(?:call|call_output|result)$"
)
_MODEL_NAME = re.compile(
    r"(?:[\w.-]+/)?(?:(?:chat)?gpt|claude|gemini|gemma|llama|mi[sx]tral|qwen|deepseek|grok|copilot|o\d)"
    r"(?:[-\d].*| \D*\d.*)?",
    re.IGNORECASE,
)
"""A family's name, alone or with a version. "Claude Martin" is a person."""
_MESSAGE_TYPES = ("turn", "message", "chat", "text")
_TEXT_PARTS = (None, "text", "input_text", "output_text")


def unwrap(message: Object) -> Object:
    """Lift the fields that LangChain's serialisations, or a `message` field, hold a level down."""
    if message.get("type") == "constructor" and isinstance(inner := message.get("kwargs"), dict):
        path = message.get("id")
        own = {"type": path[-1] if isinstance(path, list) and path else None, "id": None}
        return message | own | inner
    if message.get("content") is None:
        for name in ("data", "message"):
            if isinstance(inner := message.get(name), dict) and ("content" in inner or "parts" in inner):
                return unwrap(
                    inner
                    | {key: value for key, value in message.items() if key != name and value is not None}
                )
    return message


def known_role(spelling: Any) -> str | None:
    """LangChain's class names, such as `AIMessageChunk`, and the types of tool traffic count too."""
    if not isinstance(spelling, str):
        return None
    word = _word(spelling)
    return _ROLES.get(word) or ("tool" if word.endswith(_TOOL_ENDINGS) else None)


def is_tool_type(kind: Any) -> bool:
    """Whether the type surely marks tool traffic. A suffix is not enough: `user_request` may be a turn."""
    if known_role(kind) != "tool":
        return False
    word = _word(kind)
    return word in _ROLES or _TOOL_TYPE.search(word) is not None


def _word(spelling: str) -> str:
    return spelling.strip().lower().removesuffix("chunk").removesuffix("message")


def is_message_type(kind: str) -> bool:
    return kind in _MESSAGE_TYPES or kind.startswith("chatmessage") or known_role(kind) is not None


def role_of(message: Object) -> str | None:
    """A role that is not known comes back as it is, for the check to refuse."""
    by_type = known_role(message.get("type"))
    stated = stated_role(message)
    if stated is None or is_tool_type(message.get("type")):
        return by_type
    if by_type == "tool" and known_role(stated) not in SPEAKING_ROLES:
        return by_type
    if not isinstance(stated, str):
        raise invalid("role")
    if role := known_role(stated):
        return role
    return "assistant" if stated == message.get("model") or _MODEL_NAME.fullmatch(stated) else as_text(stated)


def stated_role(message: Object) -> Any:
    """LibreChat's `sender` is any name that a user or a model goes by, so its flag decides."""
    if message.get("role") is None and message.get("isCreatedByUser") is not None:
        return "user" if as_flag(message["isCreatedByUser"], "isCreatedByUser") else "assistant"
    stated = first(message, "role", "from", "sender", "author")
    return stated.get("role") if isinstance(stated, dict) else stated


def text_of(message: Object) -> str | None:
    """Top-level text only. A tool result nests text of its own, and that is nobody's speech."""
    content = first(message, "content", "parts")
    if content is None or content == []:
        content = first(message, "text", "value")
    if content is None:
        return None
    if isinstance(content, dict) and ("type" in content or "text" in content):
        content = [content]
    if isinstance(content, list):
        content = "\n".join(filter(None, map(_text_of_part, content)))
    if not isinstance(content, str):
        raise invalid("content")
    return as_text(content)


def _text_of_part(part: Any) -> str | None:
    if part is None or isinstance(part, str):
        return part
    if not isinstance(part, dict):
        raise invalid("content")
    kind = part.get("type")
    if kind not in _TEXT_PARTS or part.get("thought"):
        return None
    text = first(part, "text", "content") if kind else part.get("text")
    if isinstance(text, dict):
        text = text.get("value")
    return text if isinstance(text, str) else None
