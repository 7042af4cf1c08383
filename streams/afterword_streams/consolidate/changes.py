"""What a round tells the world of its writes: change events, counts by trigger, and spans.

Changes are committed in the transaction of the memories themselves, so a crash neither loses nor repeats one. Only
what the live generation's consolidator decides is told. Refilling a store, a restore and building a replay are not.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from afterword.changes import Change
from afterword.times import to_datetime, to_us
from afterword_core import tracing
from afterword_core.entries import Entry
from afterword_core.records import Amendment, Erasure, Extraction, Merge
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.commands import AnyCommand, FormerErasure, Moved, Swap, UpkeepStep
from afterword_streams.log.protocol import Outgoing, addressed
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.tally import by_trigger

_shown = attrgetter(
    *("status", "text", "kind", "subject", "attribute", "value", "times", "only_for"),
    *("valid_from_us", "valid_to_us", "expires_us"),
)
"""A write that keeps all of these, such as one more source, is no change."""


class Cause(NamedTuple):
    trigger: str = "command"
    session_id: str | None = None
    traces: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Extraction | AnyCommand) -> "Cause":
        match record:
            case Extraction():
                sessions = (claim.evidence.session_id for claim in record.claims)
                trigger = record.trigger or ("unknown" if record.window_id else "command")
                return cls(trigger, record.session_id or next(sessions, None), record.traces)
            case Amendment():
                return cls("edit", record.session_id)
            case Erasure() | FormerErasure():
                return cls("erasure")
            case Merge() | Moved():
                return cls("merge")
            case Swap():
                return cls("replay")
            case UpkeepStep():
                return cls("upkeep")
        return cls()


Steps = tuple[tuple[Cause, Entry], ...]
"""The states that a round gave one entry, each after one cause had done with it."""


def with_step(steps: Steps, cause: Cause, entry: Entry) -> Steps:
    return (*(steps[:-1] if steps and steps[-1][0] == cause else steps), (cause, entry))


def records_of(
    stored: Mapping[str, Entry], steps: Mapping[str, Steps], now_us: int, partitions: int
) -> Iterator[Outgoing]:
    """Nothing is told of a memory that ends as it began, whatever happened in between."""
    for id, states in steps.items():
        before = stored.get(id)
        if not _difference(before, states[-1][1]):
            continue
        for cause, after in states:
            if difference := _difference(before, after):
                scope, known = after.scope, before if before and difference == "removed" else after
                change = Change(
                    change=difference,
                    tenant_id=scope.tenant_id,
                    user_id=known.user_id,
                    group=scope.group,
                    namespace=scope.namespace,
                    memory_id=id,
                    kind=known.kind,
                    status=after.status,
                    session_id=cause.session_id,
                    trigger=cause.trigger,
                    moved_to=after.moved_to,
                    at=to_datetime(now_us),
                )
                yield addressed(scope, partitions, change)
            before = after


async def between(
    context: Context, before: Iterable[Entry], after: Iterable[Entry], trigger: str
) -> list[Outgoing]:
    """The records for entries that change outside a round."""
    steps = {each.id: ((Cause(trigger), each),) for each in after}
    if not steps or context.generations.live.generation != context.topics.generation.number:
        return []
    partitions = await context.log.partitions(context.topics.changes)
    return list(records_of({each.id: each for each in before}, steps, context.clock(), partitions))


def stands(change: Change, ledger: Ledger) -> bool:
    """An erasure takes back its user's earlier changes. Removals stay, so that those who hold copies drop them."""
    at_us, author = to_us(change.at), change.user_id if change.group else ""
    return change.change == "removed" or not ledger.erased(change.scope, at_us, at_us, author)


def _difference(before: Entry | None, after: Entry) -> Literal["added", "changed", "ended", "removed"] | None:
    if before is None or before.status == "removed":
        return None if after.status == "removed" else "added"
    if after.status == "removed":
        return "removed"
    if after.status == "superseded" != before.status:
        return "ended"
    return "changed" if _shown(before) != _shown(after) else None


def account_for(written: Sequence[tuple[Cause, Entry]], store_id: str, began_us: int) -> Counter[str]:
    """Takes the memories of one scope that are now in the store. Returns their counts, and records their spans."""
    counts: Counter[str] = Counter()
    for (cause, removed), amount in Counter((why, each.status == "removed") for why, each in written).items():
        counts.update(by_trigger(cause.trigger, {"store_writes": amount}), store_writes=amount)
        operation = "delete_memory" if removed else "upsert_memory"
        attributes: tracing.Attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.memory.store.id": store_id,
            "gen_ai.memory.record.count": amount,
            "afterword.tenant": written[0][1].scope.tenant_id,
            "afterword.trigger": cause.trigger,
        }
        with tracing.span(operation, "CLIENT", attributes, cause.traces, began_us):
            pass
    return counts
