"""Waiting on a condition. Each returns the condition's first true value."""

import asyncio
import inspect
import os
import socket
import time

PATIENCE_SECONDS = float(os.environ.get("AFTERWORD_TEST_PATIENCE", 90))


def wait_for(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


async def until(condition, seconds=PATIENCE_SECONDS):
    """`condition` may be a coroutine function."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
