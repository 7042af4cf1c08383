"""Erasures kept outside the log, so that they can be applied again after a backup is restored."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from afterword.errors import Misconfigured, Unavailable
from afterword.times import HOUR, to_us, wall_clock
from afterword.wire import Receipt
from afterword_core.records import Amendment, AnyErasure, Erasure, Merge
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.read_back import read_back
from afterword_service.erasure.scrubbing import scrub
from afterword_service.memories.control import Control
from afterword_service.operations.backup import existing_log, send_again
from afterword_streams.log.followers import Follower, decode_erasure
from afterword_streams.log.merges import Merges
from afterword_streams.log.protocol import Record

FOLLOW_SECONDS = 0.5
_READ_BACK_AT_ONCE = 64
_NEXT_VALUE = re.compile(r"\S")


async def export_erasures(
    runtime: Runtime, emit: Callable[[Erasure | Amendment], None], follow: bool
) -> None:
    """With `follow` it never returns, and emits each new erasure, edit and delete as it is made.

    Those of an account are also given for each former id, since a backup may be older than the merge.
    """
    log, _ = await existing_log(runtime)
    merges = Merges()

    def read(record: Record) -> None:
        found = decode_erasure(record)
        if isinstance(found, Merge):
            merges.note(found)
        elif isinstance(found, Amendment):
            for scope in merges.family(found.scope):
                emit(msgspec.structs.replace(found, scope=scope))
        else:
            for each in (found, *merges.of_former_ids(found)):
                emit(each)

    follower = Follower(log, runtime.topics.erasures, read)
    await follower.refresh()
    while follow:
        await asyncio.sleep(FOLLOW_SECONDS)
        await follower.refresh()


def read_erasures(paths: Iterable[Path]) -> list[Erasure | Amendment]:
    """Each file holds exported erasures or receipts: JSON objects, one after another. Repeats are dropped."""
    return list(dict.fromkeys(erasure for path in paths for erasure in _read(path)))


def _read(path: Path) -> list[Erasure | Amendment]:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Misconfigured(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    found: list[Erasure | Amendment] = []
    decoder, position = json.JSONDecoder(), 0
    while start := _NEXT_VALUE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
            found += _as_erasures(msgspec.convert(value, AnyErasure | Amendment | Receipt))
        except (ValueError, RecursionError):
            line = text.count("\n", 0, start.start()) + 1
            raise Misconfigured(
                f"line {line} of {path} is neither an exported erasure nor a receipt"
            ) from None
        if isinstance(last := found[-1], Erasure) and last.until_us > wall_clock() + HOUR:
            raise Misconfigured(f"erasure {len(found)} of {path} is dated in the future")
    return found


async def import_erasures(
    runtime: Runtime, control: Control, actor: str, found: list[Erasure | Amendment]
) -> None:
    """Each keeps its own time, so what a user said after being erased stays.

    Raises `Unavailable` unless every generation was read back without what they cover.
    """
    erasures = [each for each in found if isinstance(each, Erasure)]
    await control.send(actor, erasures)
    await send_again(runtime, [[each for each in found if isinstance(each, Amendment)]])
    if behind := await scrub(runtime, runtime.settings.wait_seconds):
        raise Unavailable(f"generation {behind[0]} was not reached in time; start a worker, and import again")
    for number in (await runtime.generations()).kept:
        for start in range(0, len(erasures), _READ_BACK_AT_ONCE):
            some = erasures[start : start + _READ_BACK_AT_ONCE]
            for doubt in filter(None, await asyncio.gather(*(read_back(runtime, number, e) for e in some))):
                raise Unavailable(f"generation {number}: {doubt}")


def _as_erasures(record: Erasure | Amendment | Receipt) -> list[Erasure | Amendment]:
    if not isinstance(record, Receipt):
        return [record]
    ids = record.user_id, *record.former_user_ids
    return [Erasure(record.tenant_id, each, to_us(record.erased_at), record.namespace) for each in ids]
