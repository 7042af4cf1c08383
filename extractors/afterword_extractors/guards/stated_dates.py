"""Checking a model's date against what was said.

Code reads only some English dates. The model's reading of any other stands, unless the words rule it out.
"""

import re
from datetime import date

from afterword_extractors.language.dates import MONTH, WEEKDAY, Period, mentions_time, periods
from afterword_extractors.language.detection import is_english
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.tense import is_past

_SHIFTED = re.compile(r"\b(?:before|after|from|to|until|till|through|for)\b")
_LAST_DATE = re.compile(
    rf",? (?:in|on) (?:{WEEKDAY},? )?(?P<date>(?:\d\d? )?{MONTH}(?: \d\d?)?,? \d{{4}})\.?$", re.IGNORECASE
)


def before_its_date(text: str, sentence: str, today: date) -> str:
    """The text up to a closing date that is just what the sentence names, for comparing their other words."""
    if not (match := _LAST_DATE.search(text)):
        return text
    written = periods(f"in {fold(match['date'])}", today, past=False)
    named = periods(fold(sentence), today, past=is_past(fold(sentence)))
    return text[: match.start()] if written and written == named else text


def confirms(said: str, period: Period, today: date) -> bool:
    folded = fold(said)
    return any(period.overlaps(each) for past in (True, False) for each in periods(folded, today, past=past))


def rules_out(sentence: str, exchange: str, period: Period, today: date) -> bool:
    """Whether an English exchange speaks of no time at all, or its sentence plainly names another."""
    if not is_english(sentence) or confirms(exchange, period, today):
        return False
    folded = fold(sentence)
    if periods(folded, today, past=False):
        return not _SHIFTED.search(folded)
    # A capital may be a feast, such as Easter. No feast is mistaken for the day of the chat itself.
    named = re.search(r"\b(?:at|for|on|over|after|before|by|next|this|last) [A-Z]", sentence)
    return not mentions_time(fold(exchange)) and not (named and period.first != today)
