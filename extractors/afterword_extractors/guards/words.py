"""The words, names and numbers of a text, in a form that survives a model's rewording in any language."""

import re
import unicodedata
from functools import cached_property
from itertools import pairwise

from afterword.text import normalise, stem, terms
from afterword_extractors.language.dates import COUNTS, MONTH, WEEKDAY
from afterword_extractors.language.detection import is_foreign
from afterword_extractors.language.markup import without_markup
from afterword_extractors.language.patterns import UNSPACED, either, fold

Span = tuple[int, int]

_KEY_LETTERS = 4
_SENTENCE = re.compile(
    r"(?=\S)(?:[^.!?\n。！？؟।]|[.?](?=\w)|(?<=\b[A-Z])\.|(?<=\b[DM][rs])\.)+[.!?。！？؟।]*"
)
_CLAUSE_BREAK = re.compile(r"[,;،](?!\d)\s*|[，；、：]|:\s+|\s[-–—]\s|\s(?=(?:and|but|so|because)\s)")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_NOT = frozenset(terms("not don't doesn't didn't isn't aren't wasn't hasn't haven't"))
_NUMBER = re.compile(r"\d+")
_LONE_CAPITAL = re.compile(r"(?<=[a-z] )[A-HJ-Z](?![\w'’.&-]\w|\w)")
_THOUSANDS = re.compile(r"(?<=\d)[,. ](?=\d{3}\b)")
_CAPITALISED = re.compile(r"(?<=[\w,] | \()[^\W\d_]{2,}")
_CALENDAR_NAME = re.compile(f"{MONTH}|{WEEKDAY}")
_THE_USER = re.compile(
    r"\b(?:l'|la |el |der |die |de |[oa] )?"
    + either(
        r"""utilisat(?:eur|rice) usu[aá]ri[oa] utente (?:be)?nutzer(?:in|s)? gebruiker użytkownik kullanıcı
        пользовател\w+ المستخدمة? उपयोगकर्ता"""
    )
    + r"\b|用[户戶]|ユーザー|사용자",
    re.IGNORECASE,
)


class Wording:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def words(self) -> frozenset[str]:
        """The start of each word, whose ending may change. In a script with no spaces, each pair of letters."""
        pairs = ("".join(pair) for run in _UNSPACED_RUN.findall(self._bare) for pair in pairwise(run))
        spaced = re.sub(r"[\d$€£%#]+", " ", _UNSPACED_RUN.sub(" ", self._bare))
        long_enough = (word for word in terms(spaced) if len(word) > 2 and word not in _NOT)
        starts = (word[:_KEY_LETTERS].rstrip("aeiou") or word for word in long_enough)
        return frozenset((*pairs, *starts, *self.numbers))

    @cached_property
    def numbers(self) -> frozenset[str]:
        """With the lone capitals that tell things apart as numbers do: hepatitis B."""
        digits = (str(int(each[:30])) for each in _NUMBER.findall(_THOUSANDS.sub("", self._bare)))
        return frozenset((*digits, *(each.lower() for each in _LONE_CAPITAL.findall(self._bare))))

    @cached_property
    def names(self) -> frozenset[str]:
        """The capitalised words that open no sentence."""
        found = (word.casefold() for word in _CAPITALISED.findall(self._bare) if word[0].isupper())
        return frozenset(word for word in found if terms(word) and not _CALENDAR_NAME.fullmatch(word))

    def lacks(self, claim: "Wording") -> set[str]:
        """The claim's names and numbers that are not here."""
        # Other languages bend names, and join them to other words.
        bends = is_foreign(claim.text) or not claim.text.isascii()
        return {each for each in claim.numbers if each not in self._any_numbers} | {
            name
            for name in claim.names
            if stem(name) not in self._stems and not (bends and name[: max(4, len(name) - 2)] in self._folded)
        }

    @cached_property
    def _bare(self) -> str:
        text = without_markup(self.text)
        if text.isascii():
            return text
        return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))

    @cached_property
    def _folded(self) -> str:
        return fold(self._bare)

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(stem, re.findall(r"[^\W\d_]+", _UNSPACED_RUN.sub(" ", self._folded))))

    @cached_property
    def _any_numbers(self) -> set[str]:
        spelt = (str(COUNTS[word]) for word in normalise(self._bare).split() if word in COUNTS)
        return {*self.numbers, *spelt, *(each for each in self._stems if len(each) == 1 and each != "a")}


def without_the_user(claim: str) -> str:
    """A claim may name its speaker as "the user", in its own language."""
    return _THE_USER.sub(" ", claim)


def sentences(text: str) -> list[Span]:
    return [(each.start(), each.start() + len(each[0].rstrip())) for each in _SENTENCE.finditer(text)]


def clauses(text: str, span: Span) -> list[Span]:
    breaks = list(_CLAUSE_BREAK.finditer(text, *span))
    starts, ends = [span[0], *(each.end() for each in breaks)], [*(each.start() for each in breaks), span[1]]
    return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end] or [span]


def holds_quote(text: str, quote: str) -> bool:
    """Case, spacing, accents, markup and punctuation may differ, and "..." is a gap. No word may differ."""
    letters, at = _letters(text), 0
    pieces = list(filter(None, map(_letters, re.split(r"\.\.\.|…", quote))))
    for piece in pieces:
        if (start := letters.find(piece, at)) < 0:
            return False
        at = start + len(piece)
    return bool(pieces)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", without_markup(text)).casefold()))
