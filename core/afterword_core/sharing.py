"""One request for many callers."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class SharedRequest(Generic[T, R]):
    """Those who call at once, or while a request is under way, share the next. So it never starts before their call.

    Each gets the whole answer, or the error. What a cancelled caller asked for is not sent.
    """

    def __init__(self, send: Callable[[list[T]], Awaitable[R]], gather_seconds: float = 0) -> None:
        """After a request that was shared, the next waits so long for more callers. After any other it does not."""
        self._send, self._gather_seconds, self._was_shared = send, gather_seconds, False
        self._callers: dict[asyncio.Future[R], T] = {}
        self._sending: asyncio.Task[None] | None = None

    async def __call__(self, asked: T) -> R:
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._callers[answer] = asked
        self._sending = self._sending or asyncio.create_task(self._keep_sending())
        try:
            return await answer
        finally:
            del self._callers[answer]
            if not self._callers and (sending := self._sending):
                self._sending = None
                sending.cancel()

    async def _keep_sending(self) -> None:
        while waiting := await self._gathered():
            try:
                result = await self._send(list(waiting.values()))
            except Exception as error:
                for answer in (each for each in waiting if not each.done()):
                    answer.set_exception(error)
            else:
                for answer in (each for each in waiting if not each.done()):
                    answer.set_result(result)
            if self._sending is not asyncio.current_task():  # A library may swallow the cancellation.
                return
        self._sending = None

    async def _gathered(self) -> dict[asyncio.Future[R], T]:
        if self._gather_seconds and self._was_shared and not all(each.done() for each in self._callers):
            await asyncio.sleep(self._gather_seconds)
        if waiting := {answer: asked for answer, asked in self._callers.items() if not answer.done()}:
            self._was_shared = len(waiting) > 1
        return waiting
