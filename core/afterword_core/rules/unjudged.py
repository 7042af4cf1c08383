"""The verdict that code gives on a pair that no model has judged.

It can only doubt. Both memories are then `disputed`, and neither ends. Apart from numbers, it reads English.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import Literal

from afterword.records import Claim
from afterword.text import normalise, stem, terms
from afterword_core.entries import Entry
from afterword_core.rules.keys import TASTES
from afterword_core.rules.wording import NEGATIONS, PEOPLE, content, quantities

_CHANGED = re.compile(
    r"\b(?:now|nowadays|these days|instead|no longer|(?:mov|relocat|switch|chang|bec[ao]m)\w+)\b"
)
_MEAT_DIETS = frozenset(
    terms("vegan vegetarian veggie pescatarian pescetarian flexitarian omnivore carnivore meat")
)
"""Each answers the same question, so a new one ends the old. Any other diet can be kept beside them."""
_ENDED_BY = {
    stem("pregnant"): re.compile(
        r"\b(?:miscarr\w+|stillb\w+|abortion|g[ai]ven? birth|(?:had|lost) (?:the|a|my|our) baby)"
    ),
    stem("married"): re.compile(r"\b(?:divorced?|widow\w*|separated)\b"),
    stem("engaged"): re.compile(r"\b(?:got married|broke up|split up)\b"),
    stem("student"): re.compile(r"\b(?:graduated|dropped out)\b"),
}
_COUNTRY_NAMES = {
    "uk": "GB",
    "britain": "GB",
    "us": "US",
    "usa": "US",
    "america": "US",
    "holland": "NL",
    "russia": "RU",
    "turkey": "TR",
}
_FEDERAL = "US", "CA", "AU"
_ALSO_CITIES = "new york", "washington"


class Reading:
    """What the comparison needs of a text."""

    def __init__(self, text: str) -> None:
        self._text, self.words = text, content(text)

    @cached_property
    def amounts(self) -> dict[str, str]:
        return quantities(self._text)

    @cached_property
    def states(self) -> set[str]:
        return _ENDED_BY.keys() & terms(self._text)

    @cached_property
    def ends(self) -> set[str]:
        said = normalise(self._text)
        return {state for state, event in _ENDED_BY.items() if event.search(said)}


Read = Callable[[str], Reading]
"""`Reading`, or a cache of it. A window's claims have most of their candidates in common."""


def relation(claim: Claim, entry: Entry, read: Read = Reading) -> Literal["conflicts"] | None:
    """None leaves the pair to the rules: a new value in a slot ends the old one, and other facts both hold."""
    if entry.status not in ("current", "disputed"):
        return None
    if claim.speaker != entry.speaker:
        return None
    stored = entry.claims[-1]
    if not (_is_plain(stored) and _is_plain(claim)):
        return None
    older, newer = (stored, claim) if stored.evidence.said_us <= claim.evidence.said_us else (claim, stored)
    if entry.first.slot and claim.attribute == entry.attribute:
        doubt = not (older.adds or newer.adds) and _may_both_hold(older, newer)
    else:
        doubt = older.kind != "episode" and _contradicts(older, newer, read)
    return "conflicts" if doubt else None


def _is_plain(claim: Claim) -> bool:
    return not (claim.retracts or claim.recap or claim.forgets or claim.kind == "instruction")


def _may_both_hold(older: Claim, newer: Claim) -> bool:
    """Two values of one attribute, which may answer different questions."""
    old, new = normalise(older.value), normalise(newer.value)
    if not (old and new) or old == new or _CHANGED.search(normalise(newer.evidence.quote)):
        return False
    if newer.attribute == "diet":
        return _MEAT_DIETS.isdisjoint(terms(old)) != _MEAT_DIETS.isdisjoint(terms(new))
    if newer.attribute == "home":
        return _is_dwelling(older) != _is_dwelling(newer) or _may_lie_in(old, new) or _may_lie_in(new, old)
    return False


def _is_dwelling(home: Claim) -> bool:
    """ "A small flat", and not the name of a place."""
    value = normalise(home.value)
    return home.value.islower() and bool(
        re.search(rf"\ban? (?:\w+ )?{re.escape(value.split()[-1])}", normalise(home.text))
    )


def _may_lie_in(place: str, region: str) -> bool:
    regions, countries_of = _atlas()
    place, region = place.removeprefix("the "), region.removeprefix("the ")
    if (code := regions.get(region)) is None:
        return False
    if place in regions:
        return regions[place].startswith(f"{code}-")
    return code[:2] in countries_of.get(place, {code[:2]})


@cache
def _atlas() -> tuple[dict[str, str], dict[str, set[str]]]:
    """By name: the ISO code of each country or state, and the countries that have a district or city so called."""
    import pycountry

    regions, countries_of = dict(_COUNTRY_NAMES), defaultdict(set)
    for part in pycountry.subdivisions:
        name = normalise(re.split(r"[,\[]", part.name)[0])
        countries_of[name].add(part.country_code)
        if (part.country_code in _FEDERAL or part.type == "Country") and name not in _ALSO_CITIES:
            regions[name] = part.code
    for country in pycountry.countries:
        regions |= {
            normalise(getattr(country, field, country.name)): country.alpha_2
            for field in ("name", "common_name")
        }
    return regions, dict(countries_of)


def _contradicts(older: Claim, newer: Claim, read: Read) -> bool:
    """Whether they say the same of the same people, but for a number, a "not" or an event that ends a state."""
    if older.attribute in TASTES or older.expires_us is not None:
        return False
    before, after = read(older.text), read(newer.text)
    old, new = before.words, after.words
    if old & PEOPLE != new & PEOPLE:
        return False
    if after.ends and after.ends & before.states and not (old | new) & NEGATIONS:
        return True
    if newer.kind == "episode" or newer.expires_us is not None:
        return False
    if bool(old & NEGATIONS) != bool(new & NEGATIONS):
        denied, stated = (old, new) if old & NEGATIONS else (new, old)
        return bool(denied - NEGATIONS) and denied - NEGATIONS <= stated
    if not ((now := after.amounts) and (was := before.amounts)):
        return False
    old, new = old - {*was.values()}, new - {*now.values()}
    return (old <= new or new <= old) and any(was[unit] != now[unit] for unit in was.keys() & now.keys())
