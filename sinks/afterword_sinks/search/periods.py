"""The days that an English phrase such as "last week" means, and whether a memory falls in them."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from afterword.records import Claim
from afterword.times import to_datetime
from afterword_core.calendar_names import WEEKDAYS
from afterword_core.entries import Entry

_COUNTS = {
    word: count
    for count, words in enumerate(
        ["a an one", "two couple", "three few", "four", "five", "six", "seven", "eight", "nine", "ten"], 1
    )
    for word in words.split()
}
_COUNT, _UNIT = rf"(?:a )?(\d{{1,3}}|{'|'.join(_COUNTS)})(?: of)?", "(day|week|month|year)s?"
_DAYS_AWAY = {
    "day before yesterday": -2,
    "yesterday": -1,
    "last night": -1,
    **dict.fromkeys(["today", "tonight", "this morning", "this afternoon", "this evening"], 0),
    "tomorrow": 1,
    "day after tomorrow": 2,
}
_STEPS = {"last": -1, "this": 0, "next": 1}
_PHRASE = re.compile(
    rf"\b(?:(?P<day>{'|'.join(_DAYS_AWAY)})|(?P<ago>{_COUNT} {_UNIT} ago)"
    rf"|(?P<span>(?:(past|last|next|coming) {_COUNT}|(past|coming)) {_UNIT})"
    rf"|(?P<step>last|this|next|on|over) (?:the )?(?P<of>weekend|week|month|year|{'|'.join(WEEKDAYS)})"
    r"|(?P<lately>recently|lately))\b",
    re.IGNORECASE | re.ASCII,
)


class Days(NamedTuple):
    first: date
    last: date


def without_phrase(query: str) -> str:
    return _PHRASE.sub(" ", query, count=1)


def days_asked(query: str, today: date) -> list[Days]:
    """What the first such phrase may mean: "on Friday" is the last or the next."""
    if not (match := _PHRASE.search(query.lower())):
        return []
    if match["day"]:
        return [_around(today + timedelta(_DAYS_AWAY[match["day"]]), "day")]
    if match["lately"]:
        return [Days(today - timedelta(30), today)]
    if match["of"]:
        return _stepped(match["step"], match["of"], today)
    *words, unit = match[0].removesuffix(" ago").removesuffix("s").split()
    count = max((int(word) if word.isdigit() else _COUNTS.get(word, 1) for word in words), default=1)
    if match["ago"]:
        return [_around(today - _length(count, unit), unit)]
    if words[0] in ("next", "coming"):
        return [Days(today, today + _length(count, unit))]
    return [Days(today - _length(count, unit), today)]


def days_asked_at(query: str, at_us: int, zone_minutes: int = 0) -> list[Days]:
    """None where they would lie outside the calendar, as a caller's `as_of` can make them."""
    try:
        return days_asked(query, to_datetime(at_us, zone_minutes).date())
    except (ValueError, OverflowError):
        return []


def falls_in(entry: Entry, query: str, at_us: int) -> bool:
    """Whether it is about an event in the days that the query names, as its speaker counts them."""
    for claim in entry.claims:
        if days := _days_of(claim, entry.kind == "episode"):
            asked = days_asked_at(query, at_us, claim.evidence.zone_minutes)
            if any(days.first <= each.last and each.first <= days.last for each in asked):
                return True
    return False


def _days_of(claim: Claim, is_episode: bool) -> Days | None:
    """An episode with no date of its own has the day on which it was told."""
    if not claim.happened_on:
        told = to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date()
        return Days(told, told) if is_episode else None
    try:
        ends = [
            _around(date.fromisoformat(f"{end}-01"[:10]), "month" if len(end) == 7 else "day")
            for end in claim.happened_on.split("/")
        ]
    except (ValueError, OverflowError):
        return None
    return Days(ends[0].first, ends[-1].last)


def _stepped(step: str, of: str, today: date) -> list[Days]:
    if of in ("week", "month", "year"):
        return [_around(today + _length(_STEPS.get(step, 0), of), of)]
    weekday, more = (5, 1) if of == "weekend" else (WEEKDAYS.index(of), 0)
    coming = today + timedelta((weekday - today.weekday()) % 7)
    weeks = {"last": [-1], "next": [0, 1]}.get(step, [-1, 0])
    return [Days(coming + timedelta(7 * week), coming + timedelta(7 * week + more)) for week in weeks]


def _around(day: date, unit: str) -> Days:
    """The whole day, week, month or year that holds `day`. A week starts on Monday."""
    into = {"day": 0, "week": day.weekday(), "month": day.day - 1, "year": day.timetuple().tm_yday - 1}
    first = day - timedelta(into[unit])
    return Days(first, first + _length(1, unit) - timedelta(1))


def _length(count: int, unit: str) -> relativedelta:
    months = {"month": 1, "year": 12}.get(unit, 0)
    return relativedelta(months=count * months, days=count * {"day": 1, "week": 7}.get(unit, 0))
