"""Erasing a user or a tenant, and saying truthfully what that reached."""

from afterword.errors import AfterwordError
from afterword.times import to_datetime, wall_clock
from afterword.wire import Receipt, Remnant
from afterword_core.records import Erasure
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline, within
from afterword_service.erasure.kept_copies import kept_copies
from afterword_service.erasure.read_back import count_covered, read_back
from afterword_service.erasure.scrubbing import has_files, scrub
from afterword_service.memories.control import Control
from afterword_streams.ledger.merges import Merges

COUNTING_SECONDS = 3
_ALL_TIME_US = 2**62
_GOES_ON = "The erasure is in the log, and a running worker applies it."


async def erase(
    runtime: Runtime,
    control: Control,
    actor: str,
    tenant_id: str,
    user_id: str | None,
    wait: bool = True,
    namespace: str | None = None,
) -> Receipt:
    """With no user, the whole tenant, and with no namespace, all of them.

    Once it is sent, a failure shows in the receipt and is not raised.
    """
    async with log_deadline():
        merges = (await runtime.ledger()).merges
    memories = await _count(runtime, merges, Erasure(tenant_id, user_id, _ALL_TIME_US, namespace))
    erasure = Erasure(tenant_id, user_id, wall_clock(), namespace)
    former = merges.of_former_ids(erasure)
    await control.send(actor, [erasure, *former])
    not_waited = Remnant("memories", None, "Not waited for. " + _GOES_ON)
    unfinished = await _finish(runtime, erasure) if wait else [not_waited]
    gone = _gone(not unfinished, runtime.embedded, namespace is not None)
    remains = unfinished + await kept_copies(runtime, tenant_id, erasure.until_us)
    at, former_ids = to_datetime(erasure.until_us), sorted(each.user_id or "" for each in former)
    return Receipt(tenant_id, user_id, at, not unfinished, memories, gone, remains, namespace, former_ids)


def _gone(complete: bool, embedded: bool, one_namespace: bool) -> list[str]:
    where = " in this namespace" if one_namespace else ""
    unread = f"anything from earlier chats{where} that had not been remembered yet"
    if not complete:
        return [unread]
    files = ["their text in every file that Afterword keeps"] if embedded else []
    return [f"all memories{where}, with their history and the words they came from", *files, unread]


async def _finish(runtime: Runtime, erasure: Erasure) -> list[Remnant]:
    """Wait for the erasure to be applied. Returns the places where it was not seen to be."""
    try:
        behind = await scrub(runtime, runtime.settings.wait_seconds)
        # On Kafka, an embedded store may lie in a worker's folder and not in this one.
        apart = (
            has_files(runtime)
            and not runtime.embedded
            and not await (await runtime.catalog()).live_generation()
        )
        kept = [] if apart else (await runtime.generations()).kept
        doubts = {each: await read_back(runtime, each, erasure) for each in kept if each not in behind}
    except AfterwordError as error:
        return [Remnant("memories", None, f"Not confirmed: {error}. {_GOES_ON}")]
    unfinished = [Remnant(f"generation {each}", None, "Not reached in time. " + _GOES_ON) for each in behind]
    unfinished += [Remnant(f"generation {each}", None, doubt) for each, doubt in doubts.items() if doubt]
    if apart:
        note = "It is not in this data folder. Erase again with the worker's data folder to confirm."
        unfinished.append(Remnant("the embedded store's files", None, note))
    return unfinished


async def _count(runtime: Runtime, merges: Merges, erasure: Erasure) -> int | None:
    """How many memories there are now. None if the store is down or slow, which must not delay the erasure."""
    counts = []

    async def count() -> None:
        counts.append(await count_covered(await runtime.reader(), merges, erasure))

    return sum(counts) if await within(COUNTING_SECONDS, count()) else None
