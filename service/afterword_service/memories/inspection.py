"""A memory with its history, and a tenant's queue of memories that wait for approval."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import asdict, replace

from afterword.errors import Rejected
from afterword.memory import Memory, Status
from afterword.records import Scope
from afterword.text import normalise, terms
from afterword.wire import Inspection, ReviewPage
from afterword_core.entries import Entry
from afterword_core.views.history import rivals
from afterword_service.memories.reading import cursor_at, held, place_of
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.workspace import Workspace

STATUSES: tuple[Status, ...] = get_args(Status)
USERS_PER_PAGE = 256
_USERS_AT_ONCE = 16


async def inspect(store: ScopedStore, scope: Scope, memory_id: str, now_us: int) -> Inspection:
    """Raises `Rejected`, in the same words for an unknown id and for another scope's."""
    entry = await Workspace(store, scope).resolve(memory_id)
    if entry is None:
        raise Rejected("unknown_memory", "no memory has that id")
    everything, _ = await held(store, scope, ())
    disputed = {each.id: each for each in everything if each.status == "disputed"}
    others = (disputed[id].view(now_us) for id in rivals(list(disputed.values())).get(entry.id, ()))
    conflicts = [each for each in others if each.status == "disputed"]
    return replace(_inspection(entry, _versions(entry, everything), now_us), conflicts=conflicts)


async def same_elsewhere(
    store: ScopedStore, scope: Scope, memories: Sequence[Memory], now_us: int
) -> list[Memory]:
    """What tells one of these memories in the user's other namespaces, as far as words can show."""
    others = (replace(scope, namespace=each) for each in await store.namespaces(scope))
    entries = [entry for other in others if other != scope for entry in await store.entries(other)]
    stored = (each.view(now_us) for each in entries if each.status != "removed")
    same = (each for each in stored if any(_tells(each, memory) for memory in memories))
    return sorted(same, key=lambda each: (each.valid_from, each.id))


def _tells(other: Memory, memory: Memory) -> bool:
    """Whether it has all the words of the memory's value, or else of its text."""
    words = set(terms(memory.value) or terms(memory.text))
    return (
        bool(words)
        and words <= set(terms(other.text))
        and (
            bool(other.recap)
            or (other.user_id, normalise(other.subject)) == (memory.user_id, normalise(memory.subject))
        )
    )


async def review_page(
    store: ScopedStore,
    tenant_id: str,
    now_us: int,
    cursor: str | None,
    limit: int,
    namespace: str | None = None,
) -> ReviewPage:
    """One page of a tenant's pending memories, in order of user and without their `history`."""
    first_user, start = place_of(cursor, tuple[str, str | None]) if cursor else ("", None)
    by_user: dict[str, list[Scope]] = defaultdict(list)
    for scope in await store.scopes(tenant_id):
        if scope.user_id >= first_user and namespace in (None, scope.namespace):
            by_user[scope.user_id].append(scope)
    scopes = [first for first, *_ in by_user.values()]
    found: list[Inspection] = []

    async def pending(scope: Scope) -> list[Entry]:
        within = start if scope.user_id == first_user else None
        together = store.selecting([each.namespace for each in by_user[scope.user_id]])
        page = await together.page(scope, now_us=now_us, statuses=["pending"], cursor=within, limit=limit + 1)
        return page[0]

    for index in range(0, len(scopes), _USERS_AT_ONCE):
        if index >= USERS_PER_PAGE:
            return ReviewPage(found, cursor_at((scopes[index].user_id, None)))
        for entries in await asyncio.gather(*map(pending, scopes[index : index + _USERS_AT_ONCE])):
            for entry in entries:
                if len(found) == limit:
                    return ReviewPage(found, cursor_at((entry.scope.user_id, entry.id)))
                found.append(_inspection(entry, [], now_us))
    return ReviewPage(found, None)


def _inspection(entry: Entry, history: Sequence[Entry], now_us: int) -> Inspection:
    return Inspection(
        **asdict(entry.view(now_us)),
        held_for=entry.held_for,
        history=[each.view(now_us) for each in history],
    )


def _versions(entry: Entry, everything: Sequence[Entry]) -> list[Entry]:
    """The other memories that a chain of supersessions ties to this one, oldest first."""
    memories = {each.id: each for each in everything if each.status != "removed"}
    links: dict[str, set[str]] = defaultdict(set)
    for each in memories.values():
        if each.superseded_by in memories:
            links[each.id].add(each.superseded_by)
            links[each.superseded_by].add(each.id)
    reached, frontier = {entry.id}, [entry.id]
    while frontier:
        new = links[frontier.pop()] - reached
        reached |= new
        frontier += new
    return sorted(
        (memories[id] for id in reached - {entry.id}), key=lambda each: (each.valid_from_us, each.id)
    )
