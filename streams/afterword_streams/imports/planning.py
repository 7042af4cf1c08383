"""What a scope's imported memories would change, given what is stored. Nothing here does I/O."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Scope
from afterword.text import normalise
from afterword_core.entries import (
    Approval,
    Assertion,
    Entry,
    Link,
    Mention,
    Retraction,
)
from afterword_core.rules.derive import derive
from afterword_core.rules.imports import Imported, mentions_for
from afterword_core.rules.mentions import order

Fate = Literal["taken", "held", "unchanged", "forgotten"]


class Plan(NamedTuple):
    fates: dict[Imported, Fate]
    mentions: dict[Imported, list[Mention]]
    """Those that are new, as they would be stored. None holds forgotten words."""

    def in_order(self) -> list[Mention]:
        return sorted({each.id: each for own in self.mentions.values() for each in own}.values(), key=order)


def plan(scope: Scope, memories: Sequence[Imported], stored: Sequence[Entry], policy: Policy) -> Plan:
    """`stored` holds the whole scope."""
    made = _attempt(scope, memories, stored, policy)
    forgotten = {each: fate for each, fate in made.fates.items() if fate == "forgotten"}
    if not forgotten:
        return made
    # What a forgotten memory superseded must end without it.
    rest = _attempt(scope, [each for each in memories if each not in forgotten], stored, policy)
    return Plan(rest.fates | forgotten, rest.mentions)


def _attempt(scope: Scope, memories: Sequence[Imported], stored: Sequence[Entry], policy: Policy) -> Plan:
    known = {each.id: each for entry in stored for each in entry.mentions}
    by_words = {
        _words(each, text): entry
        for entry in stored
        for each in entry.mentions
        if each.claim
        for text in (entry.text, each.claim.text)
    }
    rebuilt = mentions_for(scope, memories, policy)
    # An export of ours says how its memories bear on each other, but not on the stored ones, nor what a model finds.
    if policy.model or known or any(each.status is None for each in memories):
        rebuilt = {memory: list(map(_unjudged, own)) for memory, own in rebuilt.items()}
    new = {memory: _not_stored(own, by_words) for memory, own in rebuilt.items()}
    everything = {each.id: each for own in new.values() for each in own} | known
    homes = {
        each.id: (entry, each) for entry in derive(scope, everything.values()) for each in entry.mentions
    }
    made = Plan({}, {})
    for memory, own in new.items():
        placed = [homes[each.id] for each in own if each.claim and each.id in homes]
        is_stored = any(each.claim and _words(each, each.claim.text) in by_words for each in rebuilt[memory])
        if placed and not is_stored and not any(each.claim for _, each in placed):
            made.fates[memory] = "forgotten"
            continue
        made.mentions[memory] = [
            homes[each.id][1]
            for each in own
            if each.id in homes and each.id not in known and bool(each.claim) == bool(homes[each.id][1].claim)
        ]
        waits = any(entry.status == "pending" for entry, _ in placed)
        made.fates[memory] = "unchanged" if not made.mentions[memory] else "held" if waits else "taken"
    return made


def _words(mention: Mention, text: str) -> tuple[int, str, str]:
    """What a memory is known by when its ids are not: an export does not show those of commands."""
    return mention.said_us, normalise(text), mention.claim.subject if mention.claim else ""


def _unjudged(mention: Mention) -> Mention:
    return replace(mention, unjudged=True) if isinstance(mention, Assertion | Retraction) else mention


def _not_stored(own: Sequence[Mention], by_words: dict[tuple[int, str, str], Entry]) -> list[Mention]:
    twins = {each.id: by_words.get(_words(each, each.claim.text)) for each in own if each.claim}
    twin = next(filter(None, twins.values()), None)
    settled = {
        Approval: twin and twin.status != "pending",
        Retraction: twin and twin.valid_to_us is not None,
        Link: twin,
    }
    return [each for each in own if not (twins[each.id] if each.claim else settled[type(each)])]
