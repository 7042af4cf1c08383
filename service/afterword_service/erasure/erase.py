"""Erasing a user, a group or a tenant, and saying truthfully what that reached."""

from collections import Counter

from afterword.errors import AfterwordError
from afterword.records import Scope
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
_IN_GROUPS = (
    "what they said in groups, the replies that followed it or named them, and the summaries that drew on those,"
    " but not what other members said about them"
)


async def erase(
    runtime: Runtime,
    control: Control,
    actor: str,
    tenant_id: str,
    user_id: str | None,
    wait: bool = True,
    namespace: str | None = None,
    author: str = "",
) -> Receipt:
    """With no user, the whole tenant, and with no namespace, all of them.

    `user_id` may be that of a group's scope. With an `author`, only what that member said there is erased.
    Once it is sent, a failure shows in the receipt and is not raised.
    """
    async with log_deadline():
        merges = (await runtime.ledger()).merges
    held = await _count(runtime, merges, Erasure(tenant_id, user_id, _ALL_TIME_US, namespace, author=author))
    erasure = Erasure(tenant_id, user_id, wall_clock(), namespace, author=author)
    former = merges.of_former_ids(erasure)
    await control.send(actor, [erasure, *former])
    not_waited = Remnant("memories", None, "Not waited for. " + _GOES_ON)
    unfinished = await _finish(runtime, erasure) if wait else [not_waited]
    group = Scope(tenant_id, user_id).group if user_id else ""
    groups = None if held is None else sorted(filter(None, held))
    receipt = Receipt(
        tenant_id,
        author or None if group else user_id,
        to_datetime(erasure.until_us),
        complete=not unfinished,
        memories=None if held is None else held.total(),
        gone=[],
        remains=unfinished + await kept_copies(runtime, tenant_id, erasure.until_us),
        namespace=namespace,
        former_user_ids=sorted(each.author or each.user_id or "" for each in former),
        group=group or None,
        groups=groups if author or erasure.is_personal else [],
    )
    receipt.gone = _gone(receipt, runtime.embedded)
    return receipt


def _gone(receipt: Receipt, embedded: bool) -> list[str]:
    where = " in this group" * bool(receipt.group) + " in this namespace" * (receipt.namespace is not None)
    unread = f"anything from earlier chats{where} that had not been remembered yet"
    if not receipt.complete:
        return [unread]
    files = ["their text in every file that Afterword keeps"] if embedded else []
    whose = "their" if receipt.group and receipt.user_id else "all"
    in_groups = [] if receipt.groups == [] else [_IN_GROUPS]
    return [
        f"{whose} memories{where}, with their history and the words they came from",
        *in_groups,
        *files,
        unread,
    ]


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


async def _count(runtime: Runtime, merges: Merges, erasure: Erasure) -> Counter[str] | None:
    """The memories now, by group. None if the store is down or slow, which must not delay the erasure."""
    counts = []

    async def count() -> None:
        counts.append(await count_covered(await runtime.reader(), merges, erasure))

    return counts[0] if await within(COUNTING_SECONDS, count()) else None
