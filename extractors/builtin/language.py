"""Tells English from other languages, roughly."""

from afterword.text import normalise
from extractors.builtin.vocabulary import ENGLISH, NOT_ENGLISH


def is_foreign(text: str) -> bool:
    """Clearly another language: another script, or more of its small words than English ones."""
    letters = [character for character in text if character.isalpha()]
    if sum(not letter.isascii() for letter in letters) > 0.3 * len(letters):
        return True
    words = normalise(text).split()
    return sum(word in NOT_ENGLISH for word in words) > max(1, sum(word in ENGLISH for word in words))


def may_be_foreign(text: str) -> bool:
    """Also true of a phrase with no sign of English, which covers languages that have no list here."""
    words = [word for word in normalise(text).split() if word.isalpha()]
    return is_foreign(text) or (len(words) > 1 and ENGLISH.isdisjoint(words))
