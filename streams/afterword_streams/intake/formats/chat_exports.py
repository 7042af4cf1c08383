"""The exports of chat applications: ChatGPT, Claude, Open WebUI, LibreChat and Open Assistant."""

import re
from typing import Any

from afterword_streams.intake.formats.branches import PARENT_NAMES, flattened, last_branch, left_behind
from afterword_streams.intake.formats.messages import text_of
from afterword_streams.intake.formats.values import Object, field_of, first, invalid

Exported = tuple[list[Any], Any]
"""The messages that stand, and the conversation's id."""

_SPOKEN_TYPES = (None, "text", "multimodal_text")
_WORKING_NOTES = re.compile(
    r'<details type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>|\Z)', re.DOTALL
)
"""Open WebUI keeps a model's reasoning and its tools' results inside the text of the reply."""


def exported(source: Object) -> Exported | None:
    """None if the object is no conversation of these applications."""
    if is_open_webui(source):
        return _open_webui(source), source.get("id")
    if isinstance(tree := source.get("messagesTree"), list):
        messages = flattened(tree, "children", "parentMessageId")
        return last_branch(messages, "parentMessageId"), source.get("conversationId")
    if "message_tree_id" in source and isinstance(prompt := source.get("prompt"), dict):
        return last_branch(flattened([prompt], "replies", "parent_id"), "parent_id"), source[
            "message_tree_id"
        ]
    if source.get("messages") is not None:
        return None
    if isinstance(listed := source.get("chat_messages"), list):
        shown = source.get("current_leaf_message_uuid")
        return last_branch(listed, *PARENT_NAMES, shown=shown), first(source, "uuid", "id")
    return None


def is_open_webui(source: Object) -> bool:
    """Its conversation is under `chat`, or at the top in older exports."""
    if isinstance(field_of(source.get("history"), "messages"), dict):
        return True
    chat = source.get("chat")
    if source.get("messages") is not None or not isinstance(chat, dict):
        return False
    return isinstance(chat.get("messages"), list) or isinstance(chat.get("history"), dict)


def _open_webui(source: Object) -> list[Any]:
    """`history` is the whole tree, and `messages` a copy of one branch that may be out of date."""
    chat = source["chat"] if isinstance(source.get("chat"), dict) else source
    tree = field_of(chat.get("history"), "messages")
    if isinstance(tree, dict) and tree:
        nodes = [{"id": id} | each for id, each in tree.items() if isinstance(each, dict)]
        messages = last_branch(nodes, "parentId", shown=chat["history"].get("currentId"))
    else:
        messages = chat["messages"] if isinstance(chat.get("messages"), list) else []
    return [_reply(each) if field_of(each, "role") == "assistant" else each for each in messages]


def _reply(message: Object) -> Object:
    """Newer releases keep it in `output`, as items of the Responses API."""
    content, output = message.get("content"), message.get("output")
    if isinstance(content, str):
        content = _WORKING_NOTES.sub("", content).strip()
    if not content and isinstance(output, list):
        content = "\n".join(text_of(each) or "" for each in output if field_of(each, "type") == "message")
    return message | {"content": content, "output": None}


def is_chatgpt(source: Object) -> bool:
    return "mapping" in source or (
        "title" in source and ("create_time" in source or "current_node" in source)
    )


def chatgpt_branch(conversation: Object) -> list[Object]:
    """The branch that was on screen, and then what it left behind."""
    mapping = conversation.get("mapping") or {}
    if not isinstance(mapping, dict):
        raise invalid("mapping")
    nodes = {id: node for id, node in mapping.items() if isinstance(node, dict)}
    id = conversation.get("current_node")
    if not (isinstance(id, str) and id in nodes):
        id = _newest_leaf(nodes)
    messages = {
        id: {"id": id} | message | {"content": _spoken_parts(message)}
        for id, node in nodes.items()
        if isinstance(message := node.get("message"), dict)
    }
    branch = []
    while isinstance(id, str) and (node := nodes.pop(id, None)):
        branch += [messages[id]] if id in messages else []
        whole, id = node.get("parent") is None, node.get("parent")
    # Above a missing parent may be the start of this very branch.
    others = [each for each in messages.values() if each["content"]] if branch and whole else []
    return [*branch[::-1], *left_behind(others, branch)]


def _newest_leaf(nodes: dict[str, Object]) -> str | None:
    def created(id: str) -> float:
        time = field_of(nodes[id].get("message"), "create_time")
        return time if isinstance(time, int | float) else 0

    parents = {parent for node in nodes.values() if isinstance(parent := node.get("parent"), str)}
    return max((id for id in reversed(nodes) if id not in parents), key=created, default=None)


def _spoken_parts(message: Object) -> list[Any]:
    content = message.get("content")
    parts = field_of(content, "parts")
    if (
        not isinstance(parts, list)
        or field_of(content, "content_type") not in _SPOKEN_TYPES
        or field_of(message.get("metadata"), "is_visually_hidden_from_conversation")
        or message.get("recipient") not in (None, "all")
        or message.get("channel") == "analysis"
    ):
        return []
    return [
        part
        for part in parts
        if isinstance(part, str) or field_of(part, "content_type") == "audio_transcription"
    ]
