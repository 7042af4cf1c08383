"""Reading a scope's memories."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from afterword.errors import Rejected
from afterword.memory import Memory, ScoredMemory, Status
from afterword.records import Kind, Scope
from afterword_core.entries import Entry
from afterword_core.views.graph import follow
from afterword_core.views.pages import Views
from afterword_sinks.qdrant.filters import SERVED, Condition, visible
from afterword_sinks.qdrant.store import ScopedStore

T = TypeVar("T")

MAX_READ = 2000
"""The most memories that are read to build a view, or to follow the entities of a search's results."""
_HOP_DEPTH = 40
"""With `hop`, this many search results are ranked, and the others score only through shared entities."""


def cursor_at(place: object) -> str:
    return urlsafe_b64encode(msgspec.json.encode(place)).decode()


def place_of(cursor: str, type: type[T]) -> T:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor), type=type)
    except (ValueError, msgspec.DecodeError):
        raise Rejected("bad_cursor", "the cursor does not come from an earlier page") from None


async def one_or_all(store: ScopedStore, user: Scope, namespace: str | None) -> tuple[ScopedStore, Scope]:
    """The store and the scope with which to read one of a user's namespaces or, given none, all of them."""
    if namespace is None:
        return store.selecting(await store.namespaces(user)), user.user
    return store, Scope(user.tenant_id, user.user_id, namespace)


async def list_all(
    store: ScopedStore,
    scope: Scope,
    statuses: Collection[Status],
    now_us: int,
    kinds: Collection[Kind] | None = None,
) -> list[Memory]:
    """Oldest first."""
    found: list[Memory] = []
    cursor = None
    while True:
        entries, cursor = await store.page(
            scope, now_us=now_us, statuses=statuses, kinds=kinds, cursor=cursor, limit=MAX_READ
        )
        found += (entry.view(now_us) for entry in entries)
        if cursor is None:
            return sorted(found, key=lambda memory: (memory.valid_from, memory.id))


async def held(
    store: ScopedStore, scope: Scope, conditions: Sequence[Condition], limit: int | None = None
) -> tuple[list[Entry], bool]:
    """In order of id, and whether that is all of them. It goes by the reader's cache, so the entries have no keys."""
    if (known := await store.working_set(scope)) is None:
        return [], True
    among = known.meeting(*conditions)
    return await known.first(among, limit), limit is None or int(among.sum()) <= limit


async def recall(
    store: ScopedStore,
    scope: Scope,
    query: str,
    now_us: int,
    limit: int,
    as_of_us: int | None = None,
    kinds: Collection[Kind] | None = None,
    hop: bool = False,
    past: bool = False,
) -> list[ScoredMemory]:
    """With `hop`, also the memories that name the same entities as the best results. With `past`, also ended ones."""
    depth = max(limit, _HOP_DEPTH) if hop else limit
    ranked = await store.search(
        scope, query, now_us=now_us, limit=depth, kinds=kinds, as_of_us=as_of_us, past=past
    )
    found = [ScoredMemory(**asdict(entry.view(now_us)), score=score) for entry, score in ranked]
    if hop and found:
        entries, _ = await held(store, scope, visible(SERVED, now_us, None, as_of_us), MAX_READ)
        reached = await asyncio.to_thread(follow, found, [entry.view(now_us) for entry in entries])
        found = [memory for memory in reached if kinds is None or memory.kind in kinds]
    return found[:limit]


async def read_views(store: ScopedStore, scope: Scope, now_us: int) -> Views:
    """One query gives a consistent state. If the user has too many memories for it, current ones come first."""
    entries, complete = await held(
        store, scope, visible((*SERVED, "superseded", "expired"), now_us, None, None), MAX_READ
    )
    if not complete:
        served, _ = await held(store, scope, visible(SERVED, now_us, None, None), MAX_READ)
        chosen: dict[str, Entry] = {entry.id: entry for entry in served}
        entries = [*served, *(entry for entry in entries if entry.id not in chosen)][: len(entries)]
    return await asyncio.to_thread(Views, scope, entries, now_us, complete)
