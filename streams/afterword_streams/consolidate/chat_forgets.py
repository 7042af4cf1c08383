"""Applying a user's request, made in chat, to forget something."""

from collections.abc import Sequence

from afterword_core.entries import (
    Entry,
    Mention,
    Statement,
)
from afterword_core.ports import Relation
from afterword_core.rules import chat_forgets
from afterword_core.rules.mentions import order
from afterword_streams.consolidate.commands import sharing_with
from afterword_streams.consolidate.forgetting import with_trims
from afterword_streams.consolidate.workspace import Workspace


def is_request(mention: Mention) -> bool:
    return bool(mention.claim and mention.claim.forgets)


async def marks(
    workspace: Workspace,
    request: Statement,
    verdicts: Sequence[tuple[Entry, Relation]],
    window: Sequence[Statement],
) -> list[Mention]:
    """The record of the request, and then a forget for each memory that it means.

    The arbiter's verdicts say which those are. Without any, the request's attribute or words do.
    """
    entries = [each for each in await workspace.everything() if chat_forgets.reachable(request, each)]
    meant = {judged.first.id for judged, relation in verdicts if relation != "both"}
    targets = [
        entry
        for entry in entries
        if any(each.id in meant for each in entry.mentions)
        or (not verdicts and request.claim and chat_forgets.named(request.claim, entry))
    ]
    others = [each for each in entries if each.status != "superseded" and each not in targets]
    kept = [
        each for entry in others if {request.kin, request.slot} & {*entry.keys} for each in entry.statements
    ]
    kept += (each for each in window if each.turn == request.turn or order(each) > order(request))
    forgets = [chat_forgets.of_memory(request, each, await sharing_with(workspace, each)) for each in targets]
    return [
        await with_trims(workspace, chat_forgets.standing(request, kept), request),
        *[await with_trims(workspace, each) for each in forgets],
    ]
