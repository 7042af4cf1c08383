"""What a forget would do to a scope, and fitting it to what was asked."""

from typing import NamedTuple

from msgspec.structs import replace

from afterword_core.entries import (
    Derived,
    Entry,
    Removal,
    Statement,
)
from afterword_core.rules import quotes
from afterword_streams.consolidate.planning import Planner
from afterword_streams.consolidate.workspace import Workspace


class Effect(NamedTuple):
    gone: list[Entry]
    """The memories that lose their text, as they are now."""
    trimmed: list[Entry]
    """The memories that stay and lose words from a quote, as they will be."""
    lost: list[Statement]
    """The mentions that lose their text, as they are now."""


async def effect_of(workspace: Workspace, forget: Removal) -> Effect:
    """Nothing is staged or embedded, so a reader of the store can ask too."""
    before = await workspace.everything()
    writes = (await Planner(workspace.scope, workspace.find, workspace.suspects).plan([forget])).writes
    after = {each.id: each.claim for entry in writes for each in entry.mentions}
    said = {each.id: each for entry in before for each in entry.statements if each.claim}
    lost = {id: each for id, each in said.items() if id in after and after[id] is None}
    changed = {id for id, claim in after.items() if claim and id in said and claim != said[id].claim}
    return Effect(
        [
            entry
            for entry in before
            if entry.status != "removed" and all(m.id in lost for m in entry.mentions if m.claim)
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
    return await with_trims(workspace, forget)


async def with_trims(workspace: Workspace, forget: Removal) -> Removal:
    """The forget, naming the other quotes that hold its words, so that a replay trims them too."""
    lost = (await effect_of(workspace, forget)).lost
    ids = {each.id for each in lost}
    staying = (
        each for entry in await workspace.everything() for each in entry.statements if each.id not in ids
    )
    names = quotes.names_of(workspace.scope, lost)
    return replace(forget, trims=quotes.to_trim(forget, lost, staying), names=names)
