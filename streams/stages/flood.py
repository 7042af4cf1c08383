"""Stops the extractor when everything fails, before it drains its topic into the dead letters."""

import asyncio
import contextlib

import structlog

logger = structlog.get_logger()


class FloodGuard:
    """After `limit` dead letters in a row, lets one window through each `probe_seconds` until one succeeds."""

    def __init__(self, limit: int = 25, probe_seconds: float = 300) -> None:
        self._limit, self._probe_seconds = limit, probe_seconds
        self._in_a_row = 0
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._probing = asyncio.Lock()

    @property
    def reason(self) -> str:
        return "" if self._flowing.is_set() else f"stopped after {self._limit} dead letters in a row"

    async def admit(self) -> None:
        async with self._probing:
            if not self._flowing.is_set():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._probe_seconds):
                        await self._flowing.wait()

    def succeeded(self) -> None:
        self._in_a_row = 0
        self._flowing.set()

    def failed(self) -> None:
        self._in_a_row += 1
        if self._in_a_row == self._limit:
            logger.error("extraction stopped by a flood of dead letters", in_a_row=self._limit)
            self._flowing.clear()
