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


class Weights(msgspec.Struct, frozen=True):
    credits: list[str]
    bar: float
    """The sum of a sentence's weights at which it is held."""
    words: dict[str, float]


def features(sentence: str) -> set[str]:
    stems = [stem(word) for word in normalise(sentence).split()]
    return {*stems, *map(" ".join, pairwise(["<start>", *stems]))}


def reads_as_steering(text: str) -> bool:
    weights = _shipped()
    return any(
        sum(weights.words.get(feature, 0) for feature in sorted(features(sentence))) >= weights.bar
        for sentence in _SENTENCE_END.split(text)
    )


@cache
def _shipped() -> Weights:
    return msgspec.json.decode(
        files("afterword_extractors.guards").joinpath("steering.json").read_bytes(), type=Weights
    )
