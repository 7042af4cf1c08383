"""Taking erased text out of this machine's caches and files, whoever asked for the erasure."""

import asyncio
import contextlib
from pathlib import Path

import msgspec
from filelock import AsyncFileLock

from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_streams.backends.embedded.log import LOG_FILE
from afterword_streams.backends.embedded.scrub import scrub_log
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.barrier import commands_applied


class _Scrubbed(msgspec.Struct, tag="scrubbed.v2"):
    """The data folder holds nothing that so many of the ledger's removals cover."""

    log_id: str
    removals: int
    shards: list[str] = []
    """The embedded store's shards at that time. Any other, such as a restored one, is not scrubbed."""


async def _generations_behind(runtime: Runtime, seconds: float) -> list[int]:
    """Wait for every kept generation to apply all commands sent so far. Returns those that did not."""
    log, generations = await runtime.log(), await runtime.generations()
    numbers = generations.kept
    waits = [commands_applied(log, each) for each in map(generations.topics, numbers)]
    reached = await asyncio.gather(*(within(seconds, wait) for wait in waits))
    return [number for number, done in zip(numbers, reached, strict=True) if not done]


def has_files(runtime: Runtime) -> bool:
    """Whether the log or the store is in the data folder."""
    return runtime.embedded or not runtime.settings.qdrant_url


async def followed(runtime: Runtime) -> LogLedger:
    """Only a process with files to scrub needs everyone's edits."""
    return await runtime.ledger(None if has_files(runtime) else ())


async def scrub(runtime: Runtime, seconds: float, *, only_if_due: bool = False) -> list[int]:
    """Wait for the erasures so far to be applied, and scrub. Returns the generations that are behind."""
    done = _Scrubbed(await runtime.log_id(), (await followed(runtime)).removals)
    if only_if_due and (not has_files(runtime) or _reached(runtime, done)):
        runtime.clear_vectors()
        return []
    behind = await _generations_behind(runtime, seconds)
    runtime.clear_vectors()
    if not has_files(runtime):
        return behind
    async with AsyncFileLock(runtime.data_dir / "scrub.lock", run_in_executor=False):
        if only_if_due and _reached(runtime, done):
            return []
        if runtime.embedded:
            ledger = await runtime.new_ledger()
            await ledger.refresh()
            await ledger.refresh_heard()
            await ledger.drop_erased_hashes()
            await asyncio.to_thread(ledger.rows.purge)
            await asyncio.to_thread(scrub_log, runtime.data_dir / LOG_FILE, runtime.topics.prefix, ledger)
            ledger.close()
        await (await runtime.catalog()).scrub()
        if not behind:
            done.shards = _shards(runtime)
            with contextlib.suppress(OSError):  # Without the marker, the next start scrubs again.
                _marker(runtime).write_bytes(msgspec.json.encode(done))
    return behind


def _marker(runtime: Runtime) -> Path:
    return runtime.data_dir / f"{runtime.topics.prefix}.scrubbed.json"


def _shards(runtime: Runtime) -> list[str]:
    return sorted(path.name for path in runtime.data_dir.glob("store/shards/*"))


def _reached(runtime: Runtime, wanted: _Scrubbed) -> bool:
    """Whether the marker file says that these erasures are scrubbed. If it cannot be read, they are not."""
    try:
        found = msgspec.json.decode(_marker(runtime).read_bytes(), type=_Scrubbed)
    except (OSError, ValueError):
        return wanted.removals == 0
    same_files = (found.log_id, found.shards) == (wanted.log_id, _shards(runtime))
    return wanted.removals == 0 or (same_files and found.removals >= wanted.removals)
