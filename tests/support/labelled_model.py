"""A script for `ModelServer` that answers from the labels of a set of chats.

It extracts the labelled claims of the turns that it is shown. As arbiter it answers only the pairs that it is shown.
"""

import json
from collections import defaultdict

from afterword_service.evaluation.matching import likeness
from tests.support.model_server import claims_reply, verdicts_reply

RELEASED_FIELDS = ("quote", "text", "kind", "subject", "attribute", "value", "retracts", "importance", "date")
DOUBTS = ("silent", "no", "labels")


def _lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


class LabelledModel:
    def __init__(self, folder, chats, doubts="silent", new_fields=False):
        """`doubts` is how it answers about doubtful claims. `new_fields` adds each claim's `today` labels."""
        self._doubts, self._new_fields, self._facts = doubts, new_fields, chats.facts
        self._claims = _lines(folder / "claims.jsonl")
        turns = [each for each in _lines(folder / "events.jsonl") if each["role"] == "user"]
        self._sessions = defaultdict(set)
        for turn in turns:
            self._sessions[turn["session_id"]].add(turn["content"])
        said = {each["turn_id"]: each["content"] for each in turns}
        for claim in self._claims:
            claim["said"] = said[claim["turn_id"]]

    def __call__(self, request):
        return self._verdicts(request) if request.purpose == "arbiter" else self._extracted(request)

    def _extracted(self, request):
        turns = [turn for turn in request.turns if turn.role == "user"]
        shown = {turn.content for turn in turns}
        # Short answers recur, so a session is known by having more of its turns shown than not.
        sessions = {name for name, said in self._sessions.items() if 2 * len(said & shown) > len(said)}
        return claims_reply(
            *(
                {name: claim[name] for name in RELEASED_FIELDS}
                | {"turn": turn.number}
                | (claim.get("today", {}) if self._new_fields else {})
                for turn in turns
                for claim in self._claims
                if claim["session_id"] in sessions and claim["said"] == turn.content
                if self._new_fields or not claim.get("today", {}).get("forgets")
            )
        )

    def _verdicts(self, request):
        relations = ((pair, self._relation(pair.new_text, pair.old_text)) for pair in request.pairs)
        return verdicts_reply(*((pair.new, pair.old, relation) for pair, relation in relations if relation))

    def _relation(self, new_text, old_text):
        for new in self._meant(new_text):
            for old in self._meant(old_text):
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
