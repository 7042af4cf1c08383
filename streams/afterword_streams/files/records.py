"""What a file's JSON records may call their fields, beyond what a topic's may."""

from typing import Any

from afterword.errors import Rejected
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.messages import known_role, stated_role
from afterword_streams.intake.formats.names import is_opted_out, plain_name, time_of
from afterword_streams.intake.formats.values import Object, field_of, first


def _compounds(starts: str, ends: str) -> str:
    return " ".join(start + end for start in starts.split() for end in ends.split())


_ASKED = _compounds("user human customer", "message input query prompt text question utterance msg")
_ANSWERED = _compounds(
    "assistant bot ai model agent llm gpt chatbot", "message response reply output answer text completion msg"
)
PROMPT_NAMES = f"prompt question query {_ASKED} instruction input inputtext human"
RESPONSE_NAMES = f"response completion answer reply {_ANSWERED} output outputtext assistant bot ai"
"""The two sides of an exchange, as `plain_name` gives them, best first."""
SPEAKER_NAMES = _compounds(
    "speaker sender author from participant member display", "name displayname username"
)


def slack_export() -> Rejected:
    return Rejected(
        "unknown_format",
        "it is a Slack export, which Afterword does not read, because it does not say whose memories a channel"
        " holds; convert it to CSV with the columns user_id, session_id, role, content and timestamp",
    )


def with_usual_names(record: Any, dates: Dates, *, mapped: bool) -> Any:
    """Raises `Rejected` for a record of a format that is known and not read, unless `--field` has `mapped` it."""
    if not isinstance(record, dict):
        return record
    role = stated_role(record)
    if role is None and not mapped and record.get("type") == "message" and "ts" in record:
        raise slack_export()
    if role is None and not mapped and _holds_memories(record):
        raise Rejected("unknown_format", "it holds finished memories, which `afterword import` reads")
    record = record | {"timestamp": time_of(record, dates)}
    if is_opted_out(record):
        record["memory"] = False
    if isinstance(messages := record.get("messages"), list):
        record["messages"] = [_with_speaker(each) if isinstance(each, dict) else each for each in messages]
    record = _with_speaker(record)
    if role is None:
        return record | _exchange(record)
    # Open Assistant and LibreChat can also be saved as one message a line.
    if "message_tree_id" in record or "isCreatedByUser" in record:
        record["session_id"] = first(record, "session_id", "message_tree_id", "conversationId")
        record["turn_id"] = first(record, "turn_id", "message_id", "messageId")
    return record


def _with_speaker(message: Object) -> Object:
    """Beside a `role`, a `sender` is a name. In LibreChat it is the same for all of a user's messages."""
    if message.get("name") is not None or "isCreatedByUser" in message:
        return message
    fields = {plain_name(key): value for key, value in message.items()}
    name = first(
        fields, *SPEAKER_NAMES.split(), *(("speaker", "sender", "author") if "role" in message else ())
    )
    name = field_of(name, "name") or name
    return message | {"name": name} if isinstance(name, str) and not known_role(name) else message


def _holds_memories(record: Object) -> bool:
    """An export of Afterword, or one of Mem0's memories or a list of them."""
    results = record.get("results")
    memory = results[0] if isinstance(results, list) and results else record
    is_mem0 = isinstance(field_of(memory, "memory"), str) and bool(memory.keys() & {"hash", "categories"})
    return is_mem0 or record.get("type") == "export.v1"


def _exchange(record: Object) -> Object:
    texts = {plain_name(key): value for key, value in record.items() if isinstance(value, str)}
    prompt, response = (
        first(texts, *PROMPT_NAMES.split(), "message", "user"),
        first(texts, *RESPONSE_NAMES.split()),
    )
    # A logged call may hold its lists of messages as JSON strings.
    if prompt is None or response is None or response.startswith('[{"'):
        return {}
    return {"prompt": prompt, "response": response}
