"""One embedded store, shared by processes.

Whoever has the file lock is the holder: it runs the engine, one call at a time, and answers the
others over a socket. The system frees the lock when its process ends, so a caller that gets
no answer tries for the lock, and then runs its call itself or sends it to the new holder.
"""

import asyncio
import re
import stat
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from afterword.errors import Misconfigured, Unavailable
from afterword_sinks.qdrant.backend import Backend
from afterword_sinks.qdrant.embedded import channel
from afterword_sinks.qdrant.embedded.edge import Brief, EdgeEngine

_PATIENCE_SECONDS = 60.0
_RETRY_SECONDS = 0.02
_CONNECTIONS = 16
_BRIEF = "scan", "rows", "nearest", "payloads", "amend", "layout"
"""Handing such a call to the engine's thread costs more than making it, so that is done only behind a slow one."""


def shared_backend(data_dir: Path) -> Backend:
    return cast(Backend, _Shared(data_dir.absolute()))


class _Shared:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "store"
        self._socket = self._folder / "holder.sock"
        self._engine: EdgeEngine | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._unfinished: set[Future[Any]] = set()
        self._holding = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._connections = asyncio.Semaphore(_CONNECTIONS)

    def __getattr__(self, method: str) -> Any:
        if method not in channel.CALLS:
            raise AttributeError(method)
        return lambda *arguments: self._call(method, arguments)

    async def open(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        try:
            await self._on_thread(_make_private, self._folder)
            await self._try_to_hold()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        async with self._changing:
            try:
                await self._holding.aclose()
            finally:
                if self._thread:
                    self._thread.shutdown(wait=False)
                self._thread = None

    async def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        deadline = None
        await asyncio.sleep(0)  # Other tasks run between two calls.
        while not self._engine:
            if not self._thread:
                raise Unavailable(f"the store in {self._folder} is not open")
            with suppress(OSError, EOFError):
                return await self._ask_holder(method, arguments)
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            # Shielded, since a cancelled takeover would leave the lock held with nobody listening.
            if not await asyncio.shield(self._try_to_hold()):
                if time.monotonic() > deadline:
                    raise self._silent_holder()
                await asyncio.sleep(_RETRY_SECONDS)
        if method == "scrub":
            return await asyncio.shield(self._scrub(self._engine))
        if method in _BRIEF and not self._unfinished:
            with self._sorted_errors():
                return getattr(self._engine, method)(*arguments)
        return await self._on_thread(getattr(self._engine, method), *arguments)

    async def _scrub(self, engine: EdgeEngine) -> None:
        """In short steps, so that reads and writes go on."""
        async with self._changing:
            if engine is not self._engine:
                raise Unavailable(f"the store in {self._folder} is not open")
            steps = engine.scrub_steps()
            try:
                while aside := await self._on_thread(next, steps, None):
                    if isinstance(aside, Brief):
                        with self._sorted_errors():
                            aside()
                    else:
                        await self._on_thread(aside, apart=True)
            finally:
                await self._on_thread(steps.close)

    async def _ask_holder(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            # A scrub takes as long as the store is large.
            async with self._connections, asyncio.timeout(None if method == "scrub" else _PATIENCE_SECONDS):
                return await channel.call(self._socket, method, arguments)
        except TimeoutError:
            raise self._silent_holder() from None

    def _silent_holder(self) -> Unavailable:
        return Unavailable(f"another process holds the store in {self._folder} and does not answer")

    async def _try_to_hold(self) -> bool:
        async with self._changing:
            if self._thread and not self._engine:
                try:
                    await self._hold()
                except Timeout:
                    return False
                except OSError as error:
                    raise Misconfigured(
                        f"cannot hold the store in {self._folder}: {_cause(error)}"
                    ) from error
            return self._engine is not None

    async def _hold(self) -> None:
        async with AsyncExitStack() as stack:
            lock = FileLock(self._folder / "holder.lock", thread_local=False)
            stack.enter_context(lock.acquire(blocking=False))
            self._engine = await self._on_thread(EdgeEngine, self._folder)
            stack.push_async_callback(self._close_engine)
            listener = channel.Listener(self._socket, self._call)
            stack.push_async_callback(listener.stop)
            await listener.start()
            self._holding = stack.pop_all()

    async def _close_engine(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            await self._on_thread(engine.close)

    async def _on_thread(self, function: Callable[..., Any], *arguments: Any, apart: bool = False) -> Any:
        with self._sorted_errors():
            if apart or not self._thread:
                return await asyncio.to_thread(function, *arguments)
            self._unfinished.add(call := self._thread.submit(function, *arguments))
            call.add_done_callback(self._unfinished.discard)
            return await asyncio.wrap_future(call)

    @contextmanager
    def _sorted_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The engine raises a bare Exception for every fault of its own.
            if type(error) is Exception or isinstance(error, OSError):
                raise Unavailable(f"the store in {self._folder} failed: {_cause(error)}") from None
            raise


def _cause(error: Exception) -> str:
    """The operating system's error, if there is one. The engine's own message may quote a memory."""
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    system = re.search(r"[A-Z][\w /]+\(os error \d+\)|No space left on device", str(error))
    return (
        system[0]
        if system
        else "its files may be damaged; stop Afterword and delete that folder to rebuild it"
    )


def _make_private(store: Path) -> None:
    try:
        for folder in (store.parent, store):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A shared folder such as /tmp has the sticky bit, and keeps its mode.
            if not folder.stat().st_mode & stat.S_ISVTX:
                folder.chmod(0o700)
    except OSError as error:
        raise Misconfigured(f"cannot use {store.parent} as the data folder: {_cause(error)}") from error
