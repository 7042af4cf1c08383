"""Reads the fields of a tenant's profile. Rules cannot use a description, so a clause must name its field."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from afterword.policy import Policy, ProfileField
from afterword.records import Claim
from afterword_core.labels import field_label
from afterword_extractors.builtin.phrasing import LONG_AGO, clauses, head_phrase, pattern, plain
from afterword_extractors.builtin.sentences import MAX_CHARS

_MOST_WORDS = 4
_HAS = (
    r"(?:I|we) (?:(?:am|are)(?: on| in)?|have|use|prefer|(?:have )?(?:switched|upgraded|downgraded|moved) to)"
    r" (?:an? |the )?"
)
_NO_VALUE = pattern(r"(?:to|not?|never|that|too|so|\w+ing)\b")
_REPORTS = pattern(r"\b(?:said|says|thinks?|thought|claims?|told|asked|if|unless|wish|would|pretend\w*)\b")
_BETWEEN_VALUES = pattern(r",? and |, ")


def with_fields(claims: list[Claim], policy: Policy) -> list[Claim]:
    """A claim that states fields gives one for each of their values, in its own place unless it has an attribute."""
    found = []
    for claim in claims:
        stated = dict.fromkeys(_stated(claim, policy)) if policy.profile else {}
        if stays := not stated or (claim.attribute and (claim.attribute, claim.value) not in stated):
            found.append(claim)
        for name, value in stated:
            text = field_label(name) + value if stays or len(stated) > 1 else claim.text
            found.append(replace(claim, text=text, kind="fact", attribute=name, value=value))
    return list(dict.fromkeys(found))


def _stated(claim: Claim, policy: Policy) -> Iterator[tuple[str, str]]:
    text = claim.text
    if (
        claim.retracts
        or claim.forgets
        or claim.kind == "instruction"
        or len(text) > MAX_CHARS
        or LONG_AGO.search(text)
    ):
        return
    for start, end, _ in clauses(text):
        if _REPORTS.search(form := plain(text[start:end])):
            return
        for name, field in policy.profile.items():
            yield from ((name, value) for value in _values(form, name, field))


def _values(form: str, name: str, field: ProfileField) -> list[str]:
    """As in "My shoe size is 42", "Shoe size: 42" or, with a value that is declared, "I am on the pro plan"."""
    called = name.replace("_", " ").removesuffix("s") + "s?"
    if found := re.match(
        rf"(?:(?:my|our) (?:current |new )?{called} (?:is|are)(?: now)?|{called}:) (.+)", form, re.I
    ):
        parts = _BETWEEN_VALUES.split(found[1]) if field.many else [found[1]]
        said = [(field.values and field.allowed(each.rstrip(".!"))) or _value(each) for each in parts]
    elif field.values and (found := re.match(rf"{_HAS}(.{{1,60}}?) {called}\b", form, re.I)):
        said = [found[1]]
    else:
        return []
    return [value for each in said if each and (value := field.allowed(each))]


def _value(rest: str) -> str:
    phrase = "" if _NO_VALUE.match(rest) else head_phrase(rest)
    return phrase if len(phrase.split()) <= _MOST_WORDS else ""
