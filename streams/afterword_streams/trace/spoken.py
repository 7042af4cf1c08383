"""Every turn of a user that the log still holds, whatever became of it."""

from collections.abc import AsyncIterator, Collection

from afterword.records import Scope
from afterword_core.records import Said, Skipped
from afterword_core.turns import TurnId
from afterword_core.views.sessions import Spoken
from afterword_streams.intake.formats.items import id_of_turn
from afterword_streams.intake.formats.messages import SPEAKING_ROLES
from afterword_streams.runtime.context import Context
from afterword_streams.trace.gather import items_of
from afterword_streams.trace.layouts import other_layouts


async def spoken_by(context: Context, account: Scope, namespaces: Collection[str]) -> list[Spoken]:
    """Under its former ids too, and without what was erased or deleted. A former id has none of its own."""
    ledger = context.ledger
    await ledger.refresh([account])
    ids = [] if ledger.merges.is_merged(account) else ledger.merges.family(account.user)
    places = [(layout, user) for layout in (context, *other_layouts(context)) for user in ids]
    turns = [each for layout, user in places async for each in _first_texts(layout, user)]
    await ledger.refresh([account])
    return [
        turn
        for scope, turn, sent_us in turns
        if scope.namespace in namespaces
        and ledger.fate_of(scope, turn.session_id, TurnId(turn.id), turn.said_us, sent_us)
        not in ("erased", "deleted")
    ]


async def _first_texts(context: Context, user: Scope) -> AsyncIterator[tuple[Scope, Spoken, int]]:
    """Each with its scope and the time at which it arrived. An edit is no further turn."""
    async for item in items_of(context, user):
        if isinstance(item, Said) and not TurnId.of(item.turn.id).version:
            turn = item.turn
            yield item.scope, Spoken(item.session_id, TurnId.of(turn.id).root, turn.said_us), turn.sent_us
        note = item if isinstance(item, Skipped) and not item.version else None
        if note and note.role in SPEAKING_ROLES and note.reason != "repeat":
            id = id_of_turn(note.session_id, note.role, note.turn_id)
            yield note.scope, Spoken(note.session_id, id, note.said_us), note.sent_us
