"""Times, as programs and spreadsheets write them. One with no zone is UTC."""

import contextlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Literal

from dateutil import parser

from afterword.errors import Rejected

DateOrder = Literal["dmy", "mdy"]

_MAX_CHARACTERS = 80
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = 20_000, 80_000
_LAST_EPOCH_SECOND = 10**11
"""In the year 5138. A greater number counts milliseconds, microseconds or nanoseconds."""

_NUMBER = re.compile(r"(?!(?:19|20)\d{6}(?:\d{6})?$)-?\d+(?:[.,]\d+)?", re.ASCII)
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])", re.ASCII)
_ZONE_PREFIX = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)|\([\w ]+\)$")
_UNLIKE_DAYS = _EPOCH.replace(year=2000, tzinfo=None), _EPOCH.replace(2004, 3, 2, tzinfo=None)


@dataclass
class Dates:
    """Reads the times of one source, and notes what they show about the order of day and month."""

    order: DateOrder | None = None
    shown: set[DateOrder] = field(default_factory=set)
    met_ambiguous: bool = False

    def read(self, value: Any) -> datetime | None:
        if isinstance(value, str):
            value = value.strip()
        if value is None or value == "":
            return None
        with contextlib.suppress(ValueError, ArithmeticError):
            if type(value) in (int, float):
                return _from_number(value)
            if isinstance(value, str) and len(value) <= _MAX_CHARACTERS:
                moment = self._from_text(" ".join(value.split()))
                # RFC 3339, in which the time travels on, has offsets of whole minutes.
                minutes = (moment.utcoffset() or timedelta()) // timedelta(minutes=1)
                return moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
        raise Rejected(
            "invalid_field",
            "`timestamp` is not a time; write it as 2026-03-02T09:00:00+01:00 or as epoch seconds",
        )

    def _from_text(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            return _from_number(int(text) if text.isdecimal() else float(text.replace(",", ".")))
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
        # dateutil would read GMT+1 as POSIX does, an hour behind.
        text = _ZONE_PREFIX.sub("", _DAY_AND_MONTH.sub(self._year_first, text, 1))
        one, other = (parser.parse(text, default=day, tzinfos=_zone) for day in _UNLIKE_DAYS)
        if one != other:
            raise ValueError("a part of the date is missing")
        return one

    def _year_first(self, date: re.Match[str]) -> str:
        left, right, year = int(date[1]), int(date[3]), int(date[4])
        order = self.order
        if order is None and max(left, right) > 12:
            order = "dmy" if left > 12 else "mdy"
            self.shown.add(order)
        elif order is None and (left == right or date[2] == "."):
            order = "dmy"
        elif order is None:
            self.met_ambiguous = True
            raise Rejected("ambiguous_date", f"`timestamp` {date[0]} may have the day or the month first")
        day, month = (left, right) if order == "dmy" else (right, left)
        if month > 12:
            raise ValueError("no such month")
        if year < 100:
            year += 2000 if year < 70 else 1900
        return f"{year}-{month:02}-{day:02}"


def _from_number(number: float) -> datetime:
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(number) < _LAST_EPOCH_SECOND * per_second:
            seconds, rest = divmod(number, per_second)
            return _EPOCH + timedelta(seconds=seconds, microseconds=rest * 10**6 / per_second)
    raise ValueError("out of range")


def _zone(name: str | None, offset_seconds: int | None) -> timezone:
    if name and offset_seconds is None:
        raise ValueError("an abbreviation such as CST names several zones")
    return timezone(timedelta(seconds=offset_seconds or 0))
