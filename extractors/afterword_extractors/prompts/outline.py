"""An outline of an assistant's reply, in about 700 characters.

Replies are most of a chat. What is worth remembering of one is told by structure, in any language: the heads of
its lists, its names and numbers, what its code defines, how it opens, and what it ends by asking or reporting.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from afterword.text import estimate_tokens

MOST_TOKENS = 225

_HEAD_TOKENS = 22
_SENTENCE_TOKENS = 50
_CODE_CHARS = 140
_MOST_OFFERS, _MOST_PLAIN_HEADS = 60, 12
_GAP = "…"

_CODE = re.compile(r"```[ \t]*([\w+#-]*)(.*?)(?:```|\Z)", re.DOTALL)
_DEFINED = re.compile(
    r"\b(?:def|class|function|func|fn|interface|struct|type|table|index|route|const(?= \w+ = (?:async )?\())"
    r"[ (]+['\"]?([\w/.<>:-]{2,40})",
    re.IGNORECASE,
)
_TABLE_ROW = re.compile(r"^[ \t]*\|.*\|[ \t]*$\n?", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(?:#|//|--) +(\S.*)", re.MULTILINE)
_SENTENCE_END = re.compile(
    r"(?<=[.!?؟।։።。！？])(?:(?<=[。！？])|(?<!\d\.)(?<!\b\w\.)(?<!\b[A-Z][a-z]\.)\s+)"
)
_ITEM = re.compile(r"[#*]{0,6} ?(?:\(?(?:\d{1,2}|[A-Za-z])[.)]\s|\d{1,2}[、）]|[①-⑳])|[-*•|]\s|#+\s|\*\*|・")
_DECORATION = re.compile(r"\s*(?:#+|[-*•])\s+|[-|:\s]+$")
_LABEL_END = re.compile(r"(?<=\w\w)(?::\s|：| [-–—] )")
_PARTICULAR = re.compile(
    r"[\"“„«「《`][^\"“”«»「」《》`]{2,60}[\"“”»」》`]|(?<!^)[$€£]?\d+(?:[.,:]\d+)*(?![.)]\s|\d)"
    r"|(?<=[a-zß-ÿа-я,:] )[A-ZÀ-ÞА-Я]\w+|\b(?:failed|denied|declined|unable|couldn't|could not)\b"
)


class _Offer(NamedTuple):
    place: int
    text: str
    particulars: set[str]
    is_head: bool

    def worth(self, known: set[str]) -> float:
        unknown = self.particulars - known
        news = sum(1 if each.istitle() and each.isalpha() else 2 for each in unknown) if unknown else 0
        return (news + self.is_head) / (estimate_tokens(self.text) + 10)


def outline(reply: str, answer: str = "") -> str:
    """`answer` is what the user said next."""
    reply = _TABLE_ROW.sub(_cells, reply) if "|" in reply else reply
    if estimate_tokens(reply) <= MOST_TOKENS:
        return reply
    pieces, items = _pieces(reply)
    shown: dict[int, str] = {}
    room = MOST_TOKENS
    for index, text in _by_worth(pieces, items, shown, _leans_on_a_question(answer)):
        cost = estimate_tokens(text) - (estimate_tokens(shown[index]) if index in shown else 0)
        if 0 < cost <= room:
            shown[index] = text
            room -= cost
        if room < _HEAD_TOKENS // 2:
            break
    return "".join(shown[index] + _after(shown[index]) for index in sorted(shown)).rstrip("; ")


def _cells(row: re.Match[str]) -> str:
    """A table's row as an item of a list, with no padding. Its rule is left out."""
    label, *others = [each for cell in row[0].split("|") if (each := cell.strip()).strip("-: ")] or [""]
    return f"- {label}: {', '.join(others)}".rstrip(": ") + "\n" if label else ""


def _leans_on_a_question(answer: str) -> bool:
    """Whether it opens as "Yes, please." or "The second one." does, in any language."""
    return bool(answer) and estimate_tokens(_SENTENCE_END.split(answer[:200])[0]) <= _HEAD_TOKENS // 2


def _after(piece: str) -> str:
    return "; " if piece[-1].isalnum() else " "


def _pieces(reply: str) -> tuple[list[str], list[int]]:
    """The sentences, with one for each block of code, and which of them open a heading or an unindented item."""
    pieces: list[str] = []
    items = []
    for line in _CODE.sub(_what_code_does, reply).splitlines():
        opening = _DECORATION.match(line)
        plain = line[opening.end() if opening else 0 :].replace("**", "")
        said = list(filter(None, map(str.strip, _SENTENCE_END.split(plain))))
        if said and _ITEM.match(line):
            items.append(len(pieces))
        pieces += [line] if line.startswith("[code") else said
    return pieces, items


def _what_code_does(block: re.Match[str]) -> str:
    """A short block whole, and of a longer one the names that it defines and its first comments."""
    language, code = block[1], block[2].strip()
    if len(code) > _CODE_CHARS // 2:
        code = ", ".join(dict.fromkeys([*_DEFINED.findall(code), *_COMMENT.findall(code)])) or code
    return f"\n[code {language}: {' '.join(code.split())[:_CODE_CHARS]}]\n"


def _by_worth(
    pieces: list[str], items: list[int], shown: dict[int, str], answered: bool
) -> Iterator[tuple[int, str]]:
    """What it asks or reports last, its code and how prose opens, then whatever adds most for its length."""
    if not pieces:
        return
    whole = [_head(each, _SENTENCE_TOKENS) for each in pieces]
    asks = [index for index, each in enumerate(pieces) if each.endswith(("?", "？", "؟"))][-1:]
    listing = len(items) > 2  # A list closes with a courtesy, and prose with its outcome.
    asks = asks if answered or not listing else []
    yield from ((index, whole[index]) for index in (*asks, *([] if listing else [len(pieces) - 1])))
    yield from [(index, each) for index, each in enumerate(whole) if each.startswith("[code")][:2]
    if not listing:
        yield 0, whole[0]
    common = set(re.findall(r"\w+", " ".join(set(" ".join(pieces).split()))))
    heads = {_label(pieces[index]): index for index in reversed(items)}
    if len(heads) > _MOST_PLAIN_HEADS:  # Most are then only the shape of the reply: "Overview", "Conclusion".
        heads = {text: index for text, index in heads.items() if text[0].isdigit() or len(text.split()) > 3}
    offers = [
        _Offer(index, text, _particulars(text, common), heads.get(text) == index or text.startswith("[code"))
        for text, index in (*heads.items(), *zip(whole, range(len(whole)), strict=True))
    ]
    known = _particulars(" ".join(shown.values()), common)
    offers = sorted(offers, key=lambda each: -each.worth(known))[:_MOST_OFFERS]
    while offers and (best := max(offers, key=lambda each: each.worth(known))).worth(known):
        offers.remove(best)
        yield best.place, best.text
        known |= best.particulars if shown.get(best.place) == best.text else set()
    if not listing:
        yield from reversed(list(enumerate(whole)))


def _particulars(text: str, common: set[str]) -> set[str]:
    """A capital makes no name of a word that the reply also has in lower case."""
    return {each for each in _PARTICULAR.findall(text) if not (each.istitle() and each.lower() in common)}


def _label(item: str) -> str:
    label = _LABEL_END.search(item, 6)
    return _head(item[: label.start()] if label else item, _HEAD_TOKENS)


def _head(text: str, tokens: int) -> str:
    if estimate_tokens(text) <= tokens:
        return text
    head = text[: len(text) * tokens // estimate_tokens(text)]
    return (head.rpartition(" ")[0] if " " in head[len(head) // 2 :] else head) + _GAP
