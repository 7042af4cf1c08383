"""Small tools for the word lists and patterns of the guards."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")


def fold(text: str) -> str:
    """Lower case with single spaces, plain apostrophes and no invisible characters. Punctuation stays."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(plain.casefold().replace("’", "'").split())


def either(words: str) -> str:
    """A pattern for any one of the space-separated alternatives, in which `_` stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
