"""Rewriting text by position."""

from collections.abc import Callable, Iterable

REDACTED = "[redacted]"

Span = tuple[int, int]

_MAX_PASSES = 6


def replace_until_stable(text: str, spans: list[Span], find: Callable[[str], list[Span]], mark: str) -> str:
    """Put `mark` in place of `spans`, then of whatever `find` sees in the result, until nothing changes.

    A replacement can bring two halves of a new match together. Text built to do that again and again
    is given up whole, which keeps the result a fixed point and the cost linear.
    """
    for _ in range(_MAX_PASSES):
        replaced = _replace(text, spans, mark)
        if replaced == text:
            return text
        text, spans = replaced, find(replaced)
    return mark


def _replace(text: str, spans: Iterable[Span], mark: str) -> str:
    kept = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return mark.join([*kept, text[position:]])
