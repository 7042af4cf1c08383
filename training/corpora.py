"""Turns each training source into labelled sentences."""

import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from afterword.text import terms
from extractors.builtin.classifier import is_candidate
from extractors.builtin.sentences import own_sentences

# Persona-chat labels no turns, and most of its statements are facts. These openings are not.
_PLEASANTRY = re.compile(
    r"I(?:'m| am) (?:sure|glad|sorry|doing (?:well|good|great))"
    r"|I(?:'ll| will) (?:have to|check|be sure|def|let)"
    r"|I (?:hope|bet|agree|know|see|understand|appreciate|can imagine|can see)"
    r"|(?:We|You) should|Let me|Me too"
    r"|I (?:like|love|enjoy) (?:it|that|them|those)(?: too)?[.!]"
)


class Example(NamedTuple):
    text: str
    keep: bool
    source: str
    speaker: str = ""
    session: str = ""


def candidates(content: str) -> list[str]:
    return [sentence.text for sentence in own_sentences(content) if is_candidate(sentence.text)]


def written(folder: Path) -> Iterator[Example]:
    for name, keep in (("keep.txt", True), ("skip.txt", False)):
        for line in (folder / name).read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                yield Example(line, keep, "written")


def persona_chat(path: Path) -> Iterator[Example]:
    with path.open(encoding="utf-8", newline="") as rows:
        for first, second, dialogue in list(csv.reader(rows))[1:]:
            for text in candidates(f"{first}\n{second}"):
                yield Example(text, True, "persona-chat")
            for speaker, content in re.findall(r"(?m)^User ([12]): (.+)", dialogue):
                yield from _chat_turn(content, first if speaker == "1" else second)


def _chat_turn(content: str, persona: str) -> Iterator[Example]:
    """Keep what repeats the speaker's persona, skip pleasantries, and leave the rest unlabelled."""
    about = set(terms(persona)) - set(terms("like love enjoy favorite"))
    for text in candidates(content):
        if _PLEASANTRY.match(text):
            yield Example(text, False, "persona-chat")
        elif len(about.intersection(terms(text))) >= 2:
            yield Example(text, True, "persona-chat")


def memora(events: Path, labels: Path) -> Iterator[Example]:
    """Skip what a `no_memory` session says; keep the sentences of a memory turn that name its item."""
    sessions = defaultdict(list)
    for event in _records(events):
        if event.get("role") == "user":
            sessions[event["user_id"], event["session_id"]].append(event)
    for label in _records(labels):
        key = label["user_id"], label["session_id"]
        for turn in sessions[key]:
            for text in candidates(turn["content"]):
                if label["session_type"] == "no_memory":
                    yield Example(text, False, "memora", *key)
                elif turn["turn_id"] in label["memory_turns"] and _names_item(text, label):
                    yield Example(text, True, "memora", *key)


def _names_item(text: str, label: dict[str, Any]) -> bool:
    if label["session_type"] == "preference":
        items = f"{label['details']['item']} {label['details'].get('old_item', '')}"
        return not set(terms(items)).isdisjoint(terms(text))
    return label["session_type"] == "goal" and any(character.isdigit() for character in text)


def _records(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
