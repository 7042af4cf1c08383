"""One name for each attribute, so that rules can tell that two claims are about the same thing."""

import re

from msgspec.structs import replace

from afterword.policy import DISLIKES, LIKES, Policy
from afterword.records import Claim
from afterword.text import normalise
from afterword_extractors.language.patterns import either, fold
from afterword_extractors.language.tense import TENSES

MAX_ATTRIBUTE_CHARS = 60

_SYNONYMS = {
    "name": "first_name full_name preferred_name called goes_by",
    "home": """residence lives_in live_in lives location city home_city home_location city_of_residence
        place_of_residence resides_in moved_to""",
    "employer": "company workplace works_at works_for work_at employed_by place_of_work",
    "job": "occupation profession job_title works_as",
    "time_zone": "timezone tz",
    "age": "years_old",
    "birthday": "birth_date birthdate date_of_birth dob",
    "relationship_status": "marital_status",
    "diet": "dietary_preference diet_type",
    LIKES: "like love loves enjoy enjoys fan_of fond_of",
    DISLIKES: "dislike hate hates detests does_not_like doesnt_like cannot_stand cant_stand",
}
_CANONICAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
_OWNER = re.compile(r"^(?:users?_|my_)?(?:current_)?")
_FORMER = re.compile(r"^(?:former|previous|past|prior|old|ex)_")
_ALSO = re.compile(
    r"(?:\b(?:i|i'?m|am|is|user) also|\w (?:auch|también|também|aussi|anche|также|тоже))\b"
    r"(?! (?:\w+ed|now|left|got)\b)|也"
)
_PAST_STATE = re.compile(
    r"\b"
    + either(
        """(?<!'m_)(?<!am_)(?<!is_)(?<!get_)(?<!getting_)used_to formerly previously once_(?:lived|worked|was)
        was_once grew_up (?<!have_)(?<!has_)(?<!'ve_)(?:lived|worked)_(?:in|at|for|as)"""
    )
    + r"\b"
)


def with_attribute(claim: Claim, policy: Policy) -> Claim:
    attribute = canonical(claim.attribute, policy)
    if attribute in policy.one_value_attributes and not claim.retracts and _is_past_state(claim):
        attribute = f"former_{attribute}"
    adds = claim.adds or (attribute in policy.one_value_attributes and _is_one_more(claim))
    return replace(claim, attribute=attribute, value=" ".join(claim.value.split()), adds=adds)


def _is_one_more(claim: Claim) -> bool:
    """For an extractor that does not say so itself."""
    said = TENSES.split(fold(f"{claim.text}. {claim.evidence.quote}"))
    return not claim.retracts and any(fold(claim.value) in each and _ALSO.search(each) for each in said)


def canonical(attribute: str, policy: Policy) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", attribute[:MAX_ATTRIBUTE_CHARS])
    name = "_".join(normalise(spaced).split())
    if name in policy.one_value_attributes:
        return name
    bare = _OWNER.sub("", name)
    if former := _FORMER.match(bare):
        return f"former_{canonical(bare[former.end() :], policy)}"
    known = _CANONICAL.get(bare, bare)
    for wanted in (*policy.one_value_attributes, LIKES, DISLIKES):
        if _CANONICAL.get(wanted, wanted) == known:
            return wanted
    return name


def _is_past_state(claim: Claim) -> bool:
    """Whether the text, or the quote, names the value only in clauses about the past."""
    value = fold(claim.value)
    for source in (claim.text, claim.evidence.quote):
        folded = fold(source)
        naming = [clause for clause in TENSES.split(folded) if value in clause]
        if naming and all(map(_PAST_STATE.search, naming)) and not re.search(r"\b(?:since|still)\b", folded):
            return True
    return False
