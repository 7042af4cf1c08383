"""Where the guards cut a text into clauses. Each pattern is named for what must not reach across the cut."""

import re

TENSES = re.compile(r"[,;.!?]| (?:but|and|before|until|now)\b")
# A date reaches past most commas, as in "tomorrow, I fly to Rome".
DATES = re.compile(
    r"[;?!]|\.(?= \D)| (?:but|so|because)\b| and (?=(?:i|my|we|have|has|am|is|will|need|want)\b)"
    r"|, (?=(?:what|can|could|any|how|do|which|please|should|where|i|im|my|we|our)\b)"
    r"|,? (?:and )?(?=can'?t wait|cannot wait|hop(?:e|es|ing)\b|look(?:s|ing)? forward)"
)
STATEMENTS = re.compile(rf"{DATES.pattern}| and ")
