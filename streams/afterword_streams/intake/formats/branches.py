"""Conversations that are trees. An edit or a regenerated reply starts a new branch, and only one branch stands."""

from collections.abc import Iterable
from typing import Any

from afterword_streams.intake.formats.messages import stated_role
from afterword_streams.intake.formats.values import Object, field_of, first

PARENT_NAMES = ("parent_message_uuid", "parentMessageId")
"""Claude's and LibreChat's. Elsewhere a parent may be the message that several others answer, and all of them stand."""

LEFT_BEHIND = "\0left behind"
"""Set on a message that was edited or regenerated away. It becomes a `delete`, since an earlier export gave it."""

_ID_NAMES = ("turn_id", "messageId", "message_id", "uuid", "id")
_TIME_NAMES = ("timestamp", "created_at", "createdAt", "created_date", "create_time")


def last_branch(messages: list[Any], *parent_names: str, shown: Any = None) -> list[Any]:
    """At each fork, the side that leads to the message with the id `shown`, or else to the newest message.

    Then follow the messages that it `left_behind`. A message whose parent is missing starts a branch of its own,
    so a gap in the list loses nothing.
    """
    nodes = {id: each for each in messages if (id := _id(each, *_ID_NAMES))}
    parents = {id: _id(each, *parent_names) for id, each in nodes.items()}
    if not any(parents.values()) and shown is None:
        return messages
    # Versions of the first message share a role. If the roles differ, these messages were just never linked.
    if len({str(stated_role(nodes[id])) for id, parent in parents.items() if not parent}) > 1:
        parents = {id: parent or f"before {id}" for id, parent in parents.items()}
    taken: dict[str, str] = {}
    for id in sorted(nodes, key=lambda id: (id == shown, _time(nodes[id])))[::-1]:
        while id in parents and parents[id] not in taken:
            taken[parents[id]], id = id, parents[id]
    branch = []
    for id in [parent for parent in parents.values() if parent not in nodes]:
        while id in taken:
            id = taken.pop(id)
            branch.append(nodes[id])
    unlinked = [each for each in messages if not _id(each, *_ID_NAMES)]
    return [*branch, *unlinked, *left_behind(nodes.values(), branch)] if branch else messages


def left_behind(messages: Iterable[Object], branch: list[Object]) -> list[Object]:
    """Those off the branch that are older than its end. A newer one may only have been off the screen."""
    standing, end = {_id(each, *_ID_NAMES) for each in branch}, max(map(_time, branch), default=_time({}))
    others = (each for each in messages if _id(each, *_ID_NAMES) not in standing)
    return [each | {LEFT_BEHIND: True} for each in others if _time({}) < _time(each) < end]


def flattened(roots: list[Any], children_name: str, parent_name: str) -> list[Any]:
    """The messages of a nested tree, each before its children, with its parent's id under `parent_name`."""
    flat, waiting = [], [(each, "root") for each in reversed(roots)]
    while waiting:
        message, parent = waiting.pop()
        if isinstance(message, dict):
            if isinstance(children := message.get(children_name), list):
                waiting += [(each, _id(message, *_ID_NAMES)) for each in reversed(children)]
            message = message | {parent_name: parent, children_name: None}
        flat.append(message)
    return flat


def _id(message: Any, *names: str) -> str:
    value = first(message, *names) if isinstance(message, dict) else None
    return str(value) if isinstance(value, str | int) else ""


def _time(message: Object) -> tuple[float, str]:
    """One export writes all its times alike, so they compare without being read."""
    time = first(message, *_TIME_NAMES)
    time = field_of(time, "$date") or time
    return time if isinstance(time, int | float) else 0, time if isinstance(time, str) else ""
