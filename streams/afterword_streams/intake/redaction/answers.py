"""Secrets that are known only by the question before them: "What is your password?", "sunflower"."""

import re

from msgspec.structs import replace

from afterword.records import Window
from afterword_streams.intake.redaction.named import is_password_shaped, named_secrets
from afterword_streams.intake.redaction.spans import REDACTED
from afterword_streams.intake.redaction.words import ORDINARY_WORDS

_TAIL_CHARS = 300
_LONGEST_ANSWER_WORDS = 4
_SENTENCE = re.compile(r"[^.!?？\n]+[.!?？]*")
_WORD = re.compile(r"[^\s.,;:?？!]+")
_DECLINES = ORDINARY_WORDS | {
    "i",
    "im",
    "i'm",
    "no",
    "nope",
    "yes",
    "ok",
    "why",
    "how",
    "sorry",
    "thanks",
    "sure",
}


def without_answers(window: Window) -> Window:
    """Intake sees one turn at a time, so this is done to a window before an extractor reads it."""
    turns, secrets = list(window.turns), list[str]()
    for index, turn in enumerate(turns):
        content = turn.content
        if index and (turn.role, turns[index - 1].role) == ("user", "assistant"):
            for secret in _answers(turns[index - 1].content, content):
                content = content.replace(secret, REDACTED)
                secrets += [secret] if len(secret) >= 4 else []
        for secret in secrets:  # The assistant may say it back.
            content = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, content)
        turns[index] = turn if content == turn.content else replace(turn, content=content)
    return replace(window, turns=turns) if turns != window.turns else window


def _answers(asked: str, reply: str) -> list[str]:
    words = [word for each in reply.split()[:100] if (word := each.strip(".,;:?\"'`()"))]
    if not words or REDACTED in reply:
        return []
    is_short = len(words) <= _LONGEST_ANSWER_WORDS and words[0].lower().replace("’", "'") not in _DECLINES
    shaped = [word for word in words if is_password_shaped(word) or (word.isdigit() and len(word) >= 4)]
    if not ((is_short or shaped) and _asks_for_secret(asked)):
        return []
    return shaped or [reply.strip().rstrip(".")]


def _asks_for_secret(asked: str) -> bool:
    """Whether its last question or else its last sentence names something that is redacted when it has a value."""
    sentences = _SENTENCE.findall(asked.strip()[-_TAIL_CHARS:])
    for sentence in [each for each in sentences if each.endswith(("?", "？"))][-1:] or sentences[-1:]:
        return any(named_secrets(f"{sentence[: word.end()]}: 48151623") for word in _WORD.finditer(sentence))
    return False
