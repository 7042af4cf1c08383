"""Whether a sentence gives a claim's attribute and value.

Most attributes only describe. Those that act, by ending another memory or by warning of an allergy, need the
user's words for them: "I love Paris" does not give a home.
"""

import re
from collections.abc import Iterator

from afterword.policy import DISLIKES, LIKES, Policy
from afterword.records import Claim
from afterword_extractors.guards import tokens
from afterword_extractors.guards.attributes import canonical
from afterword_extractors.guards.tokens import CUT, MY, SELF

_FRAMES = {
    "home": "lives in _, moved to _, has moved to _, just moved to _, "
    "wohnt in _, vive en _, mora em _, habite à _, живёт в _, 住在_",
    "employer": "works at _, works for _, arbeitet bei _, trabaja en _, travaille chez _, 在_工作",
    "job": "is a _, is an _, works as a _, works as an _, arbeitet als _, trabaja como _",
    "name": "my name is _, is called _, heißt _, 叫_",
    "age": "is _ years old",
    "birthday": "was born on _",
    "allergy": "is allergic to _, has a _ allergy, 对_过敏",
    LIKES: "likes _, loves _, enjoys _, prefers _",
    DISLIKES: "dislikes _, hates _, does not like _, can not stand _",
}
_NEGATIONS = ("no longer", "does not", "is not", "is no longer")
_ENDINGS = "quit _, left _, stopped _, gave up _"
_DIET = re.compile(r"\w+(?:tarian|vegan)|vegan")


def acts(claim: Claim, policy: Policy) -> bool:
    attribute = canonical(claim.attribute, policy)
    return attribute in policy.one_value_attributes or attribute in _FRAMES


def has_statements(claim: Claim, policy: Policy) -> bool:
    """Whether code knows how the attribute is said. It cannot for a tenant's own."""
    return canonical(claim.attribute, policy) in (*_FRAMES, "diet")


def value_is_in(value: str, sentence: str) -> bool:
    said, wanted = (" ".join(w for w in tokens.split(each) if w != CUT) for each in (sentence, value))
    return f" {wanted} " in f" {said} " if wanted else not value


def statements(claim: Claim, policy: Policy) -> Iterator[list[str]]:
    """The ways to say outright that the attribute has the value or, for a retraction, that it has not."""
    attribute = canonical(claim.attribute, policy)
    frames = [f"my {attribute.replace('_', ' ')} is _", *filter(None, _FRAMES.get(attribute, "").split(", "))]
    if _DIET.fullmatch(claim.value.casefold()):
        frames = ["is _", "is a _"] if attribute == "diet" else []
    if claim.retracts:
        frames = [f"{ending} {frame.removeprefix('is ')}" for frame in frames for ending in _NEGATIONS]
        frames = [*frames, *(re.sub(r"^does not (\w+)s\b", r"does not \1", frame) for frame in frames)]
        frames += _ENDINGS.split(", ")
    value = " ".join(word for word in tokens.split(claim.value) if word != CUT)
    for frame in frames if value else ():
        before, _, after = frame.partition("_")
        words = [*tokens.split(before), *value.split(), *tokens.split(after)]
        yield [MY, *words[1:]] if words[0] == "my" else [SELF, *words]
