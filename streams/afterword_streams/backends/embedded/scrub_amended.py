"""What a record of the embedded log becomes once the text of edited and deleted turns is taken out."""

from msgspec.structs import replace

from afterword.records import Window
from afterword_core.entries import Entry
from afterword_core.records import DeadLetter, Extraction, Said
from afterword_streams.intake import blanking
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.amendments import Amendments
from afterword_streams.log.commands import Decided, Moved, UpkeepStep


def without_amended(record: object, appended_us: int, offset: int, amendments: Amendments) -> object:
    """None if the record is to be deleted."""
    match record:
        case Event():
            return blanking.without_amended(record, appended_us, offset, amendments)
        case Said():
            return replace(record, turn=amendments.blank(record.scope, record.session_id, record.turn))
        case Window():
            return amendments.blanked(record)
        case DeadLetter():
            return replace(record, window=record.window and amendments.blanked(record.window))
        case Extraction():
            return replace(record, claims=amendments.standing(record))
        case Decided() if amendments.void(record.scope, record.mention.claim):
            return None
        case UpkeepStep() if amendments.void_any(record.scope, record.mentions):
            return replace(record, mentions=[], read={}, operations={})
        case Moved(scope):
            kept = [each for each in record.mentions if not amendments.void_any(scope, [each])]
            return replace(record, mentions=kept)
        case Entry():
            return amendments.without_text(record)
    return record
