"""The trace of a session, from the topics and the store."""

import asyncio
from collections.abc import Sequence
from functools import reduce

from afterword.records import Fate, Scope, Turn
from afterword.trace import Trace, TracedTurn, TracedWindow
from afterword_core.ports import Store
from afterword_streams.log.barrier import has_passed
from afterword_streams.runtime.context import Context
from afterword_streams.trace import wording
from afterword_streams.trace.claims import Memories
from afterword_streams.trace.explain import Explainer
from afterword_streams.trace.gather import Trail, gather, other_layouts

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
    return Trace(*whose, session_id, context.topics.generation.number, turns, list(windows.values()), behind)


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
