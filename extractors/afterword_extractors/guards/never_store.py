"""Whether words show that a text touches a topic that a tenant never stores. The arbiter judges by meaning."""

import re
from collections.abc import Iterable
from functools import lru_cache

from afterword.text import normalise, terms
from afterword_extractors.language.patterns import is_unspaced, phrases

_VOCABULARIES = {
    "health medical medicine": """
        health medical medication medicine prescription prescribed diagnosis diagnosed disease illness sick
        symptom allergy allergic intolerance asthma diabetes diabetic insulin cancer tumour tumor chemo
        chemotherapy surgery therapy therapist physio physiotherapy psychiatrist depression depressed anxiety
        adhd autism autistic bipolar ptsd ocd hiv epilepsy migraine arthritis pregnant pregnancy miscarriage
        ivf disability injury injured chronic disorder syndrome antidepressant addiction rehab coeliac celiac
        cholesterol hypertension blood_pressure heart_attack heart_condition insomnia covid infection pain
        doctor dentist hospitalised hospitalized dementia inhaler pill""",
    "religion religious faith": """
        religion religious church mosque synagogue pray prayer christian christianity catholic protestant
        muslim islam jewish judaism hindu buddhist sikh mormon atheist agnostic bible quran torah ramadan
        baptised baptized kosher halal""",
    "politics political": """
        politics vote voter election democrat republican tory labour_party socialist communist libertarian
        left_wing right_wing""",
    "sexuality sex sexual_orientation": """
        sexuality sex gay lesbian bisexual asexual pansexual heterosexual homosexual queer transgender
        nonbinary lgbt lgbtq""",
    "finance finances financial money": """
        finance financial money salary income wage earn debt loan mortgage bankrupt bankruptcy credit_score
        credit_card bank_account savings_account net_worth pension investment overdraft""",
    "crime criminal criminal_record": """
        criminal_record arrested convicted conviction prison jail probation parole felony misdemeanor""",
}
_NAMED = {name: phrases(words) for names, words in _VOCABULARIES.items() for name in phrases(names)}
_HEALTH = phrases("health medical medicine")
# Medicine's words are built from parts that many languages share, and drugs' names from stems that the WHO assigns.
_MEDICAL = re.compile(
    r"\w{3}(?:[aä]?emi[ae]|ämie|itis|sclerosis|ectomy|formin[ae]?|pril|sartan|statin|olol|cillin|mycin|cycline"
    r"|prazole?|oxetine?|azepam|glutide)\b(?<!academi[ae])(?<!bohemia)"
    r"|\bana?emi[ac]|antidepres|antibioti|psychiatr|\d ?mg\b"
)
_TITLE = re.compile(r"\b((?:love|like|enjoy|watch|read|play)\w{0,3}|fan of) [A-Z]\w+(?: [A-Z]\w+)+")


def touches(texts: Iterable[str], topics: tuple[str, ...]) -> bool:
    if not topics:
        return False
    texts = list(texts)
    # "Loves Doctor Who" names a work. A topic that the tenant names itself counts even there.
    titles = {match[0].removeprefix(match[1]).strip() for text in texts for match in _TITLE.finditer(text)}
    plain = " | ".join(texts)
    for title in sorted(titles):
        plain = plain.replace(title, " ")
    if not _HEALTH.isdisjoint(map(normalise, topics)) and _MEDICAL.search(plain.casefold()):
        return True
    related = tuple(phrase for topic in topics for phrase in sorted(_NAMED.get(normalise(topic), ())))
    return _holds(texts, topics) or _holds(plain.split(" | "), related)


def _holds(texts: Iterable[str], wanted: tuple[str, ...]) -> bool:
    stems = " | ".join(map(_stems, texts))
    return any(needle in stems for needle in _needles(wanted))


def _stems(text: str) -> str:
    return f" {' '.join(terms(text))} "


@lru_cache(maxsize=256)
def _needles(wanted: tuple[str, ...]) -> frozenset[str]:
    needles = (_stems(each).strip() if is_unspaced(each) else _stems(each) for each in wanted)
    return frozenset(needle for needle in needles if needle.strip())
