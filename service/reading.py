"""Reading a scope's memories."""

from collections.abc import Collection

from msgspec.structs import asdict

from afterword.memory import Memory, ScoredMemory, Status
from afterword.records import Kind, Scope
from sinks.store import ScopedStore

SERVED: tuple[Status, ...] = ("current", "disputed")


async def list_all(
    store: ScopedStore,
    scope: Scope,
    statuses: Collection[Status],
    now_us: int,
    kinds: Collection[Kind] | None = None,
) -> list[Memory]:
    """Oldest first."""
    memories: list[Memory] = []
    cursor = None
    while True:
        entries, cursor = await store.page(
            scope, now_us=now_us, statuses=statuses, kinds=kinds, cursor=cursor
        )
        memories += (entry.view(now_us) for entry in entries)
        if cursor is None:
            return sorted(memories, key=lambda memory: (memory.valid_from, memory.id))


async def recall(
    store: ScopedStore,
    scope: Scope,
    query: str,
    now_us: int,
    limit: int,
    as_of_us: int | None = None,
    kinds: Collection[Kind] | None = None,
) -> list[ScoredMemory]:
    found = await store.search(scope, query, now_us=now_us, limit=limit, kinds=kinds, as_of_us=as_of_us)
    return [ScoredMemory(**asdict(entry.view(now_us)), score=score) for entry, score in found]
