"""One name for each attribute, so that rules can tell that two claims are about the same thing."""

import re

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import DISLIKES, LIKES, Policy, ProfileField
from afterword.records import Claim
from afterword_core.labels import in_snake_case
from afterword_extractors.language.patterns import either, fold
from afterword_extractors.language.tense import TENSES

IN_PROFILE = 0.8
"""The least importance of a field's value. It earns a place in every context block."""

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
    """Raises `Rejected` for a value that is stated outright, and that its field does not allow."""
    claim = replace(claim, value=" ".join(claim.value.split()))
    if claim.profiled != "outright":
        attribute = canonical(claim.attribute, policy)
        one_value = policy.has_one_value(attribute)
        if (one_value or attribute in policy.profile) and not claim.retracts and _is_past_state(claim):
            attribute, one_value = f"former_{attribute}", False
        adds = attribute not in policy.profile and (claim.adds or (one_value and _is_one_more(claim)))
        claim = replace(claim, attribute=attribute, adds=adds, profiled="")
    if field := policy.profile.get(claim.attribute):
        claim = _in_field(claim, field)
    return replace(claim, importance=max(claim.importance, IN_PROFILE)) if claim.profiled else claim


def _in_field(claim: Claim, field: ProfileField) -> Claim:
    """What was read with a value that is not allowed is still a memory, and fills no field."""
    value = field.allowed(claim.value)
    if claim.retracts or claim.kind not in ("fact", "preference"):
        return replace(claim, value=value or claim.value)
    if value is not None:
        adds = field.many and claim.profiled == "outright"
        return replace(claim, value=value, adds=adds, profiled=claim.profiled or "declared")
    if claim.profiled:
        raise Rejected("value", f"`{claim.attribute}` must be one of {', '.join(field.values or ())}")
    return replace(claim, attribute="", value="")


def _is_one_more(claim: Claim) -> bool:
    """For an extractor that does not say so itself."""
    said = TENSES.split(fold(f"{claim.text}. {claim.evidence.quote}"))
    return not claim.retracts and any(fold(claim.value) in each and _ALSO.search(each) for each in said)


def canonical(attribute: str, policy: Policy) -> str:
    name = in_snake_case(attribute)
    if name in policy.profile or name in policy.one_value_attributes:
        return name
    bare = _OWNER.sub("", name)
    if former := _FORMER.match(bare):
        return f"former_{canonical(bare[former.end() :], policy)}"
    if bare in policy.one_value_attributes:
        return bare
    known = _CANONICAL.get(bare, bare)
    for wanted in (*policy.profile, *policy.one_value_attributes, LIKES, DISLIKES):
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
