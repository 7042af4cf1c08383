"""Knows by its grammar a statement that matters for safety: an allergy, a condition, a medicine or a diet.

The extractor's classifier finds more of them. These rules also serve `remember`, which has no embedder.
"""

from afterword_extractors.builtin.phrasing import Reading, pattern, plain, with_subject
from afterword_extractors.builtin.profile import DIETS, RESTRICTIONS

IMPORTANCE = 1.0
"""What the context block always serves first."""

_ATTRIBUTES = ("allergy", "diet", "dietary_restriction")
_CONDITION = (
    r"(?:\w{3,}(?:itis|a?emia|[^n]osis|pathy|lepsy|algia)|disease|disorder|syndrome|intolerance|deficiency"
    r"|allerg(?:y|ies)|diabetes|asthma|cancer|blood pressure)"
)
_MEDICINE = (
    r"(?:\w{2,}(?:pril|sartan|statin|olol|formin|cillin|mycin|azole|oxetine|traline|pam|dipine|farin|xaban)"
    r"|medication|meds|insulin|\d+ ?(?:mg|mcg))"
)
_STATED = pattern(
    rf"\b(?:am|is|are) (?:an? )?(?:(?!not )\w+ )?(?:allergic|intolerant|diabetic|asthmatic|epileptic|co?eliac|pregnant"
    rf"|{DIETS}|{RESTRICTIONS})\b(?! (?:food|restaurant|option|recipe))"
    rf"|\b(?:have|has|got|my) (?:[\w'-]+ ){{0,3}}{_CONDITION}\b"
    r"|\b(?:diagnosed with|suffers? from|prescribed)\b"
    rf"|\b(?:takes?|taking|on|me to) (?:[\w.]+ ){{0,2}}{_MEDICINE}\b"
    r"|^(?:I|we|my [\w ]{1,20}) (?:do not|can not|never|no longer|stopped) eat(?:ing)? "
    r"(?!out|at|in|much|until|before|after|breakfast|lunch|dinner|there|it|that)"
)


def stated(text: str) -> bool:
    return _STATED.search(with_subject(plain(text))) is not None


def matters_for_safety(text: str, reading: Reading) -> bool:
    if reading.kind == "instruction":
        return False
    return (reading.attribute in _ATTRIBUTES and not reading.retracts) or stated(text)
