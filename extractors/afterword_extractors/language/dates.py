"""Reading English date phrases against the day they were said."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from afterword_core.calendar_names import MONTHS, WEEKDAYS
from afterword_extractors.language.patterns import either

_ONES = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
COUNTS = {
    "a": 1,
    **{word: count for count, word in enumerate(f"{_ONES} {_TEENS}".split(), start=1)},
    **{word: 10 * count for count, word in enumerate(_TENS.split(), start=2)},
}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}
_NEAR_DAYS = {"day after tomorrow": 2, "tomorrow": 1, "yesterday": -1, "last night": -1}
_HALF_A_YEAR = timedelta(182)
_STEPS = {"last": -1, "next": 1}

_SHORT_MONTHS = [name[:3] for name in MONTHS]
MONTH = either(" ".join(dict.fromkeys([*MONTHS, "sept", *_SHORT_MONTHS])))
WEEKDAY = either(" ".join(WEEKDAYS))
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_COUNT = rf"\d{{1,3}}|{either(_TENS)}[ -]{either(_ONES)}|{either(' '.join(COUNTS))}"
_AMOUNT = rf"(?P<count>{_COUNT}) (?:more )?(?P<unit>day|week|month|year)s?"
_SOON = rf"in (?:{_COUNT}|an|half an|a few|a couple of) (?:hour|minute|min)s?"
_SEASON = "spring|summer|autumn|fall|winter|christmas|easter|thanksgiving|semester|quarter|yrs?|mon|tue|wed|thu|fri|sat"
_TIME_CUE = re.compile(
    rf"\d|day|week|month|year|morrow|night|morning|afternoon|evening|hour|minute|\b(?:{MONTH}|{_SEASON})\b"
)
_ISO = r"\d{4}-[01]\d(?:-[0-3]\d)?"
_WRITTEN = re.compile(
    rf"(?<![\d-])(?P<iso>{_ISO}(?:/{_ISO})?)(?:[ T](?:at )?\d\d:\d\d)?(?![\d-])"
    rf"|\b(?P<words>(?:\d\d? )?{MONTH}(?: \d\d?(?:[-–]\d\d?)?)?,? \d{{4}})\b",
    re.IGNORECASE,
)
_YEAR_ALONE = re.compile(r"(?<![\d$€£.,])(?:19|20)\d\d(?!\d)")


class Period(NamedTuple):
    first: date
    last: date

    @property
    def iso(self) -> str:
        """A day, a month, or two of these joined by `/`."""
        months = self.first.day == 1 and self.last == _month(self.last.year, self.last.month).last
        return "/".join(dict.fromkeys(day.isoformat()[: 7 if months else 10] for day in self))

    def overlaps(self, other: "Period") -> bool:
        return self.first <= other.last and other.first <= self.last


def mentions_time(folded: str) -> bool:
    """A quick test that errs towards yes."""
    return bool(_TIME_CUE.search(folded))


def periods(folded: str, today: date, *, past: bool | None) -> list[Period]:
    """The days that the text names. `past` says which way a bare "Friday" or "5 March" points.

    Where that is not known, a day of a month is the nearest such day, and anything else lies ahead.
    """
    found: list[Period] = []
    if not mentions_time(folded):
        return found
    for pattern, read in _READERS:
        for match in pattern.finditer(folded):
            try:
                found.append(read(match, today, past))
            except (ValueError, OverflowError):  # 31 February, or past the calendar's end
                continue
        folded = pattern.sub("~", folded)
    return found


def written_dates(text: str) -> list[tuple[re.Match[str], Period]]:
    """The dates that are written with their year, as ISO in any language or in English words."""
    found = []
    for match in _WRITTEN.finditer(text):
        words = match["words"] and _in_words(match["words"].lower())
        if period := words[0] if words else parse_period(match["iso"]):
            found.append((match, period))
    return found


def _in_words(written: str) -> list[Period]:
    """Of "July 15-16, 2023", the last day."""
    return periods("in " + re.sub(r"\d+[-–]", "", written), date.min, past=False)


def without_dates(text: str) -> str:
    """The text less its written dates and its years, which a model works out and no speaker need have said."""
    return _YEAR_ALONE.sub(" ", _WRITTEN.sub(" ", text))


def parse_period(text: str | None) -> Period | None:
    """An ISO day, month or year, or two of these joined by `/`."""
    start, _, end = (text or "").partition("/")
    try:
        period = Period(_iso_part(start).first, _iso_part(end or start).last)
    except ValueError:
        return None
    return period if period.first <= period.last else None


def parse_day(text: str | None) -> date | None:
    """The first day of what `parse_period` reads."""
    period = parse_period(text)
    return period.first if period else None


def _iso_part(text: str) -> Period:
    if not (match := re.fullmatch(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:T.*)?)?)?", text.strip())):
        raise ValueError("not an ISO date")
    year = int(match[1])
    if match[3]:
        return _days(date(year, int(match[2]), int(match[3])), 0)
    return _month(year, int(match[2])) if match[2] else Period(date(year, 1, 1), date(year, 12, 31))


def _days(start: date, first: int, last: int | None = None) -> Period:
    return Period(start + timedelta(first), start + timedelta(first if last is None else last))


def _month(year: int, month: int) -> Period:
    return Period(date(year, month, 1), date(year, month, monthrange(year, month)[1]))


def _iso(match: re.Match[str], today: date, past: bool | None) -> Period:
    return _days(date.fromisoformat(match[0]), 0)


def _calendar(match: re.Match[str], today: date, past: bool | None) -> Period:
    month, day = _SHORT_MONTHS.index(match["month"][:3]) + 1, match.groupdict().get("day")

    def within(year: int) -> Period:
        return _days(date(year, month, int(day)), 0) if day else _month(year, month)

    if match["year"]:
        return within(int(match["year"]))
    period = within(today.year)
    if past is None and day:
        if abs(period.first - today) <= _HALF_A_YEAR:
            return period
        past = period.first > today
    if past:
        return within(today.year - 1) if period.first > today else period
    return within(today.year + 1) if period.last < today else period


def _near(match: re.Match[str], today: date, past: bool | None) -> Period:
    return _days(today, _NEAR_DAYS.get(match[0], 0))


def _weekday(match: re.Match[str], today: date, past: bool | None) -> Period:
    ahead = WEEKDAYS.index(match["weekday"]) - today.weekday()
    if past or match["which"] == "last":
        return _days(today, -(-ahead % 7 or 7))
    if match["which"] == "next":  # Speakers disagree on which one that is, so both count.
        return _days(today, ahead % 7 or 7, ahead + 7)
    return _days(today, ahead % 7 or (0 if match["which"] == "this" else 7))


def _named_span(match: re.Match[str], today: date, past: bool | None) -> Period:
    step, unit = _STEPS.get(match["which"], 0), match["unit"]
    if unit == "year":
        return Period(date(today.year + step, 1, 1), date(today.year + step, 12, 31))
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + step, 12)
        return _month(year, month + 1)
    monday = today + timedelta(7 * step - today.weekday())
    return _days(monday, 5 if unit == "weekend" else 0, 6)


def _counted(match: re.Match[str], today: date, past: bool | None) -> Period:
    unit = _UNIT_DAYS[match["unit"]]
    days = sum(COUNTS.get(word) or int(word) for word in re.split("[ -]", match["count"])) * unit
    if match[0].endswith("ago"):
        return _days(today, -days - unit // 2, -days + unit // 2)
    if past:
        raise ValueError("how long something took is not a date")
    return _days(today, days - unit // 2, days)


_Reader = Callable[[re.Match[str], date, bool | None], Period]
_FORMS: list[tuple[str, _Reader]] = [
    (r"\d{4}-\d\d-\d\d", _iso),
    (rf"{_DAY} (?:of )?(?P<month>{MONTH}){_YEAR}", _calendar),
    (rf"(?P<month>{MONTH})\.? (?:the )?{_DAY}{_YEAR}", _calendar),
    (rf"(?:in|this|next|last|until|till|by|through|end of) (?P<month>{MONTH}){_YEAR}", _calendar),
    (either("day_after_tomorrow tomorrow yesterday last_night today tonight"), _near),
    (rf"this (?:morning|afternoon|evening)|{_SOON}", _near),
    (rf"(?P<which>on|this|next|last|by|until|till|due|coming|before|is) (?P<weekday>{WEEKDAY})", _weekday),
    (
        r"(?<!the )(?P<which>this|next|last|end of the|rest of the) (?P<unit>weekend|week|month|year)",
        _named_span,
    ),
    (rf"(?:in|within|for the next|for another) {_AMOUNT}", _counted),
    (rf"{_AMOUNT} ago", _counted),
]
_READERS = [(re.compile(rf"\b{form}\b"), read) for form, read in _FORMS]
