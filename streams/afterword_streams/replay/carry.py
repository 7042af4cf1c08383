"""What a new generation starts with: a copy of each of its parent's mentions that the replay will not make again."""

from collections.abc import Callable, Sequence

from afterword.records import Scope
from afterword_core.entries import Entry, Mention
from afterword_core.rules import changes


def carry_over(
    scope: Scope, old: Sequence[Entry], present: Sequence[Entry], dropped: Callable[[Mention], bool]
) -> list[Entry]:
    """The writes that add the parent's entries to those `present`. Doing it twice changes nothing."""
    mentions = [mention for entry in old for mention in entry.mentions]
    kept = [mention for mention in mentions if not dropped(mention)]
    if len(kept) == len(mentions) and not present:
        return [entry for entry in old if entry.mentions or entry.moved_to]
    writes = changes.add(scope, present, kept).writes
    taken = {entry.id for entry in (*present, *writes)}
    return writes + [entry for entry in old if entry.moved_to and entry.id not in taken]
