"""Runs the secret finders over a text, and over what its JSON escapes stand for."""

import re
from bisect import bisect_left

from afterword_streams.intake.redaction.named import named_secrets
from afterword_streams.intake.redaction.shaped import shaped_secrets
from afterword_streams.intake.redaction.spans import REDACTED, Span, replace_until_stable

_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/nrt])')
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
# A record, JSON pasted into its content, and a string inside that.
_ESCAPE_DEPTH = 3
_DISTINCTIVE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w!@#$%^&*+-]{6,64}")
_MAX_REPEATED_SECRETS = 16


def redact(text: str) -> str:
    """Replace each secret in prose, code or JSON (whole or broken) with `[redacted]`."""
    spans = _secrets(text)
    return replace_until_stable(text, spans, _secrets, REDACTED) if spans else text


def _secrets(text: str, depth: int = _ESCAPE_DEPTH) -> list[Span]:
    spans = shaped_secrets(text)
    if named := named_secrets(text):
        spans += named + _repeats(text, named)
    if depth and "\\" in text:
        spans = [(_past_escape(text, start), end) for start, end in spans]
        spans += _escaped_secrets(text, depth - 1)
    return spans


def _repeats(text: str, named: list[Span]) -> list[Span]:
    """Other places where a named secret stands without its name."""
    values = dict.fromkeys(text[start:end] for start, end in named if end - start <= 64)
    distinctive = list(filter(_DISTINCTIVE.fullmatch, values))[:_MAX_REPEATED_SECRETS]
    return [match.span() for value in distinctive for match in re.finditer(re.escape(value), text)]


def _past_escape(text: str, start: int) -> int:
    """Keep a span from taking the `n` of a `\\n` before it, which would break the JSON around it."""
    escape = _ESCAPE.match(text, start - 1) if start else None
    return escape.end() if escape and text[start - 2 : start - 1] != "\\" else start


def _escaped_secrets(text: str, depth: int) -> list[Span]:
    positions: list[int] = []  # Of each escape, in the decoded text.
    shifts = [0]  # How much shorter the text is after that many escapes.

    def decode(escape: re.Match[str]) -> str:
        code = escape[0][1:]
        positions.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(code))
        return chr(int(code[1:], 16)) if code[0] == "u" else _CONTROLS.get(code, code)

    def original(position: int) -> int:
        return position + shifts[bisect_left(positions, position)]

    decoded = _ESCAPE.sub(decode, text)
    if not positions:
        return []
    return [(original(start), original(end)) for start, end in _secrets(decoded, depth)]
