"""A windower that can also put a turn beside another in an open window, or into a window of its own."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from afterword.records import Scope, Trigger, Turn, Window
from afterword.text import digest
from afterword_core.records import Cuts
from afterword_core.turns import TurnId
from afterword_streams.window.windower import (
    _NEWLINE,
    Windower,
    _encode,
    _Open,
    _size,
    split,
)


class AmendableWindower(Windower):
    def open_turns_of(self, scope: Scope, session_id: str) -> list[Turn]:
        window = self._open.get(_encode((session_id, *scope.ids)))
        return window.turns if window else []

    def add_beside(self, scope: Scope, session_id: str, new: Sequence[Turn]) -> bool:
        """Put edits at their turns' places in the open window, which is never cut for them. False if too large."""
        window = self._open[_encode((session_id, *scope.ids))]
        tokens = sum(_size(each, window.cuts) for each in new)
        if tokens > window.cuts.window_tokens // 2:
            return False
        window.rows = b"".join(_encode(astuple(each)) + _NEWLINE for each in _placed([*window.turns, *new]))
        window.tokens, window.last_us = window.tokens + tokens, self.clock_us
        count, size = sum(each.counts for each in new), sum(len(each.content) for each in new)
        for gauges in (self, window.gauges):
            gauges.open_turns += count
            gauges.open_bytes += size
        return True

    def seal_apart(
        self, scope: Scope, session_id: str, turns: Sequence[Turn], changed: Turn, cuts: Cuts | None
    ) -> None:
        """Seal turns at once, and leave the open window alone.

        The ids come from the `changed` turn alone, since a deposed owner may have seen the others differently.
        """
        cuts = cuts or self._cuts.get(scope.tenant_id, self._default_cuts)
        groups: list[list[Turn]] = [[]]
        room = cuts.window_tokens
        for part in (part for each in turns for part in split(each, cuts.window_tokens // 2)):
            answers = part.role == "user" and groups[-1] and groups[-1][-1].role != "user"
            if groups[-1] and not answers and _size(part, cuts) > room:
                groups, room = [*groups, []], cuts.window_tokens
            groups[-1].append(part)
            room -= _size(part, cuts)
        for number, group in enumerate(groups):
            id = digest(*scope.salt, session_id, changed.id, f"group {number}")
            self._sealed.append(Window(id, scope, session_id, "edit", group))

    def _cut(self, window: _Open, trigger: Trigger, following: Turn) -> _Open:
        """An edited question cannot be carried to the next window without its other texts, so its answer joins it."""
        if trigger == "size" and following.role == "user":
            last = window.turns[-1]
            if last.role != "user" and TurnId.of(last.id).version:
                return window
        return super()._cut(window, trigger, following)


def in_place_of(first: Turn, edit: Turn) -> Turn:
    """An edit has the time of its turn, and its speaker and tags unless it names its own."""
    return replace(
        edit,
        said_us=first.said_us,
        zone_minutes=first.zone_minutes,
        name=edit.name or first.name,
        tags=edit.tags or first.tags,
        answers=first.answers,
    )


def _placed(turns: Sequence[Turn]) -> list[Turn]:
    """Each edit goes behind the turn as it was first sent, or else behind the turn's first edit."""
    anchors: dict[str, int] = {}
    for index, turn in sorted(enumerate(turns), key=lambda each: bool(TurnId.of(each[1].id).version)):
        if not turn.continues:
            anchors.setdefault(TurnId.of(turn.id).root, index)
    rows = []
    for index, turn in enumerate(turns):
        place = anchors.get(TurnId.of(turn.id).root, index) if TurnId.of(turn.id).version else index
        rows.append((place, place != index, index, in_place_of(turns[place], turn)))
    return [row[-1] for row in sorted(rows)]
