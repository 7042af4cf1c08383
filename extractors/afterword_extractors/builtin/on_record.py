"""Decides which words of a window's user turns may be read at all."""

from collections.abc import Iterator
from typing import NamedTuple

from afterword.records import Window
from afterword_extractors.builtin.forgetting import requests_to_forget
from afterword_extractors.builtin.handed_over import handed_over
from afterword_extractors.builtin.phrasing import pattern
from afterword_extractors.builtin.sentences import Span

_PLAY_BEGINS = pattern(
    r"\b(?:let['’]?s (?:do (?:a|some) )?(?:role[- ]?play|pretend)|(?:can|shall) we (?:role[- ]?play|pretend)"
    r"|pretend (?:that )?(?:I|we)\b|I(?:['’]ll| will) "
    r"(?:play|be playing) (?:the (?:role|part)|as)|stay in character)"
    r"|^role[- ]?play\b"
)
_PLAY_ENDS = pattern(
    r"\b(?:out of character|ooc|(?:stop|end|enough|done)(?: \w+){0,2} (?:role[- ]?play|pretending)"
    r"|in real life|back to reality)"
)


class OnRecord(NamedTuple):
    """A user's turn, less role-play and text handed over."""

    position: int
    content: str
    """As long as the turn's own, with line breaks in place of what is left out."""
    asked: str
    """The assistant's turn before it, if there is one."""
    forgets: list[tuple[Span, str]]
    """Each request to forget: where it stands, and the words for what it names."""


def on_record(window: Window) -> list[OnRecord]:
    turns: list[OnRecord] = []
    for position in _outside_role_play(window):
        turn, before = window.turns[position], window.turns[max(position - 1, 0)]
        asked = before.content if before.role == "assistant" else ""
        content = _without(turn.content, handed_over(turn.content, asked))
        forgets = list(requests_to_forget(content))
        for span, _ in forgets:
            content = _without(content, span)
        turns.append(OnRecord(position, content, asked, forgets))
    return turns


def _without(content: str, span: Span | None) -> str:
    return content[: span[0]] + "\n" * (span[1] - span[0]) + content[span[1] :] if span else content


def _outside_role_play(window: Window) -> Iterator[int]:
    """The positions of the user turns that are outside any role-play."""
    playing = False
    for position, turn in enumerate(window.turns):
        if turn.role == "user":
            begins = playing or bool(_PLAY_BEGINS.search(turn.content))
            playing = begins and not _PLAY_ENDS.search(turn.content)
            if not playing:
                yield position
