"""An edit that names no namespace lies in the log under the default one, while its turn may be in any.

When that turn's namespace is erased, the edit's text must go too.
"""

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Scope, Turn, Window
from afterword_core.erasure import reached
from afterword_core.records import Said
from afterword_streams.intake.amending import said_of
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.followers import Erasures


class StrayEdits:
    def __init__(self, erasures: Erasures) -> None:
        self._erasures = erasures
        self._erased_until: dict[tuple[Scope, str, str], int] = {}
        """By the user, session and id of each edit that names no namespace and whose turn is in an erased one."""

    def note(self, record: Said | Window) -> None:
        """Learn where its turns are. All records must be noted before any is blanked."""
        scope, session_id = record.scope, record.session_id
        if not scope.namespace or (until_us := self._erasures.until(scope)) == Erasures.NEVER:
            return
        for turn in [record.turn] if isinstance(record, Said) else record.turns:
            for row in self._erasures.amendments.of_turn(scope, session_id, turn.id):
                if row.version and row.namespace is None:
                    for user in self._erasures.amendments.family(scope.user):
                        key = user, session_id, _turn_ids.edited(row.root, row.version)
                        self._erased_until[key] = max(until_us, self._erased_until.get(key, until_us))

    def blanked(self, record: object, appended_us: int, offset: int) -> object:
        match record:
            case Event(type="edit") if self._erased_until and record.namespace is None:
                said = said_of(record, appended_us, offset)
                if self._is_erased(said.scope, said.session_id, said.turn):
                    return replace(record, type="turn", content=None, name=None, memory_tags=None)
            case Said() if self._is_erased(record.scope, record.session_id, record.turn):
                return replace(record, turn=replace(record.turn, content="", name=None, tags=None))
        return record

    def _is_erased(self, scope: Scope, session_id: str, turn: Turn) -> bool:
        until_us = self._erased_until.get((scope, session_id, _turn_ids.whole(turn.id)))
        return until_us is not None and reached(turn.said_us, turn.sent_us, until_us)
