"""Reading a scope for its views. The read is bounded, and the work is kept off the event loop."""

import asyncio

from afterword.memory import Entry, Status
from afterword.records import Scope
from afterword.views.pages import Views
from afterword_service.memories.reading import SERVED, read_some
from afterword_sinks.qdrant.store import ScopedStore

_PAST: tuple[Status, ...] = ("superseded", "expired")


async def read_views(store: ScopedStore, scope: Scope, now_us: int) -> Views:
    """One query gives a consistent state. If the user has too many memories for it, current ones come first."""
    entries, complete = await read_some(store, scope, (*SERVED, *_PAST), now_us)
    if not complete:
        served, _ = await read_some(store, scope, SERVED, now_us)
        chosen: dict[str, Entry] = {entry.id: entry for entry in served}
        entries = [*served, *(entry for entry in entries if entry.id not in chosen)][: len(entries)]
    return await asyncio.to_thread(Views, scope, entries, now_us, complete)
