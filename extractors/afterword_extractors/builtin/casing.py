"""Finds the names in text that was typed without capitals."""

import re
from functools import cache
from importlib.resources import files

from afterword.text import stem

_WORD = re.compile(r"(?<![\w'-])[^\W\d_]{2,}(?![\w'])")
_OBJECT = re.compile(r"\b(?:in|to|at|for|from|of|left|joined|quit(?=.* for )|speak|is) ")
_AUTOMATIC_CAPITALS = re.compile(r"^\w|\bI\b")


@cache
def _common_stems() -> frozenset[str]:
    """Of the words that the training corpora write in lower case."""
    return frozenset(files(__package__).joinpath("common_words.txt").read_text(encoding="utf-8").split())


def is_name(word: str) -> bool:
    return word.isalpha() and not word.endswith(("ing", "ly")) and stem(word.lower()) not in _common_stems()


def lacks_capitals(text: str) -> bool:
    """A phone adds the first capital and that of "I", so those say little. People also move to "zsh"."""
    return text.islower() or (_AUTOMATIC_CAPITALS.sub("", text).islower() and "moved" not in text.lower())


def with_capitals(form: str) -> str:
    """Capitals for the uncommon words where a name can stand: "I moved to Graz", but "I live in fear"."""
    found = _OBJECT.search(form)
    start = found.end() if found else len(form)
    return form[:start] + _WORD.sub(
        lambda word: word[0].title() if is_name(word[0]) else word[0], form[start:]
    )
