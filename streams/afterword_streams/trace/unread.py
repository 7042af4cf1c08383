"""Why words of a turn gave no claim, where that is not the extractor's judgement of them.

The extract stage hides words by pure functions of the window, so a trace asks those again and nothing is stored.
Only what a model reported cannot be worked out, and is noted in the extraction.
"""

from typing import Literal

from afterword.records import Window
from afterword.text import normalise
from afterword_core.records import Extraction
from afterword_extractors.builtin.casing import is_name
from afterword_extractors.builtin.extractor import MODEL as BUILTIN
from afterword_extractors.builtin.on_record import on_record
from afterword_extractors.guards import off_record
from afterword_extractors.language.detection import is_foreign, may_be_foreign
from afterword_streams.intake.redaction import without_answers
from afterword_streams.intake.redaction.spans import REDACTED

Unread = Literal["off_record", "secret", "not_english", "unknown_words", "role_play", "pasted"]


def unread_in(window: Window, found: Extraction) -> dict[str, Unread]:
    """By `Turn.id`, for the user's turns. `window` has only the turns that were read."""
    safe = without_answers(window)
    shown, _ = off_record.on_record(safe)
    by_rules = {each.position: each for each in on_record(shown)} if found.model == BUILTIN else None

    def why(position: int) -> Unread | None:
        turn = shown.turns[position]
        if turn.content != safe.turns[position].content or (turn.id, off_record.WITHHELD) in found.refusals:
            return "off_record"
        if REDACTED in turn.content:
            return "secret"
        if by_rules is None:
            return None
        if is_foreign(turn.content):
            return "not_english"
        if not (own := by_rules.get(position)):
            return "role_play"
        if own.content != turn.content and not own.forgets:
            return "pasted"
        return "unknown_words" if _is_unfamiliar(turn.content) else None

    users = (position for position, turn in enumerate(window.turns) if turn.role == "user")
    return {window.turns[position].id: reason for position in users if (reason := why(position))}


def _is_unfamiliar(text: str) -> bool:
    """A short sentence has too few of the small words that tell another language from names or jargon."""
    words = normalise(text).split()
    return may_be_foreign(text) and 2 * sum(map(is_name, words)) > len(words)
