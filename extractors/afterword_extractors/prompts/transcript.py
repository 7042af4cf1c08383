"""What the model reads of a window."""

import json
import re
from collections.abc import Sequence

from afterword.records import Turn
from afterword.text import estimate_tokens
from afterword.times import to_datetime
from afterword_core.calendar_names import WEEKDAYS
from afterword_extractors.prompts.outline import MOST_TOKENS, outline
from afterword_extractors.prompts.pastes import folded

_MOST_HIDDEN = 16
"""A turn counts as at least this fraction of its size, which bounds a window's bytes."""

# Line breaks that JSON leaves alone, and the start of a chat template's own control tokens.
_UNSAFE = re.compile(r"[\x85\u2028\u2029]|<(?=[|｜]|/?s>|start_of_|end_of_|</?SYS)|\[(?=/?INST\])")

Line = tuple[int, Turn]
"""A turn, or a piece of one, with the number that the model cites it by."""


def transcript(lines: Sequence[Line]) -> str:
    """One line per turn. Users' text appears only inside JSON strings, so it cannot start a line."""
    rows, shown_day = [], None
    for at, (number, turn) in enumerate(lines, start=1):
        if not turn.content:  # It is off the record.
            continue
        answer = lines[at][1].content if at < len(lines) else ""
        text = folded(turn.content) if turn.role == "user" else outline(turn.content, answer)
        day = to_datetime(turn.said_us, turn.zone_minutes).date()
        if day != shown_day:
            rows.append(f"# {WEEKDAYS[day.weekday()][:3].title()} {day}")
            shown_day = day
        rows.append(f"{number} {_speaker(turn)}: {quoted(text)}")
    return "\n".join(rows)


def shown_tokens(turn: Turn) -> int:
    """About the most that a transcript holds of a turn."""
    whole = estimate_tokens(turn.content)
    shown = estimate_tokens(folded(turn.content)) if turn.role == "user" else min(whole, MOST_TOKENS)
    return max(min(shown, whole), whole // _MOST_HIDDEN)


def quoted(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def _speaker(turn: Turn) -> str:
    if turn.role != "user" or not turn.name:
        return turn.role
    return f"user {quoted(turn.name)}" if turn.name.casefold() == "assistant" else quoted(turn.name)
