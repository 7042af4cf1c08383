"""The days that a date or an English phrase such as "last week" means, and which memories fall in them."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from afterword.records import Claim
from afterword.times import DAY, to_datetime
from afterword_core.calendar_names import MONTHS, WEEKDAYS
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
    rf"|(?P<step>last|this|next|on|over) (?:the |past )?(?P<of>weekend|week|month|year|{'|'.join(WEEKDAYS)})"
    rf"|(?P<weekday>{'|'.join(WEEKDAYS)})"
    r"|(?P<lately>recently|lately))\b",
    re.IGNORECASE | re.ASCII,
)
_DAY = r"\d\d?(?=(?:st|nd|rd|th)?\b)"
_DATE = re.compile(
    rf"\b(?:(?P<preposition>in|during|last|this) |(?P<before>{_DAY})\w* (?:of )?)?"
    rf"(?P<month>{'|'.join(MONTHS)})\b(?: (?P<after>{_DAY})\w*)?(?:,? (?P<year>\d{{4}})\b)?"
    r"|\b(?P<iso>\d{4}-\d\d(?:-\d\d)?)\b",
    re.ASCII,
)
_EPOCH = date(1970, 1, 1)
_MOST_DATES = 3


class Days(NamedTuple):
    first: date
    last: date

    @property
    def start_us(self) -> int:
        return (self.first - _EPOCH).days * DAY

    @property
    def end_us(self) -> int:
        return ((self.last - _EPOCH).days + 1) * DAY


def months_of_any_year(query: str) -> list[int]:
    """Those that it names with no year."""
    named = (match for match in _dates(query) if match["month"] and not match["year"])
    return [MONTHS.index(match["month"]) + 1 for match in named]


def days_asked(query: str, today: date) -> list[Days]:
    """What its first dates may mean, or else its first phrase: "on Friday" is the last or the next."""
    if dates := _dates(query):
        return [days for match in dates for days in _dated(match, today)]
    if not (match := _PHRASE.search(query.lower())):
        return []
    if match["weekday"]:
        return _stepped("on", match["weekday"], today)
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


def said_or_set_in(entries: Sequence[Entry], query: str, at_us: int, any_said: bool) -> set[str]:
    """The ids of those about an event in the days that the query names, as their speaker counts them.

    An episode with no date has the day on which it was told. With `any_said`, all that was told then counts.
    """
    zones = {claim.evidence.zone_minutes for entry in entries for claim in entry.claims}
    asked = {zone: days_asked_at(query, at_us, zone) for zone in zones}
    return {
        entry.id
        for entry in entries
        for claim in entry.claims
        for days in _days_of(claim, any_said or (entry.kind == "episode" and not claim.happened_on))
        if any(
            days.first <= each.last and each.first <= days.last for each in asked[claim.evidence.zone_minutes]
        )
    }


def _days_of(claim: Claim, with_day_told: bool) -> Iterator[Days]:
    if with_day_told:
        told = to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date()
        yield Days(told, told)
    ends = [days for end in (claim.happened_on or "").split("/") for days in _iso(end)]
    if ends:
        yield Days(ends[0].first, ends[-1].last)


def _iso(text: str) -> list[Days]:
    """The day or the month, if the calendar has it."""
    try:
        return [_around(date.fromisoformat(f"{text}-01"[:10]), "month" if len(text) == 7 else "day")]
    except (ValueError, OverflowError):
        return []


def _dates(query: str) -> list[re.Match[str]]:
    """Alone, "may" or "march" need not be a month."""
    parts = "iso", "preposition", "before", "after", "year"
    return [match for match in _DATE.finditer(query.lower()) if any(match.group(*parts))][:_MOST_DATES]


def _dated(match: re.Match[str], today: date) -> list[Days]:
    """With no year, it is the last such date or the next."""
    if match["iso"]:
        return _iso(match["iso"])
    month, day = MONTHS.index(match["month"]) + 1, match["before"] or match["after"]
    rest = f"-{month:02}-{int(day):02}" if day else f"-{month:02}"
    if match["year"]:
        return _iso(match["year"] + rest)
    last = today.year - ((month, int(day or 1)) > (today.month, today.day))
    return [days for year in (last, last + 1) for days in _iso(f"{year:04}{rest}")]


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
