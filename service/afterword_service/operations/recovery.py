"""Backup and restore, and keeping what was taken back outside the log, where a restore cannot undo it."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterword.errors import Misconfigured, Unavailable
from afterword.records import GROUP
from afterword.times import DAY, HOUR, to_us, wall_clock
from afterword.wire import Receipt
from afterword_core.records import Erasure
from afterword_core.rules.marks import only_takes_back
from afterword_service.access.audit import Audit
from afterword_service.access.keys import AnyKey, Key, decode_key
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_service.erasure.read_back import read_back
from afterword_service.erasure.scrubbing import scrub
from afterword_streams.log.commands import Decided
from afterword_streams.log.followers import Follower
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, Outgoing, Record, encode
from afterword_streams.log.topics import audit_spec, keys_spec
from afterword_streams.transfer import backup
from afterword_streams.transfer.taken_back import TakenBack, TakenBackReader, send_taken_back

Exported = TakenBack | Key
"""A line of `afterword erasures export`. A key is there only once it is revoked."""

FOLLOW_SECONDS = 0.5
_READ_BACK_AT_ONCE = 64
_NEXT_VALUE = re.compile(r"\S")


async def back_up(runtime: Runtime, path: Path) -> Counter[str]:
    return await backup.back_up(*await _existing_log(runtime), path, wall_clock)


async def restore(runtime: Runtime, path: Path, later: Sequence[Exported] = ()) -> Counter[str]:
    """Write a backup into topics that hold no memories. A worker then fills the store from them."""
    with backup.opened(path) as file:
        log, generations = await runtime.log(), await runtime.addressed_generations()
        topics = generations.topics()
        if any((await log.ends(topics.memories, range(generations.partitions()))).values()):
            where = "AFTERWORD_DATA_DIR" if runtime.embedded else "AFTERWORD_TOPIC_PREFIX"
            raise Misconfigured(f"{topics.memories} is not empty; restore under a new {where}")
        await Wiring(runtime).require_no_worker(topics)
        # Collections that outlived their topics cannot be used again, and erasures would not reach them.
        catalog = await runtime.catalog()
        for number in range(1, max(file.last_generation, await catalog.live_generation() or 0) + 1):
            await catalog.drop(number)
        await log.ensure(
            [keys_spec(topics), audit_spec(topics, int(runtime.settings.audit_retention_days * DAY))]
        )
        return await file.restore(log, generations, await _revoke_keys(runtime, later))


async def export_erasures(runtime: Runtime, emit: Callable[[Exported], None], follow: bool) -> None:
    """With `follow` it never returns, and emits each new record as it is made."""
    log, generations = await _existing_log(runtime)

    def emit_if_revoked(record: Record) -> None:
        if (key := decode_key(record)).revoked_at:
            emit(key)

    keys_topic = keys_spec(runtime.topics).name
    keys = Follower(log, keys_topic, emit_if_revoked)
    with TakenBackReader(log, generations, emit) as reader:
        while True:
            if await log.partitions(keys_topic):
                await keys.refresh()
            await reader.read()
            if not follow:
                return
            await asyncio.sleep(FOLLOW_SECONDS)


async def import_erasures(runtime: Runtime, actor: str, found: Sequence[Exported]) -> None:
    """Raises `Unavailable` unless every generation has applied them, and was read back without what is erased."""
    erasures = [each for each in found if isinstance(each, Erasure)]
    log, generations = await runtime.log(), await runtime.addressed_generations()
    await Audit(runtime).note_commands(actor, erasures)
    await send_taken_back(log, generations, await runtime.ledger(), await _revoke_keys(runtime, found))
    if behind := await scrub(runtime, runtime.settings.wait_seconds):
        raise Unavailable(f"generation {behind[0]} was not reached in time; start a worker, and import again")
    for number in generations.kept:
        for start in range(0, len(erasures), _READ_BACK_AT_ONCE):
            some = erasures[start : start + _READ_BACK_AT_ONCE]
            for doubt in filter(None, await asyncio.gather(*(read_back(runtime, number, e) for e in some))):
                raise Unavailable(f"generation {number}: {doubt}")


async def _revoke_keys(runtime: Runtime, found: Sequence[Exported]) -> list[TakenBack]:
    """Returns the other records."""
    if revoked := [Outgoing(0, each.id.encode(), encode(each)) for each in found if isinstance(each, Key)]:
        log, spec = await runtime.log(), keys_spec(runtime.topics)
        await log.ensure([spec])
        await log.append(spec.name, revoked)
    return [each for each in found if not isinstance(each, Key)]


async def _existing_log(runtime: Runtime) -> tuple[Log, Generations]:
    """The log as it is. No topic is created or checked, so one that workers refuse can still be read."""
    log = await runtime.connection()
    generations = Generations(log, runtime.topics)
    if not await log.partitions(runtime.topics.erasures):
        raise Misconfigured(
            f"there is no topic {runtime.topics.erasures}; check AFTERWORD_TOPIC_PREFIX,"
            " and AFTERWORD_KAFKA_BOOTSTRAP or AFTERWORD_DATA_DIR"
        )
    if await log.partitions(runtime.topics.control):
        await generations.refresh()
    return log, generations


def read_erasures(paths: Iterable[Path]) -> list[Exported]:
    """Each file holds exported records or receipts: JSON objects, one after another. Repeats are dropped."""
    return list({encode(each): each for path in paths for each in _read(path)}.values())


def _read(path: Path) -> list[Exported]:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Misconfigured(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    found: list[Exported] = []
    decoder, position = json.JSONDecoder(), 0
    while start := _NEXT_VALUE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
            found += _records(msgspec.convert(value, TakenBack | AnyKey | Receipt))
        except (ValueError, RecursionError):
            line = text.count("\n", 0, start.start()) + 1
            raise Misconfigured(
                f"line {line} of {path} is neither an exported erasure nor a receipt"
            ) from None
        if isinstance(last := found[-1], Erasure) and last.until_us > wall_clock() + HOUR:
            raise Misconfigured(f"erasure {len(found)} of {path} is dated in the future")
    return found


def _records(found: Exported | Receipt) -> list[Exported]:
    if isinstance(found, Receipt):
        ids = found.user_id, *found.former_user_ids
        whole = Erasure(found.tenant_id, None, to_us(found.erased_at), found.namespace)
        if found.group:
            return [replace(whole, user_id=GROUP + found.group, author=each or "") for each in ids]
        return [replace(whole, user_id=each) for each in ids]
    if (isinstance(found, Key) and not found.revoked_at) or (
        isinstance(found, Decided) and not only_takes_back(found.mention)
    ):
        raise ValueError("it takes nothing back")
    return [found]
