"""The event loop of a process, and its garbage collector."""

import gc
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_YOUNG_OBJECTS = 20_000
"""More than a batch holds. At Python's 700, every batch would survive into the old generation and be swept there."""


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    gc.set_threshold(_YOUNG_OBJECTS)
    return uvloop.run(main)
