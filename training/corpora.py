"""Turns each training source into labelled sentences."""

import csv
import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from afterword.text import stem, terms
from afterword_extractors.builtin.classifier import is_candidate
from afterword_extractors.builtin.sentences import own_sentences

# Persona-chat labels no turns, and most of its statements are facts. These openings are not.
_PLEASANTRY = re.compile(
    r"I(?:'m| am) (?:sure|glad|sorry|doing (?:well|good|great))"
    r"|I(?:'ll| will) (?:have to|check|be sure|def|let)"
    r"|I (?:hope|bet|agree|know|see|understand|appreciate|can imagine|can see)"
    r"|(?:We|You) should|Let me|Me too"
    r"|I (?:like|love|enjoy) (?:it|that|them|those)(?: too)?[.!]"
)
_INNER_WORD = re.compile(r"(?<=[a-z,] )[A-Za-z]{2,}\b")


class Example(NamedTuple):
    text: str
    keep: bool
    source: str
    persona: str = ""


def candidates(content: str) -> list[str]:
    return [sentence.text for sentence in own_sentences(content) if is_candidate(sentence.text)]


def lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]


def written(folder: Path) -> Iterator[Example]:
    for name, keep in (("keep.txt", True), ("skip.txt", False)):
        yield from (Example(line, keep, "written") for line in lines(folder / name))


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


def memora(folder: Path) -> Iterator[Example]:
    """The monthly split, less every sentence that the weekly split, which is scored on, also holds."""
    weekly = _user_turns(folder / "weekly.events.jsonl").values()
    scored_on = {text for turns in weekly for turn in turns for text in candidates(turn["content"])}
    sessions = _user_turns(folder / "monthly.events.jsonl.gz")
    for label in _records(folder / "monthly.labels.jsonl.gz"):
        for text, keep in _memora_session(sessions[label["user_id"], label["session_id"]], label):
            if text not in scored_on:
                yield Example(text, keep, "memora", label["user_id"].removesuffix("-monthly"))


def _memora_session(turns: list[dict[str, Any]], label: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Keep the sentences of a memory turn that name its item, and skip the small talk well before it."""
    marked = [number for number, turn in enumerate(turns) if turn["turn_id"] in label["memory_turns"]]
    small_talk = len(turns) if label["session_type"] == "no_memory" else min(marked, default=0) - 1
    for number, turn in enumerate(turns):
        for text in candidates(turn["content"]):
            if number < small_talk:
                yield text, False
            elif number in marked and _names_item(text, label):
                yield text, True


def _user_turns(path: Path) -> dict[tuple[str, str], list[dict[str, Any]]]:
    sessions = defaultdict(list)
    for event in _records(path):
        if event.get("role") == "user":
            sessions[event["user_id"], event["session_id"]].append(event)
    return sessions


def _names_item(text: str, label: dict[str, Any]) -> bool:
    if label["session_type"] == "preference":
        items = f"{label['details']['item']} {label['details'].get('old_item', '')}"
        return not set(terms(items)).isdisjoint(terms(text))
    return label["session_type"] == "goal" and any(character.isdigit() for character in text)


def common_stems(memora_folder: Path, persona_chat_path: Path, written_folder: Path) -> list[str]:
    """Of the words that are more often written in lower case than not, away from a sentence's start."""
    texts = [event.get("content", "") for event in _records(memora_folder / "monthly.events.jsonl.gz")]
    texts.append(persona_chat_path.read_text(encoding="utf-8"))
    texts += [line for line in lines(written_folder / "keep.txt") if not line.islower()]
    lead: Counter[str] = Counter()
    for word, count in Counter(word for text in texts for word in _INNER_WORD.findall(text)).items():
        lead[stem(word.lower())] += count if word.islower() else -count
    return sorted(word for word, count in lead.items() if count > 0)


def _records(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return [json.loads(line) for line in file]
