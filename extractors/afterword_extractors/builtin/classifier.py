"""Judges a sentence by its words and its embedding: three logistic regressions, in numpy."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise

import msgspec
import numpy as np

from afterword.text import normalise
from afterword_extractors.builtin.phrasing import pattern
from afterword_extractors.builtin.sentences import hide_quotations
from afterword_extractors.language.tense import PAST_ACTIONS

_PERSONAL = re.compile(
    r"\b(?:I|im|ive|me|my|mine|myself|we|our|us|the kids|yesterday|ago"
    r"|(?:last|next) (?:night|week|weekend|month|year|summer|winter|\w{3,6}day))\b"
    r"|^(?:(?:just|finally|recently|still|currently|never) )?"
    rf"(?:\w{{2,12}}ed|been|{PAST_ACTIONS}|gonna|can['’]?t wait for"
    # "Learning Korean" leaves its subject out, while in "Learning takes time" it is the subject.
    r"|\w{3,12}(?<!th)(?<!morn)(?<!even)ing(?= )"
    r"(?![^,;–—-]{0,80}\b(?:is|are|was|has|can|could|will|helps|makes|takes)\b))\b",
    re.I,
)
# Forms that mean the same on any topic. The embedding alone would judge them by their topic.
_FORMS = {
    "<labelled detail>": pattern(r"my (?:[\w']+ ){2,3}is \S+(?: \S+)?$"),
    "<order>": pattern(
        r"(?:please )?(?:write|draft|make|create|give|tell|show|help|find|plan|review|check|fix|suggest"
        r"|recommend|explain|turn|draw|send) "
    ),
}
_NAME_OR_NUMBER = re.compile(r"(?P<number>\d)|(?<=[a-z,] )[A-Z][a-z]")


def is_candidate(text: str) -> bool:
    """Whether the sentence could be about the speaker's life. Others are never embedded."""
    return " " in text and _PERSONAL.search(hide_quotations(text)) is not None


def lexical_features(text: str) -> list[str]:
    """Words, word pairs and shapes. An embedding gives the topic; these give tense, person and stance."""
    words = normalise(text).split()
    pairs = [f"{first} {second}" for first, second in pairwise(["<start>", *words])]
    shapes = ["<number>" if found["number"] else "<name>" for found in _NAME_OR_NUMBER.finditer(text)]
    shapes += [name for name, form in _FORMS.items() if form.match(text)]
    return sorted({*words, *pairs, *shapes, f"<length {min(len(words) // 4, 5)}>"})


class Classifier(msgspec.Struct, frozen=True):
    threshold: float
    bias: float
    embedding: list[float]
    lexical: dict[str, float]

    def score(self, text: str, vector: Sequence[float]) -> float:
        """A probability, rounded so that an embedding batch's float noise does not reach it."""
        wording = sum(self.lexical.get(feature, 0.0) for feature in lexical_features(text))
        logit = self.bias + wording + float(np.dot(self.embedding, vector))
        return round(float(1 / (1 + np.exp(-logit))), 2)

    def holds(self, text: str, vector: Sequence[float]) -> bool:
        return self.score(text, vector) >= self.threshold


class Classifiers(msgspec.Struct, frozen=True):
    credits: list[str]
    personal: Classifier
    """It tells something of the speaker's life."""
    passing: Classifier
    """Said to an assistant, it matters only to that chat: a request, a reaction or a report of trouble."""
    safety: Classifier
    """It gives an allergy, a condition, a medicine or a diet."""


@cache
def shipped_weights() -> bytes:
    return files("afterword_extractors.builtin").joinpath("weights.json").read_bytes()


@cache
def shipped_classifiers() -> Classifiers:
    return msgspec.json.decode(shipped_weights(), type=Classifiers)
