"""Structured logs on standard error: JSON, or plain lines on a terminal. They hold ids, never users' text."""

import logging
import sys

import structlog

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


def configure_logs(level: str) -> None:
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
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
