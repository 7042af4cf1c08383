"""What a memory says, when its fact was said more than once.

- A repeat that says more lends the memory its wording, and no name or number is lost to a repeat that says less.
- A new amount keeps the rest of what was said with the old one.
- An event counts once for each time that it happened, and not for each time that it was told.
"""

import re
from collections import Counter
from collections.abc import Sequence

from afterword.records import Claim
from afterword.text import digest, normalise, terms
from afterword.times import DAY, HOUR, MINUTE, to_datetime
from afterword_core.entries import Statement
from afterword_core.views.vocabulary import ADVERBS, RELATIONS

_STEM_LETTERS = 6
_SMALL_NUMBERS = "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"
_NUMBER_WORDS = {word: str(n) for n, word in enumerate(_SMALL_NUMBERS, 1)}
_NUMBER = rf"\d+(?:[.,]\d+)*|(?:{'|'.join(_NUMBER_WORDS)})\b"
_QUANTITY = re.compile(rf"(?<![\w.,:-])(?P<number>{_NUMBER})(?![\d:-]) ?(?P<unit>[^\W\d]+|%)?", re.IGNORECASE)
_COPULA = re.compile(r"\b(?:is|am|are) (?:now )?$")
_NAME = re.compile(r"(?<=[\w,] )[^\W\d_]\w+")
_BOUND_IN_TIME = re.compile(r"\b(?:since|until|till|after|during|while|first|last|from|was|ago|\d{4})\b")
_ONE_MORE = re.compile(r"\b(?:another|again|one more)\b")
_JUST_NOW = re.compile(r"\b(?:just|today|tonight|this (?:morning|afternoon|evening))\b")
_RETOLD_WITHIN = HOUR
_ONCE_IN_A_LIFE = 0.7
"""From this importance on, "I just got married" is news that is told again."""


def _stems(text: str) -> set[str]:
    """Cut short, so that "allergy" and "allergic" are one word."""
    return {term[:_STEM_LETTERS] if term.isalpha() else term for term in terms(text)}


NEGATIONS = frozenset(_stems("not no never dont doesnt isnt arent cant cannot"))
PEOPLE = frozenset(_stems(" ".join(RELATIONS)))
_EMPTY = _stems(" ".join(ADVERBS) + " now currently anymore")
_OF_AN_AMOUNT = _stems("dose dosage takes new increased raised lowered reduced changed up down")


def content(text: str) -> set[str]:
    """The words that say something, with numbers as digits and apart from their units."""
    return _stems(_QUANTITY.sub(lambda found: f"{_digits(found)} {found['unit'] or ''}", text)) - _EMPTY


def quantities(text: str) -> dict[str, str]:
    """Each amount, by its unit. One that a sentence ends in, as in "is 7", has the unit ""."""
    found = (
        each for each in _QUANTITY.finditer(text) if each["unit"] or _COPULA.search(text, 0, each.start())
    )
    return {_unit(each): _digits(each) for each in found}


def _digits(quantity: re.Match[str]) -> str:
    return _NUMBER_WORDS.get(quantity["number"].lower(), quantity["number"])


def _unit(quantity: re.Match[str]) -> str:
    return "".join(terms(quantity["unit"] or ""))


def fullest(said: Sequence[Statement]) -> list[Statement]:
    """The one or two of a memory's statements whose texts, joined, are its text. None if all were forgotten."""
    spoken = {each.wording: each for each in reversed(said) if each.claim}
    first = next((each for each in said if each.claim), None)
    if first is None or first.claim is None:
        return []
    chosen, claim = [first], first.claim
    if len(spoken) == 1 or claim.kind == "instruction" or first.held:
        return chosen
    for each in (each for each in said if spoken.get(each.wording) is each and each is not first):
        lasts = each.claim and (each.claim.expires_us is None or claim.expires_us is not None)
        if (
            lasts
            and each.claim
            and each.claim.kind != "instruction"
            and each.origin in (first.origin, "user", "extracted")
        ):
            chosen = _fuller(chosen, each)
    return chosen


def text_of(chosen: Sequence[Statement]) -> str:
    """A clause that says nothing new is left out of the later text."""
    texts = [each.claim.text for each in chosen if each.claim]
    if len(texts) > 1:
        known = content(texts[0])
        texts[1] = "; ".join(each for each in texts[1].split("; ") if content(each) - known) or texts[1]
    *rest, last = texts
    return " ".join([*(text if text[-1] in ".!?。" else f"{text}." for text in rest), last])


def _fuller(chosen: list[Statement], later: Statement) -> list[Statement]:
    old, new = text_of(chosen), text_of([later])
    lost, gained = content(old) - content(new), content(new) - content(old)
    if not gained:
        return chosen
    if not lost or (lost <= _particulars(old) and gained & _particulars(new)):
        return [later]
    loses, gains = (
        len(words) > 2 or bool(words & (_particulars(text) | PEOPLE))
        for words, text in ((lost, old), (gained, new))
    )
    if loses and gains:
        return (
            [chosen[0], later]
            if len(chosen) == 1 or len(gained) > len(content(text_of(chosen[1:])) - content(new))
            else chosen
        )
    return [later] if gains or (not loses and len(gained) > len(lost)) else chosen


def _particulars(text: str) -> set[str]:
    """Names and numbers."""
    names = " ".join(word for word in _NAME.findall(text) if word[0].isupper())
    return _stems(names) | {word for word in content(text) if word[0].isdigit()}


def with_what_still_holds(text: str, replaced: str) -> str:
    """The replaced text with the new amounts, if those are all that changed and it said more."""
    was, now = quantities(replaced), quantities(text)
    old, new = content(replaced) - {*was.values()}, content(text) - {*now.values()}
    only_amounts = now and now.keys() <= was.keys() and new - _OF_AN_AMOUNT < old - _OF_AN_AMOUNT
    units = Counter(map(_unit, _QUANTITY.finditer(replaced)))
    if (
        not only_amounts
        or (old - new) & NEGATIONS
        or _BOUND_IN_TIME.search(normalise(replaced))
        or any(units[each] > 1 for each in now)
    ):
        return text
    return _QUANTITY.sub(
        lambda found: found[0].replace(found["number"], now.get(_unit(found), found["number"]), 1), replaced
    )


def kept_part(replaced: str, words: str) -> tuple[int, int, str] | None:
    """Where the text has these words. Only the place is stored, so they go when that text does."""
    words = words.strip(" .,;()")
    found = (
        re.search(re.escape(words), replaced, re.IGNORECASE) if 0 < len(words) < len(replaced) - 1 else None
    )
    return (*found.span(), digest(replaced, size=4)) if found else None


def with_kept_part(text: str, replaced: str, part: tuple[int, int, str]) -> str:
    start, end, of_text = part
    words = replaced[start:end] if of_text == digest(replaced, size=4) else ""
    return text if normalise(words) in normalise(text) else f"{text.rstrip('.。')} ({words})"


def times(said: Sequence[Statement]) -> int:
    """How often an episode happened. A history that is sent again under another session has the same times."""
    count, last_us = 0, None
    sessions: dict[tuple[int, str], str] = {}
    for each in {each.turn: each for each in said if each.claim}.values():
        claim = each.claim
        if claim is None or claim.kind != "episode" or claim.retracts:
            continue
        resent = sessions.setdefault((each.said_us, each.quote), each.session) != each.session
        if last_us is None or (not resent and _happened_anew(claim, each.said_us - last_us)):
            count, last_us = count + 1, each.said_us
    return max(count, 1)


def _happened_anew(claim: Claim, since_last_us: int) -> bool:
    said = claim.evidence
    today = to_datetime(said.said_us + said.zone_minutes * MINUTE).date().isoformat()
    quote = normalise(said.quote)
    if claim.happened_on not in (None, today):
        return False
    if _ONE_MORE.search(quote):
        return claim.expires_us is None or "just" in quote.split()
    cue = _JUST_NOW.search(quote)
    gap_us = _RETOLD_WITHIN if cue and cue[0] == "just" else DAY * 3 // 4
    return bool(cue) and since_last_us >= gap_us and claim.importance < _ONCE_IN_A_LIFE
