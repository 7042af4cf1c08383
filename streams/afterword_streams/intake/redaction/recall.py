"""Blocks in a turn that nobody said: recalled memories and a model's reasoning."""

import re

from afterword_streams.intake.redaction.spans import Span, replace_until_stable

_TAG = re.compile(r"<(/?)(memories|think|thinking|reasoning)(?:\s[^<>]*+|/)?>", re.IGNORECASE)


def strip_recall(text: str) -> str:
    """Remove `<memories>` and reasoning blocks. One that never closes runs to the end of the text."""
    if "<" not in text:
        return text
    return replace_until_stable(text, _blocks(text), _blocks, "")


def _blocks(text: str) -> list[Span]:
    blocks = []
    name, start, depth = "", 0, 0
    for tag in _TAG.finditer(text):
        step = -1 if tag[1] else 0 if tag[0].endswith("/>") else 1
        if depth == 0 and step >= 0:
            name, start = tag[2].lower(), tag.start()
        elif depth == 0 or tag[2].lower() != name:
            continue
        depth += step
        if depth == 0:
            blocks.append((start, tag.end()))
    if depth:
        blocks.append((start, len(text)))
    return blocks
