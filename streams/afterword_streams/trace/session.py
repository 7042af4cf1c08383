"""What the topics and the store know of a user's chats: the trace of one, and the turns of all."""

import asyncio
from collections.abc import Collection, Sequence
from functools import reduce

from afterword.records import Fate, Scope, Turn
from afterword.trace import Trace, TracedTurn, TracedWindow
from afterword_core.ports import Store
from afterword_core.records import Said, Skipped
from afterword_core.turns import TurnId
from afterword_core.views.sessions import Occasion, Spoken
from afterword_streams.intake.formats.items import id_of_turn
from afterword_streams.intake.formats.messages import SPEAKING_ROLES
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.barrier import has_passed
from afterword_streams.runtime.context import Context
from afterword_streams.trace import wording
from afterword_streams.trace.claims import Memories
from afterword_streams.trace.explain import Explainer
from afterword_streams.trace.gather import Trail, gather, items_of, other_layouts

_IDS_AT_ONCE = 8


async def trace_session(
    context: Context, store: Store, scope: Scope, session_id: str, turn_id: str | None = None
) -> Trace:
    """`turn_id` narrows it to the turns with that id. A session that is not known has none."""
    ledger, behind = context.ledger, await _intake_behind(context)
    await ledger.refresh([scope])
    account, *former = ledger.merges.family(scope)
    trails = [await _trails(each, account, former, session_id) for each in (context, *other_layouts(context))]
    entries = [entry for each in (*former, account) for entry in await store.entries(each)]
    await ledger.refresh([scope])

    def gone(whose: Scope, turn: Turn) -> Fate | None:
        return ledger.fate(whose, session_id, turn)

    policy = context.policies.of(scope.tenant_id)
    memories = Memories(
        account, list(filter(None, map(ledger.visible, entries))), session_id, policy, context.clock()
    )
    explainers = [Explainer(each, memories, gone) for each in trails]
    every = reduce(_completed, (each.turns() for each in explainers))
    turns = [each for each in every if turn_id in (None, each.turn_id)]
    windows: dict[str, TracedWindow] = {}
    for window in (window for each in explainers for window in each.windows(turns)):
        if window.id not in windows or not windows[window.id].call:
            windows[window.id] = window
    whose = scope.tenant_id, scope.user_id, scope.namespace
    elsewhere = (item for layout in trails for each in layout for item in each.elsewhere)
    others = {each.scope.namespace for each in elsewhere if _spoken(ledger, each)}
    others = others or (set() if every else await _citing(store, account, session_id))
    number = context.topics.generation.number
    return Trace(*whose, session_id, number, turns, list(windows.values()), behind, sorted(others))


async def _citing(store: Store, account: Scope, session_id: str) -> set[str]:
    """The namespaces whose memories cite a session, which may have left the log."""
    return {
        scope.namespace
        for scope in await store.scopes(account.tenant_id, user_id=account.user_id)
        if scope != account and any(map(Occasion(session_id).gave, await store.entries(scope)))
    }


async def _trails(context: Context, account: Scope, former: Sequence[Scope], session_id: str) -> list[Trail]:
    """The account's comes first, and is read last, so that nothing is missed on its way there."""
    trails: list[Trail] = []
    for start in range(0, len(former), _IDS_AT_ONCE):
        trails += await asyncio.gather(
            *(gather(context, each, session_id) for each in former[start : start + _IDS_AT_ONCE])
        )
    return [
        await gather(context, account, session_id, [id for each in trails for id in each.windows]),
        *trails,
    ]


async def _intake_behind(context: Context) -> bool:
    log, topics = context.log, context.topics
    for topic in topics.inputs("intake"):
        ends = await log.ends(topic, range(await log.partitions(topic)))
        if not await has_passed(log, topics.group("intake"), topic, ends):
            return True
    return False


def _completed(turns: Sequence[TracedTurn], elsewhere: Sequence[TracedTurn]) -> list[TracedTurn]:
    """Adds what another partition count knows. A move leaves finished turns there, and takes the others along."""
    told = {_key(each) for each in turns if _has_details(each)}
    more = {
        _key(each): each
        for each in elsewhere
        if _key(each) not in told and _has_details(each) and each.state not in ("open", "waiting")
    }
    kept = [each for each in turns if _key(each) not in more]
    return sorted([*kept, *more.values()], key=lambda each: each.timestamp)


def _key(turn: TracedTurn) -> object:
    return turn.turn_id, turn.role, turn.timestamp


def _has_details(turn: TracedTurn) -> bool:
    return turn.explanation != wording.NO_DETAILS and turn.reason != "repeat"


async def spoken_by(context: Context, account: Scope, namespaces: Collection[str] | None) -> list[Spoken]:
    """Under its former ids too, and without what was erased or deleted. With no `namespaces`, in all."""
    ledger = context.ledger
    await ledger.refresh([account])
    ids = [] if ledger.merges.is_merged(account) else ledger.merges.family(account.user)
    places = [(layout, user) for layout in (context, *other_layouts(context)) for user in ids]
    items = [each for layout, user in places async for each in items_of(layout, user)]
    await ledger.refresh([account])
    turns = (
        _spoken(ledger, each)
        for each in items
        if isinstance(each, Said | Skipped) and (namespaces is None or each.scope.namespace in namespaces)
    )
    return list(filter(None, turns))


def _spoken(ledger: Ledger, item: Said | Skipped) -> Spoken | None:
    """An edit is no further turn, and a copy of what was taken back is none either."""
    if isinstance(item, Said):
        turn = ledger.recognised(item.scope, item.session_id, item.turn)
        id, said_us, sent_us, gone = TurnId.of(turn.id), turn.said_us, turn.sent_us, turn.gone
    elif item.role in SPEAKING_ROLES and item.reason != "repeat":
        id = TurnId(id_of_turn(item.session_id, item.role, item.turn_id, item.author), item.version)
        said_us, sent_us, gone = item.said_us, item.sent_us, None
    else:
        return None
    fate = gone or ledger.fate_of(item.scope, item.session_id, id, said_us, sent_us)
    return None if id.version or fate in ("erased", "deleted") else Spoken(item.session_id, id.root, said_us)
