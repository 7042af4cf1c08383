"""What a forget would do to a scope, and fitting it to what was asked."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from afterword_core.entries import (
    Derived,
    Entry,
    Forget,
    Removal,
    Statement,
    mentions_in,
    statements_in,
)
from afterword_core.rules import decisions, echoes, quotes
from afterword_core.rules.forget_requests import is_rewrite
from afterword_streams.consolidate.workspace import Workspace


class Effect(NamedTuple):
    gone: list[Entry]
    """The memories that lose their text or are hidden, as they are now."""
    trimmed: list[Entry]
    """The memories that stay and lose words from a quote, as they will be."""
    lost: list[Statement]
    """The mentions that lose their text, as they are now."""


async def sharing_with(workspace: Workspace, target: Entry) -> list[Entry]:
    """The entries that a decision about `target` must take care to leave alone."""
    return await workspace.find(decisions.sharing_keys(target))


async def effect_of(workspace: Workspace, forget: Removal) -> Effect:
    """Nothing is staged or embedded, so a reader of the store can ask too."""
    before = await workspace.everything()
    writes = (await workspace.planner.plan([forget])).writes
    after = {each.id: each.claim for entry in writes for each in entry.mentions}
    said = {each.id: each for entry in before for each in entry.statements if each.claim}
    lost = {id: each for id, each in said.items() if id in after and after[id] is None}
    changed = {id for id, claim in after.items() if claim and id in said and claim != said[id].claim}
    hidden = {each.id for each in writes if each.hold}
    return Effect(
        [
            entry
            for entry in before
            if entry.status != "removed"
            and (
                all(m.id in lost for m in entry.mentions if m.claim)
                or (entry.id in hidden and not entry.hold)
            )
        ],
        [
            entry
            for entry in writes
            if entry.status != "removed" and any(each.id in changed for each in entry.mentions)
        ],
        list(lost.values()),
    )


async def fitted(workspace: Workspace, forget: Removal, target: Entry) -> Removal:
    """The forget of a memory that a user pointed at. One of an old version ends before the current one begins."""
    ended_us = target.valid_to_us
    # An approval does not outlast a forget of its wording, so the versions of an approved memory go together.
    if ended_us is not None and not any(each.held for each in target.statements):
        gone = (await effect_of(workspace, forget)).gone
        if any(
            each.status in ("current", "disputed") and not isinstance(each.first, Derived) for each in gone
        ):
            forget = replace(forget, said_us=max(target.last.said_us, ended_us - 1))
    return await with_trims(
        workspace, forget, untouched=_rewrites(await workspace.everything(), target, forget)
    )


def _rewrites(entries: Iterable[Entry], target: Entry, forget: Removal) -> Iterator[str]:
    """What takes the target's place. An agent edits a memory by adding the new text and forgetting the old."""
    for entry in entries:
        corrects = target.corrected and entry.id == target.superseded_by
        yield from (
            each.id
            for each in entry.statements
            if corrects or is_rewrite(each, target.last.said_us, forget.said_us)
        )


async def with_trims(
    workspace: Workspace, forget: Removal, request: Statement | None = None, untouched: Iterable[str] = ()
) -> Removal:
    """The forget, with what finds its words in other memories and quotes, now and in what has yet to arrive.

    A `request` that was made in chat gives the words of what is not stored yet. Each stored memory that it means has
    a forget of its own.
    """
    scope, entries = workspace.scope, await workspace.everything()
    lost = [request] if request else (await effect_of(workspace, forget)).lost
    said = [each for each in lost if each.claim and not (each.claim.recap or isinstance(each, Derived))]
    forget = echoes.named(forget, scope, (each.claim for each in said if each.claim))
    if isinstance(forget, Forget):
        # A version that was corrected as wrong does not stand for the fact, unless it is all that goes.
        wrong = {each.id for entry in entries if entry.corrected for each in entry.mentions}
        meant = [each for each in said if each.id not in wrong] or said
        forget = echoes.worded(forget, scope, meant, forget.spares if request else untouched)
        if request and request.claim:
            found = echoes.Echoes(scope, [forget])
            partly = {each.id for each in entries if echoes.in_passing(request.claim, each)}
            whole = (each for each in entries if (each.moved_to or each.id) not in partly)
            stored = (each.id for each in statements_in(mentions_in(whole)) if found.in_text(each))
            forget = replace(forget, untouched=tuple(sorted({*forget.untouched, *stored})))
    lost = [each for each in (await effect_of(workspace, forget)).lost if each.claim and not each.claim.recap]
    ids = {each.id for each in lost}
    staying = [each for each in statements_in(mentions_in(entries)) if each.id not in ids]
    return replace(forget, trims=quotes.to_trim(forget, lost, staying))
