"""Erasing a user or a tenant, and saying truthfully what that reached."""

from afterword.errors import Unavailable
from afterword.records import Erasure, Scope
from afterword.times import to_datetime, wall_clock
from afterword.wire import Receipt, Remnant
from service.control import Control
from service.remnants import remnants
from service.runtime import Runtime
from service.scrubbing import has_files, scrub
from service.waiting import within

COUNTING_SECONDS = 3
_GOES_ON = "The erasure is in the log, and a running worker applies it."


async def erase(
    runtime: Runtime, control: Control, actor: str, tenant_id: str, user_id: str | None, wait: bool = True
) -> Receipt:
    """With no user, the whole tenant. Once it is sent, a failure shows in the receipt and is not raised."""
    memories = await _count(runtime, tenant_id, user_id)
    erasure = Erasure(tenant_id, user_id, wall_clock())
    await control.send(actor, [erasure])
    unfinished = (
        await _finish(runtime) if wait else [Remnant("memories", None, "Not waited for. " + _GOES_ON)]
    )
    gone = ["what open windows and calls in flight would have added"]
    if not unfinished:
        gone += ["memories of every status and generation"]
        gone += ["its text in every file of the data folder"] if runtime.embedded else []
    remains = unfinished + await remnants(runtime, tenant_id, erasure.until_us)
    return Receipt(tenant_id, user_id, to_datetime(erasure.until_us), not unfinished, memories, gone, remains)


async def _finish(runtime: Runtime) -> list[Remnant]:
    """The places that it did not reach."""
    try:
        behind = await scrub(runtime, runtime.settings.wait_seconds)
        # On Kafka, an embedded store may lie in a worker's folder and not in this one.
        apart = (
            has_files(runtime)
            and not runtime.embedded
            and not await (await runtime.catalog()).live_generation()
        )
    except Unavailable as error:
        return [Remnant("memories", None, f"Not confirmed: {error}. {_GOES_ON}")]
    unfinished = [Remnant(f"generation {each}", None, "Not reached in time. " + _GOES_ON) for each in behind]
    if apart:
        note = "It is not in this data folder. Erase again with the worker's data folder to confirm."
        unfinished.append(Remnant("the embedded store's files", None, note))
    return unfinished


async def _count(runtime: Runtime, tenant_id: str, user_id: str | None) -> int | None:
    """A store that is down, or a large tenant, must not hold up the erasure."""
    counts = []

    async def count() -> None:
        store = await runtime.reader()
        for scope in await store.scopes(tenant_id) if user_id is None else [Scope(tenant_id, user_id)]:
            counts.append(sum(entry.status != "removed" for entry in await store.entries(scope)))

    return sum(counts) if await within(COUNTING_SECONDS, count()) else None
