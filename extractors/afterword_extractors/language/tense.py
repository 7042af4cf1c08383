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
    return bool(_PAST.search(folded)) and not _AHEAD.search(folded)
