"""What an account's commands become once the words of its erased former ids are taken out."""

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.records import Command
from afterword_core.rules.merging import is_erased
from afterword_streams.log.commands import Decided, Moved, UpkeepStep, is_erased_with_former_id
from afterword_streams.log.followers import Erasures


def has_erased_former(scope: Scope, erasures: Erasures) -> bool:
    return any(erasures.until(each) != Erasures.NEVER for each in erasures.merges.former(scope))


def without_former(record: object, erasures: Erasures) -> object:
    """None if the record is to be deleted."""
    match record:
        case Command() if is_erased_with_former_id(record, erasures):
            return replace(record, content="", name=None, tags=())
        case Decided() if is_erased_with_former_id(record, erasures):
            return None
        case UpkeepStep(scope) if any(is_erased(scope, each, erasures.until) for each in record.mentions):
            return replace(record, mentions=[], read={}, operations={})
        case Moved(scope):
            kept = [each for each in record.mentions if not is_erased(scope, each, erasures.until)]
            return replace(record, mentions=kept)
    return record
