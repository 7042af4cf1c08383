"""Telling a date that a user gave, outright or relative to their day, from one that a model made up."""

import re
from datetime import date

from afterword_extractors.language.dates import MONTH, Period, periods
from afterword_extractors.language.patterns import either, fold

_WRITTEN = re.compile(
    r"(?:,? \(?(?:on|in|since|as of|from|by|until|around) |,? \(|\b)"
    r"(?P<date>\d{4}-\d\d-\d\d"
    rf"|(?:\d{{1,2}}(?:st|nd|rd|th)? (?:of )?{MONTH}|{MONTH} \d{{1,2}}(?:st|nd|rd|th)?)(?:,? \d{{4}})?"
    rf"|{MONTH},? \d{{4}}|(?:(?<=in )|(?<=since ))(?:19|20)\d\d)\b\)?",
    re.IGNORECASE,
)
# Words for days in languages whose dates `periods` cannot read. There, the model's reading stands.
_TIME_WORD = re.compile(
    r"\b"
    + either(
        """hier demain aujourd'hui semaine mois lundi mardi mercredi jeudi vendredi samedi dimanche ayer
        mañana hoy semana lunes martes miércoles jueves viernes sábado domingo ontem amanhã hoje feira ieri
        domani oggi settimana gestern morgen übermorgen heute woche monat montag dienstag mittwoch donnerstag
        freitag samstag sonntag gisteren vandaag jutro wczoraj yarın dün вчера завтра сегодня недел\\w{1,2}
        месяц\\w{0,2} غدا أمس اليوم christmas easter thanksgiving halloween new_year's"""
    )
    + r"\b|[今明昨后後前][天日晚年]|[下上本这這来先今][个個]?[周週月]"
    + "|星期|曜日|내일|어제|오늘|요일|다음 ?주|พรุ่งนี้|कल"
)
_RELATIVE_YEARS = re.compile(r"\b(?:years?|ans|años|anos|anni|jahren?|лет|года)\b|年")
_NEAR_DAYS = 62


class StatedDates:
    def __init__(self, said: str, today: date) -> None:
        self._said = fold(said)
        self._today = today

    def allow(self, day: date) -> bool:
        return self._allow(Period(day, day))

    def prune(self, text: str) -> str:
        """The text without the dates that nobody gave."""
        return _WRITTEN.sub(lambda match: match[0] if self._allow_written(match["date"]) else "", text)

    def _allow_written(self, written: str) -> bool:
        folded = fold(written)
        if folded in self._said:
            return True
        if folded.isdigit():
            year = Period(date(int(folded), 1, 1), date(int(folded), 12, 31))
            return bool(_RELATIVE_YEARS.search(self._said)) or self._allow(year)
        return any(map(self._allow, self._readings(f"in {folded}")))

    def _allow(self, period: Period) -> bool:
        if stated := self._readings(self._said):
            return any(period.first <= each.last and each.first <= period.last for each in stated)
        numbers = {int(number) for number in re.findall(r"(?<!\d)\d{1,4}(?!\d)", self._said)}
        if period.first != period.last and period.first.year in numbers:
            return True
        if period.first.day in numbers and abs((period.first - self._today).days) <= 366:
            return True
        if {period.first.day, period.first.year} <= numbers:
            return True
        return bool(_TIME_WORD.search(self._said)) and abs((period.first - self._today).days) <= _NEAR_DAYS

    def _readings(self, folded: str) -> list[Period]:
        return periods(folded, self._today, past=True) + periods(folded, self._today, past=False)


def without_dates(text: str) -> str:
    return _WRITTEN.sub("", text)
