"""The entries to write when mentions are added, and the counts of what changed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Assertion, Derived, Entry, Link, Mark, Mention, Retraction
from afterword_core.rules.derive import derive


class Change(NamedTuple):
    writes: list[Entry]
    operations: Counter[str]


def add(scope: Scope, before: Sequence[Entry], new: Sequence[Mention]) -> Change:
    """`before` holds every entry that bears on `new`. A mention that is already there changes nothing."""
    known = {mention.id: mention for entry in before for mention in entry.mentions}
    after = derive(scope, ({mention.id: mention for mention in new} | known).values())
    writes = difference(before, after)
    homes = {mention.id: (entry, mention) for entry in writes for mention in entry.mentions}
    operations: Counter[str] = Counter()
    for mention in new:
        if isinstance(mention, Link) and mention.statement:
            continue
        if mention.id in known or mention.id not in homes:
            operations["noop"] += 1
            continue
        entry, stored = homes[mention.id]
        opens = (
            entry.mentions[0].id == mention.id
            and not entry.moved_to
            and not any(each.id in known for each in entry.mentions)
        )
        operations[_operation(stored, opens)] += 1
    ended = {entry.mentions[0].id for entry in before if entry.status == "superseded"}
    operations["supersede"] = sum(
        entry.status == "superseded"
        and not isinstance(entry.first, Retraction)
        and not any(mention.id in ended for mention in entry.mentions)
        for entry in writes
    )
    return Change(writes, +operations)


def _operation(mention: Mention, opens: bool) -> str:
    if mention.claim is None and not isinstance(mention, Mark):
        return "suppress"
    if isinstance(mention, Assertion | Derived):
        return "add" if opens else "update"
    return str(mention.__struct_config__.tag)


def difference(before: Sequence[Entry], after: Sequence[Entry]) -> list[Entry]:
    """The entries that changed, and a tombstone for each that is gone."""
    old = {entry.id: replace(entry, version=0) for entry in before}
    writes = [entry for entry in after if old.pop(entry.id, None) != entry]
    homes = {
        mention.id: entry.moved_to or entry.id
        for entry in after
        for mention in entry.mentions
        if mention.claim
    }
    for entry in old.values():
        if entry.mentions:
            heir = next((homes[mention.id] for mention in entry.mentions if mention.id in homes), None)
            writes.append(Entry(entry.id, entry.scope, "removed", moved_to=heir))
    return writes
