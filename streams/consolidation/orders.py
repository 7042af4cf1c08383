"""Applying one record of `commands`, in any generation."""

from collections import Counter

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.memory import Mention
from afterword.policy import Policy
from afterword.records import Erasure
from afterword.rules.changes import erased
from afterword.rules.mentions import MARKS, mention_id
from afterword.rules.tending import stamp
from streams.commands import Decided, Order, Tended
from streams.consolidation.commands import apply_command, apply_erasure, decision
from streams.consolidation.workspace import Workspace


async def apply_order(
    workspace: Workspace,
    order: Order,
    policy: Policy,
    generation: int,
    erased_until_us: int,
    decided: list[Mention],
) -> Counter[str]:
    """What a command about a memory comes to is added to `decided`."""
    if isinstance(order, Erasure):
        return await apply_erasure(workspace, order.until_us)
    if isinstance(order, Decided):
        if not erased(order.mention, erased_until_us):
            await workspace.add([_adopted(order, generation)])
        return Counter()
    if isinstance(order, Tended):
        ours = order.generation == generation
        return await _apply_upkeep(workspace, order, erased_until_us, decided) if ours else Counter()
    if min(order.said_us, order.sent_us) <= erased_until_us:
        return Counter()
    if not order.memory_id:
        return await apply_command(workspace, order, policy)
    try:
        decided.append(await decision(workspace, order, policy))
    except Rejected as error:
        return Counter({f"commands_refused:{error.reason}": 1})
    return await workspace.add(decided[-1:])


async def _apply_upkeep(
    workspace: Workspace, order: Tended, erased_until_us: int, decided: list[Mention]
) -> Counter[str]:
    now = {id: stamp(entry) for id in order.read if (entry := await workspace.get(id))}
    if now != order.read or any(erased(mention, erased_until_us) for mention in order.mentions):
        return Counter(order.spent) + Counter({"operations:upkeep_stale": 1})
    decided += order.mentions
    await workspace.add(order.mentions)
    return Counter(order.spent) + Counter(order.operations)


def _adopted(order: Decided, generation: int) -> Mention:
    """Another generation's forget may reach further than this one's own, so both are kept."""
    if order.generation == generation or order.mention.act not in MARKS:
        return order.mention
    return replace(order.mention, id=mention_id(order.scope, order.mention.id, str(order.generation)))
