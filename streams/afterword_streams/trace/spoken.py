"""Every turn of a user that the log still holds, whatever became of it."""

from collections.abc import Collection

from afterword.records import Scope
from afterword_core.records import Said, Skipped
from afterword_core.turns import TurnId
from afterword_core.views.sessions import Spoken
from afterword_streams.intake.formats.items import id_of_turn
from afterword_streams.intake.formats.messages import SPEAKING_ROLES
from afterword_streams.ledger.standing import Ledger
from afterword_streams.runtime.context import Context
from afterword_streams.trace.gather import items_of, other_layouts


async def spoken_by(context: Context, account: Scope, namespaces: Collection[str]) -> list[Spoken]:
    """Under its former ids too, and without what was erased or deleted. A former id has none of its own."""
    ledger = context.ledger
    await ledger.refresh([account])
    ids = [] if ledger.merges.is_merged(account) else ledger.merges.family(account.user)
    places = [(layout, user) for layout in (context, *other_layouts(context)) for user in ids]
    items = [each for layout, user in places async for each in items_of(layout, user)]
    await ledger.refresh([account])
    turns = (
        _spoken(ledger, each)
        for each in items
        if isinstance(each, Said | Skipped) and each.scope.namespace in namespaces
    )
    return list(filter(None, turns))


def _spoken(ledger: Ledger, item: Said | Skipped) -> Spoken | None:
    """An edit is no further turn, and a copy of what was taken back is none either."""
    if isinstance(item, Said):
        turn = ledger.recognised(item.scope, item.session_id, item.turn)
        id, said_us, sent_us, gone = TurnId.of(turn.id), turn.said_us, turn.sent_us, turn.gone
    elif item.role in SPEAKING_ROLES and item.reason != "repeat":
        id = TurnId(id_of_turn(item.session_id, item.role, item.turn_id), item.version)
        said_us, sent_us, gone = item.said_us, item.sent_us, None
    else:
        return None
    fate = gone or ledger.fate_of(item.scope, item.session_id, id, said_us, sent_us)
    return None if id.version or fate in ("erased", "deleted") else Spoken(item.session_id, id.root, said_us)
