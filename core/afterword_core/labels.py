"""What the name of a namespace or a group, and a set of tags, may be. The docs state the limits."""

import re
from collections.abc import Iterable, Mapping

from afterword.errors import Rejected
from afterword.policy import MAX_ATTRIBUTE_CHARACTERS
from afterword.records import Tags
from afterword.text import normalise

DEFAULT_NAMESPACE = "default"
"""How an event or a request names the namespace that is otherwise empty."""
MAX_NAMESPACE_CHARACTERS, MAX_GROUP_CHARACTERS = 128, 128
MAX_NAMESPACES_READ, MAX_GROUPS = 16, 64
MAX_TAGS = 16
MAX_TAG_KEY_CHARACTERS, MAX_TAG_VALUE_CHARACTERS = 64, 256

HEALTH_ATTRIBUTES = "allergy", "condition", "medication", "dietary_restriction"

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def namespace_named(name: str, field: str = "namespace") -> str:
    """The name as a `Scope` holds it. Raises `Rejected`, since a name that was mended could be another's."""
    return "" if name in ("", DEFAULT_NAMESPACE) else _checked_name(name, field, MAX_NAMESPACE_CHARACTERS)


def group_named(name: str, field: str = "group") -> str:
    """Raises `Rejected`. An empty name does too, since leaving the group out could widen an action."""
    if not name:
        raise Rejected("invalid_field", f"`{field}` is empty")
    return _checked_name(name, field, MAX_GROUP_CHARACTERS)


def groups_named(names: Iterable[str]) -> tuple[str, ...]:
    """Those of one read, key or token, each once."""
    found = tuple(dict.fromkeys(map(group_named, names)))
    if len(found) > MAX_GROUPS:
        raise Rejected("too_large", f"more than {MAX_GROUPS} groups are named")
    return found


def _checked_name(name: str, field: str, most: int) -> str:
    _check_length(name, f"`{field}`", most)
    if name != name.strip() or _UNPRINTABLE.search(name):
        raise Rejected("invalid_field", f"`{field}` has a control character, or space at one end")
    return name


def namespaces_named(names: Iterable[str]) -> tuple[str, ...]:
    """Those of one read, each once."""
    found = tuple(dict.fromkeys(map(namespace_named, names)))
    if len(found) > MAX_NAMESPACES_READ:
        raise Rejected("too_large", f"a read names more than {MAX_NAMESPACES_READ} namespaces")
    return found


def checked_tags(pairs: Iterable[tuple[str, str]], field: str = "tags") -> Tags:
    """Raises `Rejected`, and never quotes a tag."""
    tags = tuple(sorted(set(pairs)))
    if len(tags) > MAX_TAGS:
        raise Rejected("too_large", f"`{field}` has more than {MAX_TAGS} tags")
    for key, value in tags:
        _check_length(key, f"a key of `{field}`", MAX_TAG_KEY_CHARACTERS)
        _check_length(value, f"a value of `{field}`", MAX_TAG_VALUE_CHARACTERS)
        if not key or "=" in key:
            raise Rejected("invalid_field", f"a key of `{field}` is empty or holds `=`")
        if _UNPRINTABLE.search(key + value):
            raise Rejected("invalid_field", f"`{field}` holds a control character")
    return tags


def written_tags(texts: Iterable[str], field: str = "tags") -> Tags:
    """From a command line or a query string, where each is KEY=VALUE."""
    parts = [text.partition("=") for text in texts]
    if not all(sign for _, sign, _ in parts):
        raise Rejected("invalid_field", f"`{field}` takes KEY=VALUE")
    return checked_tags(((key, value) for key, _, value in parts), field)


def as_pairs(tags: Mapping[str, str] | None) -> Tags:
    return tuple(sorted(tags.items())) if tags else ()


def _check_length(text: str, what: str, limit: int) -> None:
    if len(text) > limit:
        raise Rejected("too_large", f"{what} has more than {limit:,} characters")


def in_snake_case(attribute: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", attribute[:MAX_ATTRIBUTE_CHARACTERS])
    return "_".join(normalise(spaced).split())


def attribute_named(name: str) -> str:
    """As memories have it. Raises `Rejected`."""
    if len(name) > MAX_ATTRIBUTE_CHARACTERS or not (attribute := in_snake_case(name)):
        raise Rejected(
            "invalid_field", f"`attribute` must be a name of at most {MAX_ATTRIBUTE_CHARACTERS} characters"
        )
    return attribute


def field_label(attribute: str) -> str:
    """Stands before a value that has no sentence of its own."""
    return f"{attribute.replace('_', ' ').capitalize()}: "
