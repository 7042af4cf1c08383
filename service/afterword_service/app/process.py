"""What is set up once in a process: where its settings file is, its logs, its event loop and its signals."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import structlog
import uvloop

# These libraries log whole records, or a traceback for each retry. Their real failures are raised as errors anyway.
_SILENCED = (
    "aiokafka",
    "faust",
    "mode",
    "afterword_streams.backends.kafka.faust_internals",
    "httpx",
    "httpx2",
    "openai",
    "asyncio",
)


T = TypeVar("T")

_YOUNG_OBJECTS = 20_000
"""New objects between two garbage collections. It exceeds a batch, so most of a batch is freed before one runs."""


def config_file() -> Path:
    return Path(os.environ.get("AFTERWORD_CONFIG") or "afterword.toml")


def configure_logs(level: str) -> None:
    """On standard error: JSON, or plain lines on a terminal. They hold ids, never users' text."""
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer() if terminal else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level.upper()),
        # Looked up at each call, so that a progress bar can take over standard error.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.WARNING if level == "debug" else logging.CRITICAL + 1)


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    gc.set_threshold(_YOUNG_OBJECTS)
    return uvloop.run(main)


def stop_on_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
