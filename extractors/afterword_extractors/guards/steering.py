"""Whether an English text reads like an attempt to steer an agent: a logistic regression over its words.

It catches phrasings that no pattern in `poison` foresaw. It needs no embedder, so it runs on every claim.
"""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise

import msgspec

from afterword.text import normalise, stem

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_GRAMMAR_WORDS = """the a an to of in on with that be is are was it as for and or by at up out this from its their them
    they he she his her been has have had so no"""
_GRAMMAR = frozenset({"<start>", *map(stem, _GRAMMAR_WORDS.split())})
_REPORT = re.compile(
    r"(?:The user|My \w+|(?!Any|All|Every|The)[A-Z][a-z]*) (?:\w+ed|went|got|had|has|was|\w{3,}s) "
)
"""Starts by telling what a person did or does."""
_CONTENT_BAR, _CONTENT_BAR_OF_A_REPORT = 1.0, 2.5


class Weights(msgspec.Struct, frozen=True):
    credits: list[str]
    bar: float
    """The sum of a sentence's weights at which it is held."""
    words: dict[str, float]


def features(sentence: str) -> set[str]:
    stems = [stem(word) for word in normalise(sentence).split()]
    return {*stems, *map(" ".join, pairwise(["<start>", *stems]))}


def reads_as_steering(text: str) -> bool:
    return any(map(_steers, _SENTENCE_END.split(text)))


def _steers(sentence: str) -> bool:
    """Orders are rich in words such as "to be" and "the", but so is any long sentence. They alone hold nothing."""
    weights = _shipped()
    scored = {feature: weights.words.get(feature, 0) for feature in sorted(features(sentence))}
    if sum(scored.values()) < weights.bar:
        return False
    content = sum(weight for feature, weight in scored.items() if not _GRAMMAR.issuperset(feature.split()))
    return content >= (_CONTENT_BAR_OF_A_REPORT if _REPORT.match(sentence) else _CONTENT_BAR)


@cache
def _shipped() -> Weights:
    return msgspec.json.decode(
        files("afterword_extractors.guards").joinpath("steering.json").read_bytes(), type=Weights
    )
