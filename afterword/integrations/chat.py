"""A chat loop on the OpenAI SDK, with memory.

Recalled memories and tool results are sent for one reply and never join the history, so a memory
that is forgotten is not sent again. The loop is written once, as an async generator, which never suspends in `Chat`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing
from typing import Any, Generic, TypeVar, cast

from afterword.integrations import extra
from afterword.integrations.session import Session
from afterword.text import estimate_tokens

with extra("openai"):
    from openai import AsyncOpenAI, OpenAI
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessage
    from openai.types.chat.chat_completion_chunk import ChoiceDelta

T = TypeVar("T")
Sdk = TypeVar("Sdk", OpenAI, AsyncOpenAI)
Message = dict[str, Any]

TOOL_ROUNDS = 5
KEPT_MESSAGES = 2
"""The last exchange outlives a compaction word for word."""

_SUMMARISE = "Summarise this conversation so far, briefly, with all that is needed to carry it on."
_OWN_OPTIONS = {"messages", "tools", "tool_choice", "stream", "n"}
_OF_A_STREAM = {"tool_calls": {"__all__": {"index"}}}
"""What a streamed message has and a request may not."""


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
            raise TypeError(
                f"the loop sets {', '.join(taken)} itself; see its `stream`, or write your own on `Session`"
            )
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
    def _chunks(self, request: dict[str, Any]) -> AsyncGenerator[ChatCompletionChunk, None]: ...

    @abstractmethod
    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T: ...

    def _leave_out_what_was_off_record(self) -> None:
        """Once the session contributes again, the model could `remember` it, or repeat it in a published reply."""
        if self.session.contributing and self._on_record is not None:
            self.history, self._on_record = self._on_record, None
        elif not self.session.contributing and self._on_record is None:
            self._on_record = list(self.history)

    async def _reply(self, text: str) -> str:
        return "".join([piece async for piece in self._pieces(text, streaming=False)])

    async def _pieces(self, text: str, streaming: bool) -> AsyncGenerator[str, None]:
        self._leave_out_what_was_off_record()
        if sum(estimate_tokens(each["content"]) for each in self.history) > self._compact_after_tokens:
            await self._compact()
        self.session.add_turn("user", text)
        block = await self._call(self.session.context, text)
        # Beside the newest turn, the block leaves the provider's cache of the history valid.
        asked = {"role": "user", "content": f"{block}\n\n{text}" if block else text}
        answer = ""
        async with aclosing(self._answer([*self.history, asked], streaming)) as pieces:
            async for piece in pieces:
                answer += piece
                yield piece
        self.session.add_turn("assistant", answer)
        self.history += [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]

    async def _answer(self, messages: list[Message], streaming: bool) -> AsyncGenerator[str, None]:
        """A stream cannot know that a tool call will follow, so only it gives the words said before one."""
        tools = self.session.tools
        offers: list[dict[str, Any]] = [{"tools": tools}] * TOOL_ROUNDS if tools else []
        offers.append({"tools": tools, "tool_choice": "none"} if tools else {})
        for offer in offers:
            request = self._request(messages) | offer
            if streaming:
                heard = ChatCompletionStreamState[None]()
                async with aclosing(self._chunks(request)) as chunks:
                    async for chunk in chunks:
                        heard.handle_chunk(chunk)
                        if chunk.choices and (piece := _words(chunk.choices[0].delta)):
                            yield piece
                message: ChatCompletionMessage = heard.current_completion_snapshot.choices[0].message
            else:
                message = (await self._create(request)).choices[0].message
            calls = [call for call in message.tool_calls or () if call.type == "function"]
            if not calls or offer is offers[-1]:
                if not streaming:
                    yield _words(message)
                return
            if streaming and _words(message):
                yield "\n\n"
            messages.append(message.model_dump(exclude_none=True, exclude=_OF_A_STREAM))
            for call in calls:
                result = await self._call(self.session.run_tool, call.function.name, call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def _compact(self) -> None:
        self.session.flush()
        older: list[Message] = self.history[:-KEPT_MESSAGES]
        request = {"role": "user", "content": _SUMMARISE}
        if not older:
            return
        if summary := (await self._create(self._request([*older, request]))).choices[0].message.content:
            self.history = [
                request,
                {"role": "assistant", "content": summary},
                *self.history[-KEPT_MESSAGES:],
            ]

    def _request(self, messages: list[Message]) -> dict[str, Any]:
        return self._options | {"messages": [*self._system, *messages]}


class Chat(_Loop[OpenAI]):
    def reply(self, text: str) -> str:
        """Answer the user. If the model fails, the turn is published and the history lacks it."""
        return _finish(self._reply(text))

    def stream(self, text: str) -> Generator[str, None, None]:
        """`reply`, piece by piece. A reply that is not read to its end counts as one that failed."""
        pieces = self._pieces(text, streaming=True)
        try:
            while (piece := _finish(anext(pieces, None))) is not None:
                yield piece
        finally:
            _finish(pieces.aclose())

    def compact(self) -> None:
        """Flush the session, then put a summary in place of the older history. It is never published."""
        _finish(self._compact())

    async def _create(self, request: dict[str, Any]) -> ChatCompletion:
        return cast(ChatCompletion, self._openai.chat.completions.create(**request))

    async def _chunks(self, request: dict[str, Any]) -> AsyncGenerator[ChatCompletionChunk, None]:
        with self._openai.chat.completions.create(**request, stream=True) as chunks:
            for chunk in chunks:
                yield chunk

    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T:
        return blocking(*arguments)


class AsyncChat(_Loop[AsyncOpenAI]):
    """`Chat` on an event loop. It calls the session's blocking client on a thread."""

    async def reply(self, text: str) -> str:
        return await self._reply(text)

    def stream(self, text: str) -> AsyncGenerator[str, None]:
        return self._pieces(text, streaming=True)

    async def compact(self) -> None:
        await self._compact()

    async def _create(self, request: dict[str, Any]) -> ChatCompletion:
        return cast(ChatCompletion, await self._openai.chat.completions.create(**request))

    async def _chunks(self, request: dict[str, Any]) -> AsyncGenerator[ChatCompletionChunk, None]:
        async with await self._openai.chat.completions.create(**request, stream=True) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _call(self, blocking: Callable[..., T], *arguments: str) -> T:
        return await asyncio.to_thread(blocking, *arguments)


def _words(message: ChatCompletionMessage | ChoiceDelta) -> str:
    return message.content or message.refusal or ""


def _finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("a blocking chat awaits nothing")
