"""The BM25 terms of memories and queries. What `entry_terms` gives is part of the stored format."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import timedelta

from qdrant_edge import Bm25, Bm25Config

from afterword.records import USER, Claim
from afterword.times import to_datetime
from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Sparse
from afterword_sinks.search.periods import Days, months_of_any_year

_K, _B, _AVERAGE_TERMS = 1.2, 0.75, 16
SETTINGS = f"english k={_K} b={_B} avg_len={_AVERAGE_TERMS} cjk=bigrams"
_BM25 = Bm25(Bm25Config(k=_K, b=_B, avg_len=_AVERAGE_TERMS, language="english"))

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Han, kana, Thai and Lao have no spaces between words, and Korean joins particles to them.
_UNSPACED = re.compile(f"[{_HAN}\u3040-\u30ff\uac00-\ud7a3\u0e00-\u0eff]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")

_KOREAN_PARTICLES, _KOREAN_PRONOUNS = "이가은는을를도만와과랑의에로으한", "나내저제너네그이"
_SHORT_KOREAN_NOUN = re.compile(rf"\b([\uac00-\ud7a3])[{_KOREAN_PARTICLES}]?\b")
_WRITTEN_AS_NAME = re.compile(r"\b[A-Z]{2,5}\b|(?<=\w )[A-Z][a-z]{1,5}\b")

_LONGEST_DAYS = 731


def entry_terms(entry: Entry) -> Sparse:
    """Quotes count too. The dense vector is of the text alone, so a new source costs no embedding."""
    speaker = "" if entry.subject == USER else entry.subject
    quotes = dict.fromkeys(claim.evidence.quote for claim in entry.claims)
    dates = dict.fromkeys(word for claim in entry.claims for word in _dates_of(claim))
    parts = [speaker, entry.attribute.replace("_", " "), entry.text, *quotes, *dates]
    vector = _BM25.embed_document(_segmented("\n".join(parts)))
    return Sparse(vector.indices, vector.values)


def query_terms(query: str, days: Sequence[Days] = ()) -> Sparse:
    """With the terms of memories that were said on these days, or are about them."""
    forms = (form for noun in _korean_nouns(query) for form in _korean_forms(noun))
    words = [
        _segmented(query),
        *forms,
        *(word for each in days for word in _words_of(each)),
        *(_date_word("", f"{month:02}") for month in months_of_any_year(query)),
    ]
    vector = _BM25.embed_query(" ".join(words))
    return Sparse(vector.indices, vector.values)


def text_terms(text: str) -> set[int]:
    return set(_BM25.embed_query(_segmented(text)).indices)


def unindexed_names(text: str) -> set[str]:
    """Words written as names that have no term, since they are spelt like stop words: "IT", "The Who"."""
    words = () if text.isupper() and " " in text else _WRITTEN_AS_NAME.findall(text)
    return {word.lower() for word in words if not text_terms(word)}


def _korean_nouns(query: str) -> set[str]:
    """Nouns of one syllable. Stored terms are pairs, so they hold such a noun with its particle."""
    return set(_SHORT_KOREAN_NOUN.findall(unicodedata.normalize("NFKC", query))) - set(_KOREAN_PRONOUNS)


def _korean_forms(noun: str) -> list[str]:
    return [noun, *(noun + particle for particle in _KOREAN_PARTICLES)]


def _words_of(days: Days) -> set[str]:
    """A memory that has only a month holds no day's term, so the months are always given."""
    count = min((days.last - days.first).days + 1, _LONGEST_DAYS)
    dates = [(days.last - timedelta(back)).isoformat() for back in range(count)]
    exact = {_date_word("", date[5:7], date[8:]) for date in dates if count <= 14}
    return exact | {_date_word(date[:4], date[5:7]) for date in dates}


def _dates_of(claim: Claim) -> Iterator[str]:
    for date in filter(None, [to_datetime(claim.evidence.said_us).isoformat(), claim.happened_on]):
        year, month, day = date[:4], date[5:7], date[8:10]
        yield from (_date_word("", month), _date_word(year, month), _date_word("", month, day))


def _date_word(year: str, month: str, day: str = "") -> str:
    return f"{year}month{month}{day}"


def _segmented(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(_grams, unicodedata.normalize("NFKC", text))


def _grams(match: re.Match[str]) -> str:
    """Each pair of neighbouring characters, and each ideograph, which may be a word by itself."""
    run = match[0]
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return f" {' '.join(pairs + _IDEOGRAPH.findall(run)) or run} "
