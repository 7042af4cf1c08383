"""Hashing, comparing and measuring text.

Stored ids and keys are made from `digest`, `normalise` and `terms`, so changing
what they return changes a stored format.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b

from py_rust_stemmers import SnowballStemmer

_stem: Callable[[str], str] = SnowballStemmer("english").stem_word
_known_stem = lru_cache(maxsize=20_000)(_stem)
_LONGEST_KNOWN = 20
# Punctuation and space. Signs that change a meaning (C++, C#, 5%, $5, 1.5, -3) and the combining
# marks of Indic and Thai words are kept.
_SEPARATORS = re.compile(
    r"(?:[\s\x00-\x1f!\"&()*/;<=>?@\[\\\]^_`{|}~\u2010-\u2027\u3001-\u3011¡¿«»।؟،]|[.,:-](?!\d))+"
)
# The same for ASCII, several times faster: a table for what always separates, and a pattern for the rest.
_ASCII_FOLD = bytes(ord(" ") if _SEPARATORS.match(f"{chr(byte)}0") else byte for byte in range(256)).lower()
_ASCII_SEPARATORS = re.compile(rb"[.,:-](?!\d)")
_FILLER_WORDS = """
    a about actually also am an and any are as at be been being but by do does for from had has have he her
    him his i id ill im in into is it its ive just me much my of on or our quite really s she so some that the
    their them these they this those to too user users very was we were with you your
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_ONLY_ENGLISH = _FILLER - {"a", "also", "am", "an", "as", "do", "i", "im", "in", "me", "so", "was", "we"}
# A sign or digit is a token, and so is a space that no word takes in.
_LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]{1,2}")
_SIGNS = re.compile(r"[.)][\",.]|[\x00-\x1f!-@\[-`{-\x7f]| (?![A-Za-z\"($\x80-\U0010ffff])")
_WIDE = re.compile(r"[^\x00-\x7f]")


def digest(*parts: str, size: int = 12) -> str:
    """Hex digest of a sequence of strings. ("a:b", "c") and ("a", "b:c") differ."""
    framed = ""
    for part in parts:
        framed += f"{len(part)}:{part}"
    return blake2b(framed.encode("utf-8", "surrogatepass"), digest_size=size).hexdigest()


def normalise(text: str) -> str:
    """The text without differences of case, spacing, punctuation or Unicode form."""
    if text.isascii():
        return b" ".join(
            _ASCII_SEPARATORS.sub(b" ", text.encode().translate(_ASCII_FOLD, b"'")).split()
        ).decode()
    folded = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return _SEPARATORS.sub(" ", folded).strip()


def stem(word: str) -> str:
    return _known_stem(word) if len(word) <= _LONGEST_KNOWN else _stem(word)


def terms(text: str) -> list[str]:
    """Stems of the words that carry meaning, in order. Negations count as such words."""
    words = [word for word in normalise(text).split() if word not in _FILLER]
    if max(map(len, words), default=0) <= _LONGEST_KNOWN:
        return list(map(_known_stem, words))  # Spares a Python call for each word.
    return list(map(stem, words))


def estimate_tokens(text: str) -> int:
    """A token per 3 ASCII characters, and 1 to 3 per other character. Windows are cut by it, so it is fixed."""
    if text.isascii():
        return len(text) // 3 + 1
    extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    return len(text) // 3 + extra_bytes * 5 // 6 + 1


def prompt_tokens(text: str) -> int:
    """A closer size than `estimate_tokens`, for a budget. It errs high on digits, code and other scripts too."""
    return sum(map(_line_tokens, text.splitlines(keepends=True)))


def _line_tokens(line: str) -> int:
    """Tokenisers know most English words whole, and cut those of other languages every few letters."""
    words = _LETTERS.findall(line)
    english = 10 * sum(map(_ONLY_ENGLISH.__contains__, map(str.lower, words))) >= len(words)
    plain, capitalised = (9, 5) if english else (3, 3)
    longer = [word for word in words if len(word) > capitalised]  # Any other is one token.
    letters = len(words) + sum(
        [(len(word) - 1) // (plain if word.islower() else capitalised) for word in longer]
    )
    others = () if line.isascii() else _WIDE.findall(line)
    wide = sum([(len(each.encode("utf-8", "surrogatepass")) + 1) // 2 for each in others])
    return letters + len(_SIGNS.findall(line)) + wide
