"""`Backend` calls over a Unix socket: one length-prefixed MessagePack call and reply per connection."""

import asyncio
import socket
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword_sinks.qdrant.backend import Backend, Gone

CALLS = frozenset(name for name in vars(Backend) if not name.startswith("_")) - {"open", "close"}

_ERRORS = {error.__name__: error for error in (Gone, Misconfigured, Unavailable)}
_LONGEST_ADDRESS = 103
"""In bytes: macOS allows 104 with the terminator, and Linux 108."""

Run = Callable[[str, tuple[Any, ...]], Awaitable[Any]]


class _Call(Struct):
    method: str
    arguments: list[Any]


class _Reply(Struct):
    result: Any = None
    error: str | None = None
    message: str = ""


@cache
def _signature(method: str) -> tuple[list[Any], Any]:
    *parameters, result = get_type_hints(getattr(Backend, method)).values()
    return parameters, result


async def call(path: Path, method: str, arguments: tuple[Any, ...]) -> Any:
    """Raises `OSError` or `EOFError` if nobody listens, or the listener goes away before it answers."""
    with _address(path) as address:
        reader, writer = await asyncio.open_unix_connection(address)
    with closing(writer):
        await _send(writer, _Call(method, list(arguments)))
        reply = msgspec.msgpack.decode(await _receive(reader), type=_Reply)
    if reply.error:
        raise _ERRORS.get(reply.error, AfterwordError)(reply.message)
    return msgspec.convert(reply.result, _signature(method)[1])


class Listener:
    def __init__(self, path: Path, run: Run) -> None:
        self._path = path
        self._run = run
        self._server: asyncio.Server | None = None
        self._answering: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as bound, _address(self._path) as address:
            bound.bind(address)
            self._path.chmod(0o600)
            self._server = await asyncio.start_unix_server(self._accept, sock=bound.dup())

    async def stop(self) -> None:
        """Callers still waiting lose their connection, and send their call to the next process that opens the store."""
        if self._server:
            self._server.close()
            self._server = None
            self._path.unlink(missing_ok=True)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not self._server:
            writer.close()
            return
        task = asyncio.create_task(self._answer(reader, writer))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            await _send(writer, await self._reply(await _receive(reader)))

    async def _reply(self, frame: bytes) -> _Reply:
        try:
            return _Reply(await self._run(*_decode_call(frame)))
        except AfterwordError as error:
            return _Reply(error=type(error).__name__, message=str(error))
        except Exception as error:
            return _Reply(error="other", message=f"the holder of the store failed: {type(error).__name__}")


def _decode_call(frame: bytes) -> tuple[str, tuple[Any, ...]]:
    with suppress(msgspec.DecodeError, ValueError):
        asked = msgspec.msgpack.decode(frame, type=_Call)
        if asked.method in CALLS:
            pairs = zip(asked.arguments, _signature(asked.method)[0], strict=True)
            return asked.method, tuple(msgspec.convert(value, kind) for value, kind in pairs)
    raise Misconfigured("the store is held by another version of Afterword: stop that process first")


async def _send(writer: asyncio.StreamWriter, message: Struct) -> None:
    # uvloop would raise a RuntimeError, which callers do not take for a lost connection.
    if writer.is_closing():
        raise ConnectionResetError
    body = msgspec.msgpack.encode(message)
    writer.write(len(body).to_bytes(4) + body)
    await writer.drain()


async def _receive(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A name for the socket that fits an address. A long path is reached through a private, brief link."""
    if len(bytes(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    # TMPDIR may be too long itself.
    with tempfile.TemporaryDirectory(prefix="afterword-", dir="/tmp") as private:
        link = Path(private, "store")
        link.symlink_to(path.parent)
        yield str(link / path.name)
