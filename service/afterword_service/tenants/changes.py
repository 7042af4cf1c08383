"""Checking a change to a policy before it is written. There is no I/O here."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import msgspec

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.tenants import PolicyChange
from afterword_service.settings import Settings
from afterword_service.tenants.needs import Needs, unmet
from afterword_streams.intake.redaction import redact
from afterword_streams.intake.redaction.spans import REDACTED
from afterword_streams.tenants.registry import changed

MAX_CHANGE_BYTES = 64 * 2**10
MAX_NAME_CHARACTERS = 200
_NAMES = ("model", "arbiter_model", "extractor")
_FIELDS = Policy.__struct_fields__
_WHERE_KEYS_GO = (
    "a server's URL and key belong in the settings, under [endpoints.NAME]; set endpoint to that name"
)


def check(change: PolicyChange, filed: Policy, earlier: Mapping[str, Any], settings: Settings) -> None:
    """Raises `Rejected`. `filed` is the tenant's policy in the settings file, and `earlier` its changes so far."""
    _check_size(change)
    for name in (*change.set, *(each for each in change.unset if each not in earlier)):
        if name not in _FIELDS:
            raise _bad(_unknown(name))
    if both := change.set.keys() & change.unset:
        raise _bad(f"{min(both)} is both set and unset")
    before = after = filed
    for name, value in earlier.items():
        try:
            before = changed(before, name, value)
            after = after if name in change.unset else changed(after, name, value)
        except (
            msgspec.ValidationError
        ):  # A newer version wrote it, and it must not keep a tenant from being paused.
            continue
    for name, value in change.set.items():
        after = _with_field(after, name, value)
    # So that a tenant can be paused from a machine that has no model settings.
    if Needs.of(after) != Needs.of(before) and (problem := unmet(Needs.of(after), settings)):
        raise _bad(problem)


def _with_field(policy: Policy, name: str, value: object) -> Policy:
    if name in _NAMES and isinstance(value, str) and not _is_name(value):
        raise _bad(f"{name} must be one line of at most {MAX_NAME_CHARACTERS} characters")
    if name in (*_NAMES, "endpoint") and isinstance(value, str) and _is_secret(value):
        raise _bad(f"{name} looks like a key, and {_WHERE_KEYS_GO}")
    try:
        return changed(policy, name, value)
    except msgspec.ValidationError as error:
        raise _bad(f"{name}: {str(error).partition(' - at ')[0]}") from None


def _is_name(text: str) -> bool:
    return len(text) <= MAX_NAME_CHARACTERS and text.isprintable() and text == text.strip()


def _is_secret(text: str) -> bool:
    """As a whole. Some models are named by a number, or by a path with a part that redaction would take."""
    return redact(text) == REDACTED and not text.isdecimal()


def _check_size(change: PolicyChange) -> None:
    try:
        size = len(msgspec.json.encode(change))
    except ValueError:
        raise _bad("it holds text that is not valid Unicode") from None
    if size > MAX_CHANGE_BYTES:
        raise _bad(f"one change may hold {MAX_CHANGE_BYTES:,} bytes at most")


def _unknown(name: str) -> str:
    if name == "prompt_file":
        return "prompt_file is for the settings file alone; set prompt to the text itself"
    if "url" in name or "key" in name:
        return _WHERE_KEYS_GO
    near = "".join(f"; did you mean {each}?" for each in get_close_matches(name, _FIELDS, 1))
    return f"a policy has no field {name[:60]!r}{near}"


def _bad(problem: str) -> Rejected:
    return Rejected("bad_policy", f"the policy is unchanged: {problem}")
