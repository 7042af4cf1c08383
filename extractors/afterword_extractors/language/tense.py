"""Where an English text is cut into clauses, and whether a clause is about the past."""

import re

from afterword_extractors.language.patterns import either

PAST_ACTIONS = either(
    "went got had took made bought won lost met saw spent ran found began gave sold wrote built"
)
"""Irregular verbs that people start a sentence with when they leave out "I"."""
COMMON_PAST_VERBS = f"(?:{PAST_ACTIONS}|came|did|was|were|paid|flew|ate|quit|left)"

_AHEAD = re.compile(
    r"'ll\b|\b"
    + either(
        """will going_to gonna planned due deadline booked scheduled upcoming tomorrow next until till"""
    )
    + r"\b"
)
_PAST = re.compile(
    r"\b(?<!\bam )(?<!'m )(?<!\bis )(?<!\bare )(?<!'re )(?<!\bbe )(?<!\bgetting )"
    r"(?!excited|interested|tired|supposed|invited|married)"
    + either(
        rf"""[a-z]{{2,20}}[a-df-z]ed {COMMON_PAST_VERBS} became broke drove told said felt fell learnt rode
        set_up put_in recently been ago yesterday last"""
    )
    + r"\b"
)
_ARRANGED = re.compile(
    r"(?:'m|'re|'s|\b(?:am|is|are)) (?:\w+ing|on)\b|\b(?:ha(?:ve|s) an?|plan(?:s|ning)?|wants?|hopes?|needs?)\b"
)
_ASIDE = re.compile(r"\bas (?:\w+ly )?\w+ed\b")
"""Such as "as planned", which goes with any tense."""

# Each cut is named for what must not reach across it.
TENSES = re.compile(r"[,;.!?]| (?:but|and|before|until|now)\b")
# A date reaches past most commas, as in "tomorrow, I fly to Rome".
DATES = re.compile(
    r"[;?!]|\.(?= \D)| (?:but|so|because)\b| and (?=(?:i|my|we|have|has|am|is|will|need|want)\b)"
    r"|, (?=(?:what|can|could|any|how|do|which|please|should|where|i|im|my|we|our)\b)"
    r"|,? (?:and )?(?=can'?t wait|cannot wait|hop(?:e|es|ing)\b|look(?:s|ing)? forward)"
)
STATEMENTS = re.compile(rf"{DATES.pattern}| and ")


def is_past(folded: str) -> bool:
    return points_back(folded) is True


def points_back(folded: str) -> bool | None:
    """True of the past, False of the future, and None with no sign of either."""
    folded = _ASIDE.sub("", folded)
    if _AHEAD.search(folded):
        return False
    if _PAST.search(folded):
        return True
    return False if _ARRANGED.search(folded) else None
