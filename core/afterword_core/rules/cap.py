"""Keeping a memory's record bounded, however often it is repeated.

The repeats in the middle are dropped. Their keys and their expiry are copied to mentions that stay, so only
their times and quotes are lost. This has one visible cost. If a late record shows that the fact ended during
the dropped stretch, the fact starts again at the next repeat that was kept, not at the next one that was said.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword_core.entries import Mention

KEPT_AT_EACH_END = 6
MAX_INHERITED_KEYS = 64
KEPT_FOR_TAGS = 12


def cap(mentions: Sequence[Mention]) -> tuple[Mention, ...]:
    """The earliest, the newest, and between them the user's last own statement and those with tags of their own."""
    if len(mentions) <= 2 * KEPT_AT_EACH_END:
        return tuple(mentions)
    middle = mentions[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
    stated = [mention for mention in middle if mention.origin == "user"][-1:]
    first, *head = _bridged(mentions[:KEPT_AT_EACH_END], middle)
    tail = mentions[-KEPT_AT_EACH_END:]
    kept = {each.id for each in (*stated, *_with_other_tags(middle, [first, *head, *stated, *tail]))}
    return heir(first, middle), *head, *(each for each in middle if each.id in kept), *tail


def _with_other_tags(middle: Sequence[Mention], kept: Sequence[Mention]) -> list[Mention]:
    """The newest mentions without which a filter would no longer find the memory by some tag."""
    seen = {tag for each in kept if each.claim for tag in each.claim.evidence.tags}
    found = []
    for mention in reversed(middle):
        if mention.claim and not seen.issuperset(mention.claim.evidence.tags):
            seen.update(mention.claim.evidence.tags)
            found.append(mention)
    return found[:KEPT_FOR_TAGS]


def heir(first: Mention, dropped: Sequence[Mention]) -> Mention:
    """The first mention, with the keys of the dropped ones added to its own."""

    def inherit(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(keys))[:MAX_INHERITED_KEYS]

    everyone = (first, *dropped)
    return replace(
        first,
        facts=inherit(key for each in everyone for key in each.facts),
        slot=next((each.slot for each in everyone if each.slot), ""),
        rivals=inherit(key for each in everyone for key in each.rivals),
        doubts=inherit(key for each in everyone for key in each.doubts),
    )


def _bridged(head: Sequence[Mention], dropped: Sequence[Mention]) -> list[Mention]:
    """Give the last expiring mention of `head` the dropped repeats' latest expiry.

    Otherwise the fact would seem to have expired during the stretch whose repeats were dropped.
    """
    ends = [each.claim.expires_us for each in dropped if each.claim and each.claim.expires_us is not None]
    bridged = list(head)
    for index, mention in reversed(list(enumerate(head))):
        if (claim := mention.claim) and claim.expires_us is not None:
            bridged[index] = replace(mention, claim=replace(claim, expires_us=max([claim.expires_us, *ends])))
            break
    return bridged
