"""The mentions that keep forgotten, rejected and corrected text out, wherever they are added. None holds text."""

from collections.abc import Sequence

from msgspec.structs import replace

from afterword_core.entries import Correction, Hold, Mention, Removal, Statement, statements_in


def forgets(mentions: Sequence[Mention]) -> list[Mention]:
    """Of one scope: what its user forgot, rejected or asked to forget, and then the statements that lost their text.

    Those keep a turn out that is sent again with a later time. Clearing away an expired memory takes nothing back.
    """
    marks = [
        each
        for each in mentions
        if isinstance(each, Hold) or (isinstance(each, Removal) and each.since_us is None)
    ]
    return [*marks, *(each for each in statements_in(mentions) if not each.claim)] if marks else []


def corrections(mentions: Sequence[Mention]) -> list[Mention]:
    """Without its new text, a correction still ends the wrong one."""
    return [replace(each, claim=None) for each in mentions if isinstance(each, Correction) and each.claim]


def only_takes_back(mention: Mention) -> bool:
    """For one that comes from a file. Any other could store or approve text past the guards."""
    return isinstance(mention, Removal | Hold | Statement) and mention.claim is None
