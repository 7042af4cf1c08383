"""Where the guards cut a text into clauses. Each pattern is named for what must not reach across the cut."""

import re

from afterword_extractors.language.patterns import either

NEGATIONS = re.compile(r"[,;.!?]| (?:but|and) ")
TENSES = re.compile(r"[,;.!?]| (?:but|and|before|until|now)\b")
# A date reaches past most commas, as in "tomorrow, I fly to Rome".
DATES = re.compile(
    r"[;?!]|\.(?= \D)| (?:but|so|because)\b| and (?=(?:i|my|we|have|has|am|is|will|need|want)\b)"
    r"|, (?=(?:what|can|could|any|how|do|which|please|should|where)\b)"
)
# The items of a list are one fact, so a comma is no cut.
FACTS = re.compile(r"[;，；]|\. | (?:and|but) ")
FACTS_IN_ANY_LANGUAGE = re.compile(
    r"[;，；。]|\. |并且|而且|そして|และ|\s"
    + either("et mais und aber y pero e mas en och og ja és ve dan và и но і και और 그리고")
    + r"\s"
)
