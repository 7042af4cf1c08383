"""A user's chats, from the log and from the memories that cite them."""

from collections.abc import Sequence

from msgspec.structs import replace

from afterword.records import Scope
from afterword.times import to_us, wall_clock
from afterword.views.records import ChatSession, ChatSessions
from afterword_core.views.sessions import Occasion, chats_of
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_service.memories.reading import cursor_at, place_of
from afterword_streams.trace.session import spoken_by


class Sessions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._wiring = runtime, Wiring(runtime)

    async def page(
        self,
        owners: Sequence[Scope],
        namespaces: Sequence[str] | None,
        occasion: Occasion,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> ChatSessions:
        """With no `namespaces`, those of all. Raises `Rejected` for a bad cursor."""
        last = None if cursor is None else place_of(cursor, tuple[int, str])
        found = [each for owner in owners for each in await self._chats(owner, namespaces)]
        chats = [
            each
            for each in sorted(found, key=lambda each: (each.ended_at, each.session_id), reverse=True)
            if occasion.overlaps(each) and (last is None or (to_us(each.ended_at), each.session_id) < last)
        ]
        shown = chats[:limit]
        more = len(chats) > len(shown)
        return ChatSessions(
            shown, cursor_at((to_us(shown[-1].ended_at), shown[-1].session_id)) if more else None
        )

    async def _chats(self, owner: Scope, namespaces: Sequence[str] | None) -> list[ChatSession]:
        context, store = (
            await self._wiring.context(await self._runtime.live_topics()),
            await self._runtime.reader(),
        )
        logged = await spoken_by(context, owner, namespaces)
        namespaces = namespaces or await store.namespaces(owner) or [""]
        stored = await store.selecting(namespaces).entries(replace(owner, namespace=min(namespaces)))
        return [replace(each, group=owner.group) for each in chats_of(logged, stored, wall_clock())]
