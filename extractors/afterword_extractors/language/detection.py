"""Tells English from other languages, roughly. A short text may count as neither English nor foreign."""

import re

from afterword.text import normalise
from afterword_extractors.language.patterns import phrases

_ENGLISH_WORDS = phrases("""
    about after all and any are at be because been but by bye can cool could did does dont for from get good
    got great had has have he hello her here hey hi his how i if ill im is it its ive just know like more
    much my nice not now of ok okay or our please really right see she should some sounds sure tell than
    thank thanks that thats the their them then there they think this to too up very we were what whats when
    where which who why with would wow yeah yes you your youre
    absolutely agreed amazing awesome busy definitely enough exactly fair fascinating fine goodbye helpful
    indeed interesting later makes morning nothing perfect pretty quite sense soon sorry today true well
""")

_FOREIGN_WORDS = phrases("""
    je suis jai mon ma mes le la les des une est et pas nous vous dans avec pour que qui ich bin habe mein
    meine und ist nicht das der ein eine wir mit yo soy tengo mi el los las una es y en con por para vivo
    estoy de del eu sou tenho meu minha não em uma sono ho il mio mia che di ik ben heb mijn het een niet
    jag är och har min jestem mam nie się saya aku dan yang ve bir tôi là
""")
_SIGN_OF_ENGLISH = re.compile(
    r"\bI(?:['’]\w+| [a-z]{2,})\b|\b(?i:the|my|and|with|you|this|that|thanks|yes)\b"
)


def is_english(text: str) -> bool:
    return bool(_SIGN_OF_ENGLISH.search(text))


def is_foreign(text: str) -> bool:
    """Clearly another language: another script, or more of its small words than English ones."""
    letters = [] if text.isascii() else [character for character in text if character.isalpha()]
    if sum(not letter.isascii() for letter in letters) > 0.3 * len(letters):
        return True
    words = normalise(text).split()
    foreign = sum(map(_FOREIGN_WORDS.__contains__, words))
    return foreign > 1 and foreign > sum(map(_ENGLISH_WORDS.__contains__, words))


def may_be_foreign(text: str) -> bool:
    """Also true of a phrase with no sign of English, which covers languages that have no list here."""
    words = [word for word in normalise(text).split() if word.isalpha()]
    return is_foreign(text) or (len(words) > 1 and _ENGLISH_WORDS.isdisjoint(words))
