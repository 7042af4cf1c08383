"""Fields such as `username` or `sender_id`, which name a speaker only where they tell two apart.

In a chat with one person they are the user's own, and what that person says must stay the user's.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.messages import known_role, stated_role
from afterword_streams.intake.formats.names import plain_name
from afterword_streams.intake.formats.values import Object, first

_OF_A_PERSON = re.compile(
    r"(?:user|sender|author|speaker|from|participant|member|person|actor|account|contact|customer|player|poster"
    r"|(?:created|sent|posted)by|who|screen|display|first|full|real|nick|handle|login|alias|email|phone)+"
    r"(?:name|id|uid|uuid|number|address)?"
)
_LIKE_A_NAME = re.compile(r"[^\W\d_]{2,30}(?:[ '-][^\W\d_]{1,30}){0,2}")


class Speakers:
    """A session's first speaker is named only if its turns are given twice, so `met` asks for a second reading."""

    def __init__(self, mapped: Collection[str], roles: dict[str, str]) -> None:
        self._mapped, self._roles = mapped, {name.casefold(): role for name, role in roles.items()}
        self.met = False
        self.unread: set[str] = set()
        """Unknown fields that hold different names within a session."""
        self._first: dict[int, int] = {}
        self._telling: dict[object, set[str]] = defaultdict(set)

    def name(self, record: Object, found: list[Any]) -> None:
        """`found` is what one record of a turn or an exchange gave."""
        turn = found[0] if found else None
        if not isinstance(turn, Event):
            self.met |= any(map(_is_personal, record))
        elif turn.type in ("turn", "edit") and turn.role == "user" and not turn.name:
            name = self._told(record, (turn.tenant_id, turn.user_id, turn.session_id), turn.content)
            turn.name = name if name != turn.user_id else None

    def named(self, conversation: Object) -> Object:
        """A list holds its whole session, so it needs no second reading."""
        own, messages = Speakers(self._mapped, self._roles), list(conversation["messages"])
        for at, each in [*enumerate(messages)] * 2:
            role = str(stated_role(each)).casefold() if isinstance(each, dict) else ""
            if self._roles.get(role, known_role(role)) == "user" and not each.get("name"):
                user = str(conversation.get("user_id") or each.get("user_id"))
                name = own._told(each, user, first(each, "content", "text", "value"))
                if name and name != user:
                    conversation["messages"][at] = each | {"name": name}
        self.unread |= own.unread
        return conversation

    def _told(self, record: Object, session: object, content: Any) -> str | None:
        values = {}
        for field in record.keys() - Event.__struct_fields__ - set(self._mapped):
            value, is_personal = record[field], _is_personal(field)
            if is_personal and isinstance(value, dict):
                value = first(value, "name", "username", "id")
            if type(value) not in (str, int) or value in ("", content, stated_role(record)):
                continue
            if is_personal or (str(value).istitle() and _LIKE_A_NAME.fullmatch(str(value))):
                self.met |= is_personal
                values[field] = str(value)
                if self._first.setdefault(hash((session, field)), hash(values[field])) != hash(values[field]):
                    (self._telling[session] if is_personal else self.unread).add(field)
        telling = values.keys() & self._telling.get(session, set())
        return (
            values[min(telling, key=lambda each: (plain_name(each).endswith("id"), each))]
            if telling
            else None
        )


def _is_personal(field: str) -> bool:
    return field != "user_id" and len(field) < 40 and _OF_A_PERSON.fullmatch(plain_name(field)) is not None
