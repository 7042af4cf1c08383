"""Finding an event's fields in a platform's own JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from afterword_streams.intake.formats.event import EventType
from afterword_streams.intake.formats.messages import stated_role
from afterword_streams.intake.formats.values import Object, as_tags

Field = Literal[
    "tenant_id", "user_id", "type", "session_id", "turn_id", "role", "name",
    "content", "messages", "timestamp", "memory", "memory_id", "memory_namespace", "memory_tags",
    "prompt", "response", "from_user_id", "memory_all", "memory_group", "attribute", "value",
]  # fmt: skip

MappedType = EventType | Literal["delete_all", "erase_all"]
"""The last two are a session's `delete` and an `erase` with `memory_all`."""

KEY = "$key"
_ABSENT = object()
_HEADER = "$header."
_OF_A_MESSAGE = ("turn_id", "role", "name", "content", "timestamp", "memory")


@dataclass(frozen=True)
class Mapping:
    fields: dict[Field, str] = field(default_factory=dict)
    """Dotted paths. A field that is not listed keeps its own name."""
    roles: dict[str, str] = field(default_factory=dict)
    types: dict[str, MappedType] = field(default_factory=dict)
    """If any are given, events of other types are left out."""
    tags: dict[str, str] = field(default_factory=dict)
    """By key, the path of a tag's value. These are added to `memory_tags`."""
    keeps_type: bool = False
    """Whether `type` has Afterword's own meaning, as in a file whose roles alone are renamed."""

    def path_of(self, name: Field) -> str:
        return self.fields.get(name, name)

    def paths(self) -> Iterator[str]:
        """All that an event is read from."""
        yield from map(self.path_of, get_args(Field))
        yield from self.tags.values()

    def apply(self, source: Object, outer: Object) -> Object | None:
        """None for an event that is left out."""
        # A platform's own "erase" or "reject" must not be taken for a command unless it is mapped.
        event = source | {"type": source.get("type") if self.types or self.keeps_type else "turn"}
        for name, path in self.fields.items():
            event[name] = _find(path, source, outer)
            if event[name] is None and _follow(source, path, _ABSENT) is _ABSENT:
                del event[name]
        if self.types:
            if (kind := self.types.get(_word(event.get("type")))) is None:
                return None
            if kind.startswith(("erase", "delete", "merge")):
                event = _without(event, self.path_of("type"))  # It was read, so it narrows nothing.
                if (time := self.path_of("timestamp")) != "timestamp":
                    event = _without(event, time)
            event["type"] = kind.removesuffix("_all")
            if kind.endswith("_all"):
                event |= {"memory_all": True, "turn_id": None}
        if self.tags and event.get("type") not in ("erase", "delete", "merge"):
            found = {key: _find(path, source, outer) for key, path in self.tags.items()}
            own = as_tags(event.get("memory_tags"), "memory_tags")
            event["memory_tags"] = (own or {}) | (as_tags(found, "memory_tags") or {})
        return self._with_role(event)

    def of_message(self, message: Object) -> Object:
        """The paths are also tried from each message of a conversation."""
        found = (
            (name, _follow(message, path)) for name, path in self.fields.items() if name in _OF_A_MESSAGE
        )
        return self._with_role(message | {name: value for name, value in found if value is not None})

    def _with_role(self, message: Object) -> Object:
        if not (self.roles and (word := _word(stated_role(message)))):
            return message
        alike = (role for name, role in self.roles.items() if name.casefold() == word.strip().casefold())
        role = self.roles.get(word) or next(alike, None)
        return message | {"role": role} if role else message


def _find(path: str, source: Object, outer: Object) -> Any:
    if path == KEY or path.startswith(_HEADER):
        return outer.get(path.removeprefix(_HEADER))
    return _follow(source, path)


def _without(source: Object, path: str) -> Object:
    step, _, rest = path.partition(".")
    if isinstance(inner := source.get(step), dict) and rest:
        return source | {step: _without(inner, rest)}
    return {key: value for key, value in source.items() if key != path}


def _word(value: Any) -> str:
    """A value as a settings file would name it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else ""


def _follow(value: Any, path: str, absent: Any = None) -> Any:
    """A key may itself hold dots, as OpenTelemetry's do. A number picks from a list, and -1 is its last."""
    while path:
        if isinstance(value, dict) and path in value:
            return value[path]
        step, _, path = path.partition(".")
        if isinstance(value, dict):
            value = value.get(step, absent)
        elif (
            isinstance(value, list)
            and step.removeprefix("-").isdecimal()
            and -len(value) <= int(step) < len(value)
        ):
            value = value[int(step)]
        else:
            return None if value is None else absent
    return value
