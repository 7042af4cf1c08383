"""Appending a record a second time. Erased, edited or deleted text is left out of the copy."""

from msgspec.structs import replace

from afterword.records import Window
from afterword_core.entries import Mention
from afterword_core.records import Boundary, Command, Extraction, Said, Tick
from afterword_core.rules.changes import erased
from afterword_streams.log.commands import AnyCommand, Decided, Moved, UpkeepStep
from afterword_streams.log.followers import Erasures

Inner = Said | Boundary | Tick | Window | Extraction | AnyCommand
"""What one stage passes to the next."""


def without_removed(found: Inner, erasures: Erasures) -> Inner | None:
    """None if nothing of it is left."""
    match found:
        case Said(scope):
            turn = erasures.amendments.blank(scope, found.session_id, found.turn)
            return replace(found, turn=erasures.blank(scope, turn))
        case Window():
            return blanked(found, erasures)
        case Extraction(scope=scope):
            kept = [
                each
                for each in erasures.amendments.standing(found)
                if not erasures.cover(scope, each.evidence.said_us, each.evidence.sent_us)
            ]
            return replace(found, claims=kept)
        case Command(scope=scope) if erasures.cover(scope, found.said_us, found.sent_us):
            return None
        case Decided(scope) if erased(found.mention, erasures.until(scope)):
            return None
        case Moved():
            return replace(found, mentions=standing_mentions(found, erasures))
        case UpkeepStep(scope) if any(erased(each, erasures.until(scope)) for each in found.mentions):
            return None
    return found


def blanked(window: Window, erasures: Erasures) -> Window:
    turns = [erasures.blank(window.scope, turn) for turn in window.turns]
    return erasures.amendments.blanked(replace(window, turns=turns))


def standing_mentions(moved: Moved, erasures: Erasures) -> list[Mention]:
    until_us, void = erasures.until(moved.scope), erasures.amendments.void
    return [each for each in moved.mentions if not (erased(each, until_us) or void(moved.scope, each.claim))]


def for_another_log(window: Window) -> Window:
    """Its turns' offsets would name other turns there."""
    return replace(window, turns=[replace(turn, offset=-1) for turn in window.turns])
