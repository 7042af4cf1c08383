"""The names under which other programs keep a message's time, and the marks that keep it out of memory."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any

from afterword.errors import Rejected
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.values import Object, as_flag, first

TIME_NAMES = (
    "timestamp createdat sentat datetime date time createtime createdtime createddate createdon creationtime"
    " creationdate created senddate sendtime sentdate senttime sent insertedat eventtime messagetime ts"
)
"""As `plain_name` gives them, best first. The time of a later change is not among them."""
_FLAG_NAMES = tuple(
    prefix + name
    for name in ("donotremember", "temporary", "temporarychat", "deleted")
    for prefix in ("", "is")
)
_DELETION_TIME_NAMES = ("deletedat", "deletedon")
OPT_OUT_NAMES = (*_FLAG_NAMES, *_DELETION_TIME_NAMES, "memoryscope")
"""As `plain_name` gives them."""

_NEVER = re.compile(r"\s*(?:000[01]-|1970-01-01|[\D0]*$)")
"""What databases write in place of a null time."""
_TIME_RANKS = {name: rank for rank, name in enumerate(TIME_NAMES.split())}
_DECORATION = re.compile(r"\([^()]*\)|[\W_]")
_LONGEST_NAME = 40
_FIRST_CHAT_YEAR = 1990


def plain_name(name: str) -> str:
    """Without case, spaces, punctuation or a note in brackets."""
    return _DECORATION.sub("", name).casefold()


def time_of(source: Object, dates: Dates) -> Any:
    """The time of a message or a conversation, or None.

    Only the three usual names must hold a time. Under another, such as `time`, may be a duration or a count.
    """
    if (time := first(source, "timestamp", "created_at", "create_time")) is not None:
        return time
    ranked = [(rank, key) for key in source if len(key) < _LONGEST_NAME and (rank := _rank(key)) is not None]
    for _, key in sorted(ranked):
        if (moment := _if_a_time(source[key], dates)) and moment.year >= _FIRST_CHAT_YEAR:
            return moment.isoformat()
    return None


@lru_cache(maxsize=1024)
def _rank(key: str) -> int | None:
    return _TIME_RANKS.get(plain_name(key))


def _if_a_time(value: Any, dates: Dates) -> datetime | None:
    # MongoDB wraps a time in `$date`. A small number would pass for a spreadsheet's day.
    value = value.get("$date") if isinstance(value, dict) else value
    try:
        return None if isinstance(value, int | float) and value < 10**6 else dates.read(value)
    except Rejected as error:
        if error.reason == "ambiguous_date":
            raise
        return None


def is_opted_out(source: Object) -> bool:
    """Whether its application marks a conversation or a message as temporary, deleted or not to be remembered."""
    # LibreChat's temporary chats had only an expiry before they had a flag.
    if source.get("expiredAt") and "isCreatedByUser" in source and source.get("isTemporary") is None:
        return True
    return any(
        _opts_out(name, value)
        for key, value in source.items()
        if value and len(key) < _LONGEST_NAME and (name := _opt_out_name(key))
    )


@lru_cache(maxsize=1024)
def _opt_out_name(key: str) -> str | None:
    return name if (name := plain_name(key)) in OPT_OUT_NAMES else None


def _opts_out(name: str, value: Any) -> bool:
    if name in _FLAG_NAMES:
        return bool(as_flag(value, name))
    if name in _DELETION_TIME_NAMES:
        return not _NEVER.match(str(value.get("$date") if isinstance(value, dict) else value))
    return bool(value == "global_disabled")  # The user had turned ChatGPT's memory off.
