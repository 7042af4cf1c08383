"""Keeping a memory's record bounded, however often it is repeated.

What the dropped repeats knew lives on in those that stay: the keys of the fact, its links and its expiry.
Only their times and quotes are lost. So if a rival, a retraction or a forget later turns out to lie among
them, the fact still holds again afterwards, but from the next repeat that was kept.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.memory import Mention

KEPT_AT_EACH_END = 6
MAX_INHERITED_KEYS = 64


def cap(mentions: Sequence[Mention]) -> tuple[Mention, ...]:
    """The earliest, the newest, and the user's last own statement between them."""
    if len(mentions) <= 2 * KEPT_AT_EACH_END:
        return tuple(mentions)
    middle = mentions[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
    stated = [mention for mention in middle if mention.origin == "user"][-1:]
    first, *head = _bridged(mentions[:KEPT_AT_EACH_END], middle)
    return _heir(first, middle), *head, *stated, *mentions[-KEPT_AT_EACH_END:]


def _heir(first: Mention, dropped: Sequence[Mention]) -> Mention:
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
    """The last end before the gap is put off as the dropped repeats did, so the gap is not read as a lapse."""
    ends = [each.claim.expires_us for each in dropped if each.claim and each.claim.expires_us is not None]
    bridged = list(head)
    for index, mention in reversed(list(enumerate(head))):
        if (claim := mention.claim) and claim.expires_us is not None:
            bridged[index] = replace(mention, claim=replace(claim, expires_us=max([claim.expires_us, *ends])))
            break
    return bridged
