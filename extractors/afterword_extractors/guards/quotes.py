"""Finding a model's quote in a turn, and the sentences around it."""

import html
import re
import unicodedata
from functools import cached_property

from afterword_extractors.language.markup import MARKUP

MAX_QUOTE_CHARS = 400

_ELLIPSIS = re.compile(r"\.\.\.|…")
_SENTENCE = re.compile(r"(?:[^.!?\n。！？؟।]|\.(?=\w))+[.!?。！？؟।]*")

Span = tuple[int, int]


class Passage:
    def __init__(self, text: str) -> None:
        self.text = text

    def locate(self, quote: str) -> Span | None:
        """Models change case, spacing, accents and punctuation, and leave gaps. They may change no word."""
        quote = quote.strip()
        if not any(map(str.isalnum, quote)):
            return None
        if (start := self.text.find(quote)) >= 0:
            return start, start + len(quote)
        letters, origins = self._skeleton
        starts, end = [], 0
        for piece in filter(None, (_skeleton(piece)[0] for piece in _ELLIPSIS.split(quote))):
            if (start := letters.find(piece, end)) < 0:
                return None
            starts.append(start)
            end = start + len(piece)
        return (origins[starts[0]], origins[end - 1] + 1) if starts else None

    def quote(self, span: Span) -> str:
        start, end = span
        if end - start > MAX_QUOTE_CHARS:
            limit = start + MAX_QUOTE_CHARS
            space = self.text.rfind(" ", limit - 40, limit + 1)
            end = space if space > 0 else limit
        return self.text[start:end]

    def around(self, span: Span) -> Span:
        """The whole sentences that the span touches, as far as a memory can hold them."""
        touched = [each for each in self._sentences if each[0] < span[1] and each[1] > span[0]] or [span]
        start = max(min(touched[0][0], span[0]), span[0] - MAX_QUOTE_CHARS)
        end = min(max(touched[-1][1], span[1]), start + 2 * MAX_QUOTE_CHARS)
        text = self.text[start:end]
        return end - len(text.lstrip()), start + len(text.rstrip())

    def sentences(self, span: Span | None = None) -> list[str]:
        """Those that the span touches, or all."""
        start, end = span or (0, len(self.text))
        return [
            self.text[first:last].strip() for first, last in self._sentences if first < end and last > start
        ]

    @cached_property
    def _sentences(self) -> list[Span]:
        return [match.span() for match in _SENTENCE.finditer(self.text)]

    @cached_property
    def _skeleton(self) -> tuple[str, list[int]]:
        return _skeleton(self.text)


def _as_shown(markup: re.Match[str]) -> str:
    """The character that an entity stands for, or nothing for a tag, padded to the same length."""
    return ("" if markup[1] else html.unescape(markup[0])).rjust(len(markup[0]))


def _skeleton(text: str) -> tuple[str, list[int]]:
    """The bare letters and digits, and where each came from. A quote may keep a tag or leave it out."""
    text = MARKUP.sub(_as_shown, text)
    kept = [
        (letter, index)
        for index, character in enumerate(text)
        for letter in unicodedata.normalize("NFKD", character).casefold()
        if letter.isalnum()
    ]
    return "".join(letter for letter, _ in kept), [index for _, index in kept]
