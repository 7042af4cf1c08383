"""The chats on which the model bill is counted, each with the facts that every system is given."""

import itertools
import json
import re
from collections import defaultdict
from typing import NamedTuple

from benchmarks.counting import Fact

_OF_THE_USER = {"I": "the user", "I'm": "the user is", "my": "their", "My": "their", "me": "them"}
_FIRST_PERSON = re.compile(r"\b(?:I'm|I|[Mm]y|me)\b(?!')")


class Conversation(NamedTuple):
    """All sessions of one user."""

    events: list[dict]
    facts: list[Fact]

    @property
    def turns(self):
        return sum("content" in event for event in self.events)

    def characters(self, role):
        return sum(len(event["content"]) for event in self.events if event.get("role") == role)


def read_locomo(folder):
    """Two people talk, and the facts are the authors' observations. Shortest first."""
    found = _read(folder, "observations.jsonl", lambda each: each["text"])
    return sorted(found, key=lambda each: each.turns)


def read_prefeval(folder):
    """A user talks to an assistant, and the facts are the labelled preferences, put in the third person."""

    def text(question):
        reworded = _FIRST_PERSON.sub(lambda word: _OF_THE_USER[word[0]], question["preference"])
        return reworded[0].upper() + reworded[1:]

    return _read(folder, "questions.jsonl", text)


def _read(folder, facts_file, text_of):
    events, facts, said = defaultdict(list), defaultdict(list), {}
    for event in map(json.loads, (folder / "events.jsonl").read_text().splitlines()):
        events[event["user_id"]].append(event)
        said[event["user_id"], event.get("turn_id")] = event.get("content", "").strip()
    for each in map(json.loads, (folder / facts_file).read_text().splitlines()):
        if content := next(filter(None, (said.get((each["user_id"], id)) for id in each["turn_ids"])), None):
            facts[each["user_id"]].append(Fact(text_of(each), content))
    return [Conversation(events[user], facts[user]) for user in events]


def with_long_replies(conversation, share):
    """The assistant writes `share` of the text. Sentences of its other replies go before each reply's last one."""
    replies = [event for event in conversation.events if event.get("role") == "assistant"]
    wanted = conversation.characters("user") * share / (1 - share)
    growth = wanted / conversation.characters("assistant") - 1
    filler = itertools.cycle([each for reply in reversed(replies) for each in _sentences(reply["content"])])
    events, owed = [], 0
    for event in conversation.events:
        if event.get("role") == "assistant":
            *sentences, last = _sentences(event["content"])
            owed += growth * len(event["content"])
            while owed > 0:
                sentences.append(next(filler))
                owed -= len(sentences[-1]) + 1
            event = event | {"content": " ".join([*sentences, last])}
        events.append(event)
    return conversation._replace(events=events)


def _sentences(text):
    return re.split(r"(?<=[^\d][.!?]) ", text)
