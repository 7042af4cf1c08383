"""The id of a turn says which text it has, and why it is in its window.

A turn as first sent has a hash for its id, such as "a". That is the *root* of all ids that are made from it:

- "a/e1f" is an edit, whose text has the version "1f".
- "a/r9" or "a/e1f/r9" is a *rereading*: the same text again, because its time or its window has changed.
  Its claims replace those of every reading with a lower stamp.
- "a/c" is a copy that is only context for the other turns of its window, and gives no claims.
- "a/0" or "a/e1f/0" is a part of a split turn. The last part keeps the id of the whole.
"""

import re

_VERSION, _READING = re.compile(r"/e(\w+)"), re.compile(r"/r(\d+)")


def root(id: str) -> str:
    return id.partition("/")[0]


def edited(id: str, version: str) -> str:
    return f"{id}/e{version}"


def reread(id: str, stamp: str) -> str:
    return f"{id}/r{stamp}"


def as_context(id: str) -> str:
    return f"{id}/c"


def version(id: str) -> str:
    """Empty for the text that was first sent."""
    return found[1] if (found := _VERSION.search(id)) else ""


def reading(id: str) -> str:
    """The stamp of a rereading. It is empty, and so the lowest, for the first."""
    return found[1] if (found := _READING.search(id)) else ""


def whole(id: str) -> str:
    """The id of its text: the root, and the version if it is an edit."""
    return edited(root(id), found) if (found := version(id)) else root(id)


def in_any_reading(id: str) -> str:
    return _READING.sub("", id) if "/" in id else id


def as_first_sent(id: str) -> str:
    """The id that it would have if its text were all that was ever said."""
    return _READING.sub("", _VERSION.sub("", id)) if "/" in id else id


def is_context(id: str) -> bool:
    return "/c" in id


def is_copy(id: str) -> bool:
    """Whether the turn is counted in another window."""
    return "/" in id and ("/c" in id or "/r" in id)
