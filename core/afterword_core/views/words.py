"""A text as words, with what capitals and punctuation say of each."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

Key = tuple[str, ...]
"""A name without differences of case, accents or possessive endings."""

# Python counts the vowel signs of Indic scripts and Thai as no part of a word.
_LETTERS = r"[\w\u0900-\u0963\u0966-\u0eff]+"
_WORD = re.compile(
    r"(?:[A-Z]\.){2,4}|(?:Dr|Mrs?|Ms|Prof|St|Mt)\."
    rf"|{_LETTERS}(?:(?!-(?:based|related|themed|style)\b)[-&'’.]{_LETTERS})*(?:\+\+|#)?"
)
_SENTENCE_BREAK = re.compile(r"[.!?:\n…]")
_ACCENTS = re.compile("[\u0300-\u036f]")


class Word(NamedTuple):
    text: str
    """Without its possessive ending."""
    key: str
    capital: bool
    possessive: bool
    opens: bool
    """It is the first of a sentence, so its capital says nothing."""
    joined: bool
    """It follows the previous word after a single space, and that word is not a possessive."""


def split(text: str) -> list[Word]:
    text = unicodedata.normalize("NFC", text)
    shouted = text.isupper() and " " in text
    words: list[Word] = []
    end = 0
    for match in _WORD.finditer(text):
        gap, end = text[end : match.start()], match.end()
        possessive = match[0].endswith(("'s", "’s", "'S"))
        bare = match[0][:-2] if possessive else match[0]
        opens = not words or (gap != " " and _SENTENCE_BREAK.search(gap) is not None)
        joined = gap == " " and not opens and not words[-1].possessive
        words.append(Word(bare, fold(bare), not shouted and bare != bare.lower(), possessive, opens, joined))
    return words


def fold(word: str) -> str:
    plain = word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", word))
    return plain.casefold().replace("’", "'").replace(".", "")


def key_of(words: Iterable[Word]) -> Key:
    return tuple(word.key for word in words)
