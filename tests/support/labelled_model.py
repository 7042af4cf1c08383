"""A script for `ModelServer` that answers from the labels of a set of chats.

It extracts the labelled claims of the turns that it is shown. As arbiter it answers only the pairs that it is shown.
"""

import json
import re
from collections import defaultdict

from afterword.text import normalise
from afterword_service.evaluation.matching import likeness
from tests.support.model_server import claims_reply, verdicts_reply

FIELDS = ("text", "kind", "attribute", "value", "retracts", "importance", "date")
DOUBTS = ("silent", "no", "labels")

_STRING = r'"(?:[^"\\]|\\.)*"'
_FACT = re.compile(rf"^(old|new) (\d+)(?: \(old ([\d,]+)\))?: ({_STRING})(.*?)(?: check ({_STRING}))?$", re.M)


def _lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _exchange(facts, shown):
    """An exchange is shown once, and later claims point to it."""
    earlier = re.fullmatch(r'"as for new (\d+)"', shown)
    return next(fact[5] for fact in facts if fact[:2] == ("new", earlier[1])) if earlier else shown


def _opening(content):
    """Identifies a turn, also when a paste in it has been folded."""
    return content.partition("\n")[0]


class LabelledModel:
    def __init__(self, folder, chats, doubts="silent", new_fields=False):
        """`doubts` is how it answers about doubtful claims. `new_fields` adds the `today` labels."""
        self._doubts, self._new_fields, self._facts = doubts, new_fields, chats.facts
        turns = [each for each in _lines(folder / "events.jsonl") if each["role"] == "user"]
        self._sessions = defaultdict(set)
        for turn in turns:
            self._sessions[turn["session_id"]].add(_opening(turn["content"]))
        said = {each["turn_id"]: each["content"] for each in turns}
        self._claims = [claim | {"said": said[claim["turn_id"]]} for claim in _lines(folder / "claims.jsonl")]
        self._given = [
            claim
            for claim in self._claims
            if not claim.get("withheld") and (new_fields or not claim.get("today", {}).get("forgets"))
        ]

    def __call__(self, request):
        if request.purpose == "arbiter":
            return verdicts_reply(*self._verdicts(_FACT.findall(request.text)))
        claims = self._extracted([turn for turn in request.turns if turn.role == "user"])
        return claims_reply(*claims)

    def _extracted(self, turns):
        shown = {_opening(turn.content) for turn in turns}
        # Short answers recur, so a session is known by having more of its turns shown than not.
        sessions = {name for name, said in self._sessions.items() if 2 * len(said & shown) > len(said)}
        return [
            {name: claim[name] for name in FIELDS}
            | {"turn": turn.number}
            | (claim.get("today", {}) if self._new_fields else {})
            for turn in turns
            for claim in self._given
            if claim["session_id"] in sessions and _opening(claim["said"]) == _opening(turn.content)
        ]

    def _verdicts(self, facts):
        olds = {number: self._meant(json.loads(text)) for age, number, _, text, *_ in facts if age == "old"}
        for _, new, listed, text, notes, exchange in (fact for fact in facts if fact[0] == "new"):
            meant = self._meant(json.loads(text))
            if exchange and self._doubts != "silent":
                said = normalise(json.loads(_exchange(facts, exchange)))
                true = self._doubts == "labels" and any(normalise(each["quote"]) in said for each in meant)
                yield int(new), None, "yes" if true else "no"
            if "(kind?)" in notes:
                yield int(new), None, "style"
            for old in listed.split(",") if listed else olds:
                if relation := self._relation(meant, olds[old]):
                    yield int(new), int(old), "same" if "(forget)" in notes else relation

    def _relation(self, news, olds):
        for new in news:
            for old in olds:
                if self._facts[old["id"]] & set(new["ends"]) or self._facts[new["id"]] & set(old["ends"]):
                    return "replaces"
                if old["id"] in self._facts[new["id"]]:
                    return "same"
        return None

    def _meant(self, text):
        """The claims that a shown text stands for. It may be a model's wording, or the user's own sentence."""
        if exact := [claim for claim in self._claims if claim["text"] == text]:
            return exact
        if spoken := [claim for claim in self._claims if text in claim["said"]]:
            return [max(spoken, key=lambda claim: (claim["quote"] in text, likeness(claim["text"], text)))]
        return [max(self._claims, key=lambda claim: likeness(claim["text"], text))]
