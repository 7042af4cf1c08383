"""The event loop of a process, its garbage collector and its signals."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_YOUNG_OBJECTS = 20_000
"""New objects between two garbage collections. It exceeds a batch, so most of a batch is freed before one runs."""


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    gc.set_threshold(_YOUNG_OBJECTS)
    return uvloop.run(main)


def stop_on_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
