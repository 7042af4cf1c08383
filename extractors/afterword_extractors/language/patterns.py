"""Small tools for writing word lists and the patterns that match them."""

import re
import unicodedata

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts whose words cannot be found by splitting at spaces, as a character range."""

_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")


def is_unspaced(text: str) -> bool:
    return bool(_UNSPACED_LETTER.search(text))


def fold(text: str) -> str:
    """Lower case with single spaces, plain apostrophes and no invisible characters. Punctuation stays."""
    plain = text if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(plain.casefold().replace("’", "'").split())


def either(words: str) -> str:
    """A pattern for any one of the space-separated alternatives, in which `_` stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def phrases(listing: str) -> frozenset[str]:
    """The space-separated entries of a word list, in which `_` stands for a space."""
    return frozenset(entry.replace("_", " ") for entry in listing.split())
