"""The words, names and numbers of a text, in a form that survives a model's rewording in any language."""

import re
import unicodedata
from collections.abc import Sequence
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
_FIGURE = re.compile(r"[\d$€£%#]")
# These two open with a character and only then look behind, which lets `re` skip to that character.
_LONE_CAPITAL = re.compile(r"[A-HJ-Z](?<=[a-z] .)(?![\w'’.&-]\w|\w)")
_THOUSANDS = re.compile(r"[,. ](?<=\d.)(?=\d{3}\b)")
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
        runs = () if self._bare.isascii() else _UNSPACED_RUN.findall(self._bare)
        pairs = ["".join(pair) for run in runs for pair in pairwise(run)]
        spaced = set(terms(_FIGURE.sub(" ", _without_unspaced(self._bare)))) - _NOT
        starts = [word[:_KEY_LETTERS].rstrip("aeiou") or word for word in spaced if len(word) > 2]
        return frozenset((*pairs, *starts, *self.numbers))

    @cached_property
    def numbers(self) -> frozenset[str]:
        """With the lone capitals that tell things apart as numbers do: hepatitis B."""
        found = _NUMBER.findall(_THOUSANDS.sub("", self._bare)) if _FIGURE.search(self._bare) else ()
        digits = [str(int(each[:30])) for each in found]
        return frozenset((*digits, *map(str.lower, _LONE_CAPITAL.findall(self._bare))))

    @cached_property
    def names(self) -> frozenset[str]:
        """The capitalised words that open no sentence."""
        found = (word.casefold() for word in _CAPITALISED.findall(self._bare) if word[0].isupper())
        return frozenset(word for word in found if terms(word) and not _CALENDAR_NAME.fullmatch(word))

    def lacks(self, claim: "Wording") -> set[str]:
        """The claim's names and numbers that are not here."""
        # Other languages bend names, and join them to other words.
        bends = claim.names and (not claim.text.isascii() or is_foreign(claim.text))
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
        distinct = " ".join(set(_without_unspaced(self._folded).split()))
        return set(map(stem, re.findall(r"[^\W\d_]+", distinct)))

    @cached_property
    def _any_numbers(self) -> set[str]:
        spelt = (str(COUNTS[word]) for word in COUNTS.keys() & normalise(self._bare).split())
        return {*self.numbers, *spelt, *(each for each in self._stems if len(each) == 1 and each != "a")}


class _Lines(Wording):
    """Texts that were read already, one to a line."""

    def __init__(self, parts: Sequence[Wording]) -> None:
        super().__init__("\n".join(each.text for each in parts))
        self._parts = parts

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.words for each in self._parts))

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.numbers for each in self._parts))

    @cached_property
    def _bare(self) -> str:
        return "\n".join(each._bare for each in self._parts)


def joined(parts: Sequence[Wording]) -> Wording:
    """The wording of these texts, one to a line. Only a tag can reach from one line into the next."""
    if len(parts) == 1:
        return parts[0]
    lines = _Lines(parts)
    return Wording(lines.text) if "<" in lines.text else lines


def _without_unspaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED_RUN.sub(" ", text)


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
