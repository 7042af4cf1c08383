"""As much of an assistant's turn as the user's answer can lean on.

An assistant's words are never evidence, and they are most of a chat. They matter only to give meaning to
answers such as "yes", "the second one" and "that works". Those are told by structure, in any language: the
less an answer says by itself, the more of the turn is shown.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from afterword.text import estimate_tokens, terms

MOST_TOKENS = 200
"""The room for an excerpt before a bare answer. Only the heads of a list may add to it."""

_AFTER_BRIEF_OPENING_TOKENS = 90
_LEAST_TOKENS = 50
_BARE_ANSWER_TOKENS = 24
_BRIEF_OPENING_TOKENS = 8
_HEAD_TOKENS = 14
_MOST_HEADS = 20
_GAP = "…"

_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?؟।։።])(?<!\d\.)(?<!\b\w\.)(?<!\b[A-Z][a-z]\.)\s+|(?<=[。！？])")
_CLAUSE_END = re.compile(r"[,.!;:،。，、！।\n]| [-–—] ")
_QUESTION = re.compile(r"[?？؟\u037e՞]\W*$")
_ITEM = re.compile(
    r"[#*\s]{0,8}(?:\(?(?:\d{1,2}|[A-Za-z])[.)]\s|\d{1,2}[、）]|[①-⑳])|[-*•・|]\s|#+\s|\*\*|・"
)
_LABEL_END = re.compile(r"(?<=\w\w)[*]*(?::\s|：| [-–—] )")


def excerpt(turn: str, answers: Sequence[str]) -> str:
    """`answers` are what users said after the turn and before the assistant spoke again."""
    room = max(map(_room, answers))
    if estimate_tokens(turn) <= room:
        return turn
    sentences, items = _parts(turn)
    heads = items if len(items) <= _MOST_HEADS else [*items[: _MOST_HEADS - 1], items[-1]]
    head_tokens = max(_HEAD_TOKENS, room // (len(heads) + 2))
    shown = {index: _head(sentences[index], head_tokens) for index in heads}
    room = max(room - sum(map(estimate_tokens, shown.values())), _LEAST_TOKENS)
    for index in dict.fromkeys(_by_weight(sentences, answers)):
        sentence = sentences[index]
        if estimate_tokens(sentence) > room:
            if shown.keys() - heads and room < _LEAST_TOKENS:
                break
            sentence = _ends(sentence, room)
        shown[index] = sentence
        room -= estimate_tokens(sentence)
        if room < _HEAD_TOKENS:
            break
    return _joined(shown, len(sentences))


def _room(answer: str) -> int:
    if estimate_tokens(answer) <= _BARE_ANSWER_TOKENS:
        return MOST_TOKENS
    opening = _CLAUSE_END.split(answer[:100], maxsplit=1)[0]
    return _AFTER_BRIEF_OPENING_TOKENS if estimate_tokens(opening) <= _BRIEF_OPENING_TOKENS else _LEAST_TOKENS


def _parts(turn: str) -> tuple[list[str], list[int]]:
    """The sentences outside code, and which of them open an item of a list."""
    sentences: list[str] = []
    items = []
    for line in _CODE.sub("\n[code]\n", turn).splitlines():
        if _ITEM.match(line):
            items.append(len(sentences))
        sentences += filter(None, map(str.strip, _SENTENCE_END.split(line)))
    return sentences, items


def _by_weight(sentences: list[str], answers: Sequence[str]) -> Iterator[int]:
    """The last questions, the close, what the answers echo, the opening, and then the rest from the end."""
    backwards = range(len(sentences) - 1, -1, -1)
    questions = [index for index in backwards if _QUESTION.search(sentences[index][-20:])]
    yield from questions[:2] or backwards[:1]
    if questions and questions[0]:
        yield questions[0] - 1  # "Does that work?" means the sentence before it.
    yield from _echoed(sentences, answers)
    yield from range(len(sentences))[:1]
    yield from backwards


def _echoed(sentences: list[str], answers: Sequence[str]) -> list[int]:
    """The sentence with most words that an answer repeats and no other sentence has."""
    said = {term for answer in answers for term in terms(answer[:400])}
    shared = [said.intersection(terms(sentence)) for sentence in sentences]
    spread = Counter(term for each in shared for term in each)
    scores = [sum(spread[term] == 1 for term in each) for each in shared]
    return [scores.index(max(scores))] if any(scores) else []


def _head(item: str, tokens: int) -> str:
    """An item's label, with as much of what follows as there is room for."""
    if estimate_tokens(item) <= tokens:
        return item
    head = item[: len(item) * tokens // estimate_tokens(item)]
    if tokens == _HEAD_TOKENS and (label := _LABEL_END.search(head, 12)):
        return head[: label.end()].rstrip() + _GAP
    return (head.rpartition(" ")[0] if " " in head[len(head) // 2 :] else head) + _GAP


def _ends(sentence: str, tokens: int) -> str:
    half = max(len(sentence) * tokens // estimate_tokens(sentence) // 2, 1)
    return f"{sentence[:half]}{_GAP}{sentence[-half:]}"


def _joined(shown: dict[int, str], count: int) -> str:
    pieces: list[str] = []
    for index in range(count):
        if index in shown:
            pieces.append(shown[index])
        elif not (pieces and pieces[-1].endswith(_GAP)):
            pieces.append(_GAP)
    return " ".join(pieces)
