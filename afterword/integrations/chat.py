"""A chat loop on the OpenAI SDK, with memory.

Recalled memories and tool results are sent for one reply and never join the history, so a memory
that is forgotten is not sent again. The loop is written once, as a coroutine, which never suspends in `Chat`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar, cast

from afterword.integrations import extra
from afterword.integrations.session import Session
from afterword.text import estimate_tokens

with extra("openai"):
    from openai import AsyncOpenAI, OpenAI
    from openai.types.chat import ChatCompletion, ChatCompletionMessage

T = TypeVar("T")
Sdk = TypeVar("Sdk", OpenAI, AsyncOpenAI)
Message = dict[str, Any]

TOOL_ROUNDS = 5
KEPT_MESSAGES = 2
"""The last exchange outlives a compaction word for word."""

_SUMMARISE = "Summarise this conversation so far, briefly, with all that is needed to carry it on."
_OWN_OPTIONS = {"messages", "tools", "tool_choice", "stream", "n"}


class _Loop(ABC, Generic[Sdk]):
    def __init__(
        self,
        openai: Sdk,
        model: str,
        session: Session,
        *,
        instructions: str = "",
        compact_after_tokens: int = 16_000,
        **options: Any,
    ) -> None:
        """`options` go to `chat.completions.create`. Take one reply at a time."""
        if taken := sorted(_OWN_OPTIONS & options.keys()):
            raise TypeError(f"the loop sets {', '.join(taken)} itself; for a loop of your own, use `Session`")
        self.session = session
        self.history: list[Message] = []
        self._on_record: list[Message] | None = None
        """While the session does not contribute, the history as it was before."""
        self._openai: Sdk = openai
        self._options = {"model": model} | options
        self._system = [{"role": "system", "content": instructions}] if instructions else []
        self._compact_after_tokens = compact_after_tokens

    @abstractmethod
    async def _create(self, request: dict[str, Any]) -> ChatCompletion: ...

    @abstractmethod
    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T: ...

    def _leave_out_what_was_off_record(self) -> None:
        """Once the session contributes again, the model could `remember` it, or repeat it in a published reply."""
        if self.session.contributing and self._on_record is not None:
            self.history, self._on_record = self._on_record, None
        elif not self.session.contributing and self._on_record is None:
            self._on_record = list(self.history)

    async def _reply(self, text: str) -> str:
        self._leave_out_what_was_off_record()
        if sum(estimate_tokens(each["content"]) for each in self.history) > self._compact_after_tokens:
            await self._compact()
        self.session.add_turn("user", text)
        block = await self._call(self.session.context, text)
        # Beside the newest turn, the block leaves the provider's cache of the history valid.
        asked = {"role": "user", "content": f"{block}\n\n{text}" if block else text}
        answer = await self._answer([*self.history, asked])
        self.session.add_turn("assistant", answer)
        self.history += [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
        return answer

    async def _answer(self, messages: list[Message]) -> str:
        tools = self.session.tools
        for _ in range(TOOL_ROUNDS if tools else 0):
            message = await self._ask(messages, tools=tools)
            calls = [call for call in message.tool_calls or () if call.type == "function"]
            if not calls:
                return _words(message)
            messages.append(message.to_dict(exclude_none=True))
            for call in calls:
                result = await self._call(self.session.run_tool, call.function.name, call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return _words(await self._ask(messages, **({"tools": tools, "tool_choice": "none"} if tools else {})))

    async def _compact(self) -> None:
        self.session.flush()
        older: list[Message] = self.history[:-KEPT_MESSAGES]
        request = {"role": "user", "content": _SUMMARISE}
        if older and (summary := (await self._ask([*older, request])).content):
            self.history = [
                request,
                {"role": "assistant", "content": summary},
                *self.history[-KEPT_MESSAGES:],
            ]

    async def _ask(self, messages: list[Message], **tools: Any) -> ChatCompletionMessage:
        completion = await self._create(self._options | tools | {"messages": [*self._system, *messages]})
        return completion.choices[0].message


class Chat(_Loop[OpenAI]):
    def reply(self, text: str) -> str:
        """Answer the user. If the model fails, the turn is published and the history lacks it."""
        return _finish(self._reply(text))

    def compact(self) -> None:
        """Flush the session, then put a summary in place of the older history. It is never published."""
        _finish(self._compact())

    async def _create(self, request: dict[str, Any]) -> ChatCompletion:
        return cast(ChatCompletion, self._openai.chat.completions.create(**request))

    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T:
        return blocking(*arguments)


class AsyncChat(_Loop[AsyncOpenAI]):
    """`Chat` on an event loop. It calls the session's blocking client on a thread."""

    async def reply(self, text: str) -> str:
        return await self._reply(text)

    async def compact(self) -> None:
        await self._compact()

    async def _create(self, request: dict[str, Any]) -> ChatCompletion:
        return cast(ChatCompletion, await self._openai.chat.completions.create(**request))

    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T:
        return await asyncio.to_thread(blocking, *arguments)


def _words(message: ChatCompletionMessage) -> str:
    return message.content or message.refusal or ""


def _finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("a blocking chat awaits nothing")
