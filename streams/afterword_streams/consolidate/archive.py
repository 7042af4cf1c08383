"""Keeping the cost of a change level, however long the history of its fact has grown. Nothing here does I/O.

To derive a memory, the rules need every mention that shares a key with it. For a home that has changed a
thousand times, that is a thousand entries, nearly all of which ended long ago. So the old part of such a
*chain* is archived: its entries keep their text, dates and sources, and only their keys get a prefix. An
ordinary lookup then finds just the chain's recent entries, its *tail*.

The tail is enough for a plain statement that is newer than all of it (`extends`). Anything else, such as a
late turn, a forget or a verdict of the arbiter, is looked up under both forms of each key and sees everything.

Only a regular chain is archived: one whose facts all exclude each other and have no other ties. Aliases and
conflicts hold for all time, so a chain that has any cannot be understood from its tail.

There are two more kinds of key. The first archived entry with a given fact or wording is its *witness*, so
that a new claim can be checked against old wordings by reading one entry. The oldest statement in a tail has
the key `TAIL`, which says that there is an archive and when it ends. Entries stored without any of these keys
are read as they are, and archived when their chain next changes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from afterword_core.entries import (
    Assertion,
    Correction,
    Entry,
    Forget,
    Mention,
    Retraction,
    Statement,
    mentions_in,
    statements_in,
)
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import evidence_of, order

TAIL = "^"
ARCHIVED = "~"
WITNESS = "="

KEPT = 8
"""A tail has at least this many entries. When it has twice as many, its older half is archived."""


def is_archived(entry: Entry) -> bool:
    return any(key.startswith(ARCHIVED) for key in entry.keys)


def restored(entry: Entry) -> Entry:
    """The entry with the keys that the rules gave it."""
    keys = {key.removeprefix(ARCHIVED) for key in entry.keys if not key.startswith((TAIL, WITNESS))}
    return replace(entry, keys=tuple(sorted(keys)))


def witness_keys(mentions: Iterable[Mention]) -> set[str]:
    return {WITNESS + key for each in _memorable(mentions) for key in each.facts}


def _memorable(mentions: Iterable[Mention]) -> list[Statement]:
    """The statements that can be current memories."""
    return [each for each in statements_in(mentions) if not isinstance(each, Retraction) or each.stands]


def chains(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The entries, in groups such that no group can affect another."""
    present = {key for entry in entries for key in entry.keys}
    ties = {entry.id: _ties(entry, present) for entry in entries}
    by_tie = defaultdict(list)
    for entry in entries:
        for tie in ties[entry.id]:
            by_tie[tie].append(entry)
    groups, left = [], {entry.id: entry for entry in entries}
    while left:
        groups.append(group := [left.popitem()[1]])
        for member in group:
            tied = (each for tie in ties[member.id] for each in by_tie.pop(tie, ()))
            group += [left.pop(each.id) for each in tied if each.id in left]
    return groups


def _ties(entry: Entry, present: Collection[str]) -> set[str]:
    """A word ties entries only if a retraction names it, and a turn or a quote only if a command covers it."""
    loose = {key for key in _evidence(entry) if "!" + key not in present}
    loose |= {key for key in entry.keys if key.startswith("+") and "-" + key[1:] not in present}
    return {key.lstrip("+-!") for key in entry.keys if key not in loose and key[0] not in (TAIL, "@")}


def _evidence(entry: Entry) -> set[str]:
    return {key for each in entry.mentions for key in evidence_of(each)}


def _is_plain(mention: Mention) -> bool:
    if isinstance(mention, Retraction):
        return not (mention.held or mention.ends)
    return isinstance(mention, Assertion) and not (mention.held or mention.adds)


def extends(tail: Sequence[Entry], new: Sequence[Mention], witnesses: Iterable[Entry]) -> bool:
    """Whether `new` only carries on the chain, so that the archive neither affects it nor is affected."""
    known = mentions_in(tail)
    affirmed = {each.kin for each in known if isinstance(each, Assertion)}
    return (
        not any(map(is_archived, tail))
        and all(map(_is_plain, [*known, *new]))
        and max(each.said_us for each in known) < min(each.said_us for each in new)
        # Retracting what the tail never affirmed may repeat a retraction in the archive, and would join it.
        and all(each.kin in affirmed for each in new if isinstance(each, Retraction))
        and _is_regular([*known, *new])
        and _has_no_aliases([*known, *new, *mentions_in(witnesses)])
    )


def due(chain: Sequence[Entry]) -> list[Entry]:
    """The oldest entries of a chain or a tail, if it is time to archive them and that is safe."""
    if len(chain) < 2 * KEPT or not _is_regular(mentions_in(chain)):
        return []
    chain = sorted(chain, key=_start)
    most = (len(chain) // KEPT - 1) * KEPT
    cuts = range(most, max(0, most - 2 * KEPT), -1)
    return next((chain[:cut] for cut in cuts if _can_part(chain[:cut], chain[cut:])), [])


def archived(chain: Sequence[Entry], old: Sequence[Entry], witnessed: Collection[str]) -> list[Entry]:
    """The chain as it is stored. `old` are its entries to archive; `witnessed` keys have a witness already."""
    seen, stored = set(witnessed), []
    for entry in old:
        first_here = witness_keys(entry.mentions) - seen
        seen |= first_here
        # Commands and second extractions look entries up by their evidence, whatever their age.
        evidence = _evidence(entry)
        keys = {key if key in evidence else ARCHIVED + key for key in entry.keys}
        stored.append(replace(entry, keys=tuple(sorted(keys | first_here))))
    tail = sorted(chain, key=_start)[len(old) :]
    oldest = next(each for each in tail if _affirms(each))
    return stored + [replace(each, keys=(*each.keys, TAIL)) if each is oldest else each for each in tail]


def _can_part(old: Sequence[Entry], tail: Sequence[Entry]) -> bool:
    """Whether all of `old` was over before the tail began, and the tail is the same without it."""
    return (
        all(each.status in ("superseded", "removed") for each in old)
        and max(each.said_us for each in mentions_in(old)) < tail[0].mentions[0].said_us
        and any(map(_affirms, tail))
        and set(derive(tail[0].scope, mentions_in(tail))) == set(tail)
    )


def _is_regular(mentions: Sequence[Mention]) -> bool:
    """All statements share one slot, or are one fact, and no verdict ties them."""
    said = [each for each in mentions if not isinstance(each, Forget)]
    if not all(
        isinstance(each, Assertion | Retraction | Correction) and not (each.held or each.adds)
        for each in said
    ):
        return False
    one_thing = (
        len({each.slot or each.facts[0] for each in said if isinstance(each, Assertion | Correction)}) == 1
    )
    exclusive = all(each.slot and not each.taste for each in said if isinstance(each, Correction))
    return one_thing and exclusive and _has_no_aliases(mentions)


def _has_no_aliases(mentions: Iterable[Mention]) -> bool:
    """Whether each key names one fact, in one slot."""
    statements = _memorable(mentions)
    meanings = {(key, each.facts[0], each.slot) for each in statements for key in each.facts}
    return len(meanings) == len({key for key, _, _ in meanings})


def _affirms(entry: Entry) -> bool:
    return isinstance(entry.mentions[0], Assertion | Correction)


def _start(entry: Entry) -> tuple[object, ...]:
    return order(entry.mentions[0])
