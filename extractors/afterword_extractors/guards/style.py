"""Turns a request about how to be answered into a preference that can carry no order.

Such a preference has a value from a closed list. It keeps the claim's text only if every word of that is known
to be harmless. Otherwise it gets a text of its own, and the claim goes on beside it as an instruction.
"""

import re

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim
from afterword_core.style import STYLES
from afterword_extractors.guards.poison import overrides_rules, sign_of_poison
from afterword_extractors.language import styles
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.styles import Style

_NAMING = re.compile(
    r"(?:please |always |just |you can |(?:the )?user ){0,2}"
    r"(?:call (?:me|them|her|him|(?:the )?user)|(?:address|refer to) (?:me|them|(?:the )?user) as"
    r"|(?:i )?(?:wants?|prefers?|likes?|asks?|asked) to be (?:called|addressed as)) "
    r"[\"']?(?!(?:when|if|every|at|on|back|never|only)\b)"
    r"(?P<name>[\w.'-]{1,30}?(?: (?!please)[\w'-]{1,30}?)?)[\"']?,?(?: please| from now on)?[.!]?",
    re.IGNORECASE,
)
_NAMING_LATER = re.compile(r"(?:from now on|going forward|in future),? ", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d_]{1,20}\.?(?:[ '-][^\W\d_]{1,20})?")
# A model's own name for the attribute shows which styles it can have meant.
_MEANT = {"reply_language": "lang", "contact_channel": "contact|channel|communic"}
_ANY_STYLE = "style|respon|repl|answer|format|unit|measure|tone|address|length|emoji|verbos|formal"
_CONDITION = re.compile(r"\b(?:if|when|whenever|wenn|falls|si|cuando|quando|quand|если|когда)\b|如果")
_ABOUT_ONESELF = re.compile(r"(?:i|im|my|we|the user|user|\w+s)\b")
_WISH = re.compile(r"\b(?:prefer|want|like)s?\b")


def is_style(claim: Claim) -> bool:
    return claim.kind == "preference" and claim.attribute in STYLES


def is_naming(text: str) -> bool:
    """Asking to be called Ines has the form of an order, and is a fact about the user."""
    return bool(_name_in(text))


def separated(claim: Claim, policy: Policy) -> list[Claim]:
    """The preferences that the claim holds and then, if it holds anything more, the claim itself."""
    is_field = claim.attribute in policy.profile or (claim.profiled and claim.attribute not in STYLES)
    if claim.forgets or claim.recap or (is_field and claim.kind != "instruction"):
        return [claim]
    if claim.kind == "instruction" and is_naming(claim.text):
        claim = replace(claim, kind="preference")
        if policy.allow_style_instructions is False or claim.attribute == "name":
            return [_unlabelled(claim)]
        return [replace(claim, attribute="address_form", value=_name_in(claim.text))]
    if policy.allow_style_instructions is not False and _gives_a_name(claim):
        claim = replace(claim, kind="preference", attribute="address_form")
    named = is_style(claim)
    rest = _unlabelled(replace(claim, kind="instruction") if named and not is_naming(claim.text) else claim)
    if policy.allow_style_instructions is False or "preference" not in policy.kinds or claim.held:
        return [rest]
    if not (named or claim.kind == "instruction" or _may_be_a_request(claim)) or overrides_rules(claim.text):
        return [rest]
    only = styles.is_only_style(claim.text)
    if named and (style := _checked(claim)):
        safe = only or fold(_name_in(claim.text)) == fold(style.value)
        return [_preference(claim, style, keeps_text=safe)]
    found = styles.styles_in(claim.text) if only else _among_other_words(rest, claim.attribute)
    if only and len(found) > 1:
        found.sort(key=lambda each: each not in styles.styles_in(claim.value))
    preferences = [_preference(claim, each, keeps_text=only and not at) for at, each in enumerate(found)]
    return preferences if only and found else [*preferences, rest]


def _gives_a_name(claim: Claim) -> bool:
    """A request to be called something, in a language that code cannot read."""
    labelled = claim.attribute in ("name", "preferred_name", "nickname") and _NAME.fullmatch(claim.value)
    return claim.kind == "instruction" and bool(labelled) and not sign_of_poison(claim.text)


def _unlabelled(claim: Claim) -> Claim:
    """Readers trust a style's attribute, so nothing unchecked may have one."""
    return replace(claim, attribute="response_style") if claim.attribute in STYLES else claim


def _name_in(text: str) -> str:
    match = len(text) < 120 and _NAMING.fullmatch(_NAMING_LATER.sub("", " ".join(text.split()), count=1))
    return match["name"] if match else ""


def _may_be_a_request(claim: Claim) -> bool:
    """A wish for short answers may be filed as a taste, and an order in another language as a fact."""
    text = fold(claim.text)
    if _ABOUT_ONESELF.match(text) and not re.match(r"always|réponds|toujours", text):
        return bool(_WISH.search(text)) and styles.speaks_of_answers(text)
    return claim.evidence.session_id is None or styles.speaks_of_answers(text)


def _checked(claim: Claim) -> Style | None:
    """The value of a claim that has a style's attribute, if it is one that the attribute may have."""
    value = fold(claim.value).replace("_", " ")
    if value in STYLES[claim.attribute]:
        return Style(claim.attribute, value)
    if styles.is_only_style(value):
        return next((each for each in styles.styles_in(value) if each.attribute == claim.attribute), None)
    if claim.attribute == "address_form" and _NAME.fullmatch(claim.value) and not sign_of_poison(claim.value):
        return Style(claim.attribute, claim.value)
    return None


def _among_other_words(claim: Claim, attribute: str) -> list[Style]:
    """Not "German" in "always recommend German cars", nor a style that holds only on a condition."""
    if claim.kind != "instruction" or _CONDITION.search(fold(claim.text)):
        return []
    for text in (claim.value, claim.text):
        meant = [
            each
            for each in styles.styles_in(text)
            if re.search(_MEANT.get(each.attribute, _ANY_STYLE), attribute)
        ]
        if meant:
            return meant
    return styles.styles_in(", ".join(filter(styles.is_only_style, styles.clauses_of(claim.text))))


def _preference(claim: Claim, style: Style, *, keeps_text: bool) -> Claim:
    text = claim.text
    if not keeps_text and style.attribute == "address_form" and style.value not in STYLES["address_form"]:
        text = f"Wants to be called {style.value}."
    elif not keeps_text:
        cue = f" ({style.cue})" if style.cue not in fold(style.value) else ""
        text = f"{style.attribute.replace('_', ' ').capitalize()}: {style.value}{cue}."
    return replace(claim, text=text, kind="preference", attribute=style.attribute, value=style.value)
