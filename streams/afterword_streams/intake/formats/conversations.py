"""Objects that hold a whole conversation: `messages` lists, traces, ShareGPT, and chat exports."""

from typing import Any, NamedTuple

from afterword.text import digest
from afterword_streams.intake.formats.branches import PARENT_NAMES, flattened, last_branch
from afterword_streams.intake.formats.chat_exports import chatgpt_branch, exported, is_chatgpt
from afterword_streams.intake.formats.limits import MAX_MESSAGES, too_large
from afterword_streams.intake.formats.messages import is_tool_type, known_role
from afterword_streams.intake.formats.names import is_opted_out
from afterword_streams.intake.formats.unread import namespace_field
from afterword_streams.intake.formats.values import Object, field_of, first, invalid, parse_embedded

_SESSION_NAMES = ("session_id", "conversation_id", "thread_id", "chat_id", "gen_ai.conversation.id")
_MESSAGE_FIELDS = ("role", "from", "sender", "author", "content", "message", "data", "kwargs")


class Conversation(NamedTuple):
    shared: Object
    """The fields that its messages have in common."""
    messages: list[Any]


def find_conversation(source: Object) -> Conversation | None:
    if isinstance(attributes := source.get("attributes"), dict):
        source = attributes | source
    found = _messages(source)
    if found is None:
        return None
    messages, own_id = found
    if len(messages) > MAX_MESSAGES:
        raise too_large("the conversation", MAX_MESSAGES, "messages")
    session_id = first(source, *_SESSION_NAMES)
    shared = {
        "tenant_id": source.get("tenant_id"),
        "user_id": first(source, "user_id", "user.id", "enduser.id"),
        "session_id": own_id if session_id is None else session_id,
        "timestamp": first(source, "timestamp", "created_at", "create_time"),
        "memory": False if is_opted_out(source) else source.get("memory"),
        "memory_namespace": source.get("memory_namespace"),
        "memory_group": source.get("memory_group"),
        "memory_tags": source.get("memory_tags"),
        "memory_history": source.get("memory_history"),
        "memory_backfill": source.get("memory_backfill"),
        "memory_unread": namespace_field(source),
    }
    return Conversation(shared, messages)


def _messages(source: Object) -> tuple[list[Any], Any] | None:
    """The messages and the conversation's id, if it has one. A logged request's `id` is only the request's."""
    if found := exported(source):
        return found
    if source.get("messages") is not None:
        messages = _list(source, "messages")
        if any(field_of(child, "messageId") for each in messages for child in _children(each)):
            messages = flattened(messages, "children", "parentMessageId")
        if any(field_of(each, name) for each in messages[:2] for name in (*PARENT_NAMES, "isCreatedByUser")):
            return last_branch(messages, *PARENT_NAMES), source.get("conversationId")
        return messages, None
    if first(source, "gen_ai.input.messages", "gen_ai.output.messages") is not None:
        # Further outputs are other candidates for the same answer.
        return _list(source, "gen_ai.input.messages") + _list(source, "gen_ai.output.messages")[:1], None
    if isinstance(source.get("input"), list):
        return _responses_call(source, source["input"]), None
    for name in ("conversations", "conversation"):
        if isinstance(source.get(name), list):
            return source[name], first(source, "uuid", "id")
    if is_chatgpt(source):
        return chatgpt_branch(source), source.get("id")
    text = source.get("input")
    # A tool call has an `input` too.
    if (
        isinstance(text, str)
        and first(source, *_MESSAGE_FIELDS) is None
        and not is_tool_type(source.get("type"))
    ):
        asked = _list(source, "input") if text.startswith('[{"') else [{"role": "user", "content": text}]
        return _responses_call(source, asked), None
    return None


def _children(message: Any) -> list[Any]:
    """LibreChat's recursive export nests each reply in the message that it answers."""
    return children if isinstance(children := field_of(message, "children"), list) else []


def _responses_call(source: Object, asked: list[Any]) -> list[Any]:
    """The messages of a call to OpenAI's Responses API, with ids that stay the same from call to call.

    Clients often resend a reply without its `id`, so in a whole history the replies' ids are dropped.
    A call that continues a stored conversation holds only new messages, which get ids from that call.
    """
    answered = _list(source, "output")
    messages = asked + answered
    if (continued := first(source, "previous_response_id", "conversation")) is None:
        return [
            each | {"id": None} if known_role(field_of(each, "role")) == "assistant" else each
            for each in messages
        ]
    ids = continued, source.get("id"), field_of(answered[0], "id") if answered else None
    if not any(ids[1:]) and source.get("previous_response_id") is None:
        return messages
    call = digest(*map(str, ids))
    return [
        each | {"id": f"{call}-{number}"} if isinstance(each, dict) and each.get("id") is None else each
        for number, each in enumerate(messages)
    ]


def _list(source: Object, name: str) -> list[Any]:
    value = parse_embedded(source.get(name))
    if value is not None and not isinstance(value, list):
        raise invalid(name)
    return value or []
