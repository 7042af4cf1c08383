"""Working through a batch without holding the event loop."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

TURNS = 256
WINDOWS = 32
"""Each is a few milliseconds of work."""


async def in_slices(items: Sequence[T], size: int) -> AsyncIterator[Sequence[T]]:
    """Other tasks run between two slices."""
    for start in range(0, len(items), size):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + size]
