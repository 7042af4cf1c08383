"""The memory side of one chat, for any loop that speaks OpenAI's function calling."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import msgspec

from afterword.client import ApiError, Client
from afterword.client.publisher import BufferedPublisher, is_passing
from afterword.integrations import wording
from afterword.records import Role, Scope

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionFunctionToolParam

logger = logging.getLogger(__name__)

_QUERY_CHARACTERS = 4000
_TOOLS = {
    "search_memory": (wording.SEARCH, "query", "What to look for, in plain words."),
    "remember": (wording.REMEMBER, "content", wording.STATEMENT),
}
"""Each tool's description, and the name and description of its one argument."""


class Session:
    """`reading` and `contributing` may be switched at any time. `time_zone` is the user's, and dates "tomorrow".

    It writes to the scope's namespace, with `tags`. It reads that namespace, and those in `also_reading`.
    With a `group`, it is one member's side of a group chat, and reads and writes the group's memories alone.
    """

    def __init__(
        self,
        client: Client,
        publisher: BufferedPublisher,
        scope: Scope,
        session_id: str | None = None,
        *,
        reading: bool = True,
        contributing: bool = True,
        context_tokens: int = 800,
        time_zone: tzinfo = UTC,
        tags: Mapping[str, str] | None = None,
        also_reading: Sequence[str] = (),
        group: str | None = None,
        name: str | None = None,
    ) -> None:
        self.scope, self.id = scope, session_id or uuid4().hex
        self.reading, self.contributing = reading, contributing
        self._client, self._publisher = client, publisher
        self._context_tokens, self._time_zone = context_tokens, time_zone
        self._contributed, self.tags = False, tags
        others = [also_reading] if isinstance(also_reading, str) else also_reading
        self._group, self._name = group, name
        namespaces = [scope.namespace, *others] if others else None
        self._selected: dict[str, Any] = {"namespace": namespaces, "group": group, "groups_only": bool(group)}

    def context(self, query: str) -> str:
        """A `<memories>` block, or nothing. An outage is logged and gives nothing; a wrong key raises."""
        if not self.reading:
            return ""
        try:
            found = self._client.context(
                self.scope, _short(query), max_tokens=self._context_tokens, **self._selected
            )
            return found.text if found.memories else ""
        except ApiError as error:
            if not is_passing(error):
                raise
            logger.warning("answering without memory: %s", error)
            return ""

    def add_turn(self, role: Role, content: str) -> None:
        """Like `flush` and `close`, it returns at once."""
        if self.contributing and content:
            self._contributed = True
            name, now = self._name if role == "user" else None, datetime.now(self._time_zone)
            self._publisher.add_turn(
                self.scope,
                self.id,
                role,
                content,
                name=name,
                timestamp=now,
                tags=self.tags,
                group=self._group,
            )

    def flush(self) -> None:
        """Have the turns so far extracted now. Call it before they leave the model's context."""
        if self.contributing or self._contributed:
            self._publisher.flush_session(self.scope, self.id, group=self._group)

    def close(self) -> None:
        if self.contributing or self._contributed:
            self._publisher.close_session(self.scope, self.id, group=self._group)

    @property
    def tools(self) -> list["ChatCompletionFunctionToolParam"]:
        """Those that the switches allow now."""
        return [_definition(name, *_TOOLS[name]) for name in _TOOLS if self._offers(name)]

    def run_tool(self, name: str, arguments: str) -> str:
        """The result of a tool call, given its JSON arguments. A failure is told to the model."""
        if not self._offers(name):
            return "Failed: this chat has no such tool."
        argument = _TOOLS[name][1]
        if not (text := _argument(arguments, argument)):
            return f"Failed: give a JSON object whose `{argument}` is text."
        try:
            if name == "remember":
                return wording.verdict(
                    self._client.remember(self.scope, text, origin="agent", tags=self.tags, group=self._group)
                )
            found = self._client.search(self.scope, _short(text), past=True, **self._selected)
            return wording.listing(found)
        except ApiError as error:
            return f"Failed: {error}."

    def _offers(self, tool: str) -> bool:
        return {"search_memory": self.reading, "remember": self.contributing}.get(tool, False)


def _definition(
    name: str, description: str, argument: str, meaning: str
) -> "ChatCompletionFunctionToolParam":
    parameters: dict[str, object] = {
        "type": "object",
        "properties": {argument: {"type": "string", "description": meaning}},
        "required": [argument],
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _argument(arguments: str, name: str) -> str | None:
    try:
        value = msgspec.json.decode(arguments, type=dict[str, object]).get(name)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return value if isinstance(value, str) else None


def _short(query: str) -> str:
    """A long message tends to ask at one end, and to paste in between."""
    half = _QUERY_CHARACTERS // 2
    ends = query if len(query) <= _QUERY_CHARACTERS else query[:half] + query[-half:]
    return ends.encode(errors="replace").decode()
