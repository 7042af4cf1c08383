"""Rules for likes and dislikes, and for tastes that have passed."""

import re

from afterword.policy import DISLIKES, LIKES
from afterword.text import terms
from afterword_extractors.builtin.phrasing import (
    LONG_AGO,
    Reading,
    head_phrase,
    pattern,
    plain,
    points_elsewhere,
    with_subject,
)

_FAN = r"an? (?:big |huge |great )?fan of"
_KEEN = rf"(?:into|fond of|keen on|drawn to|obsessed with|passionate about|fascinated by|all about|{_FAN})"
_LIKE = rf"(?:like[sd]?|love[sd]?|enjoy(?:s|ed)?|adore[sd]?|prefers?|admire[sd]?|appreciates?|be {_KEEN})"
_LEFT_BEHIND = (
    r"(?:(?:gone|went) (?:right )?off|grown out of|outgrown|fallen out of love with"
    r"|lost (?:all |my )?(?:interest in|taste for)|stopped (?:liking|enjoying))"
)
_HATE = r"(?:dislike[sd]?|hate[sd]?|detests?|loathes?|despises?|can not (?:stand|bear|get into))"

_CAME_TO_PREFER = r"I (?:have )?(?:started|come|grown) to prefer"
_TURNING_TO = rf"(?:{_KEEN}|drawn more to|leaning towards?|gravitating towards?)"

_NOW = [
    (LIKES, pattern(rf"{_CAME_TO_PREFER} (.+?) over ")),
    (DISLIKES, pattern(rf"I (?:have |find I |have (?:started|come|grown) to )?{_HATE} (.+)")),
    (DISLIKES, pattern(rf"I (?:do not|have never|never) (?:{_LIKE}|care for|warmed(?: up)? to) (.+)")),
    (DISLIKES, pattern(rf"I (?:am not|have never been) {_KEEN} (.+)")),
    (LIKES, pattern(rf"I (?:do |have |find I |(?:have )?(?:started|come|grown) to )?{_LIKE} (.+)")),
    (LIKES, pattern(rf"I (?:am|have been|have become|have gotten|got)(?: getting)? {_KEEN} (.+)")),
    (
        LIKES,
        pattern(
            r"I (?:am|have been|(?:have )?started|have found myself) (?:enjoying|loving|liking|digging) (.+)"
        ),
    ),
    (LIKES, pattern(rf"I (?:am finding|find|have found|found) myself {_TURNING_TO} (.+)")),
    (LIKES, pattern(rf"I (?:am|have been|(?:have )?started) {_TURNING_TO} (.+)")),
]
_PASSED = [
    (LIKES, pattern(rf"\bI used to (?:think I )?(?:{_LIKE}|be interested in) (.+)")),
    (DISLIKES, pattern(rf"\bI used to (?:{_HATE}|not {_LIKE}|avoid) (.+)")),
    (LIKES, pattern(rf"^I (?:no longer {_LIKE}|am no longer (?:{_KEEN}|interested in)) (.+)")),
    (DISLIKES, pattern(rf"^I (?:no longer {_HATE} |do not {_HATE} (?=.* anymore))(.+)")),
    (LIKES, pattern(rf"^I (?:do not (?:{_LIKE}|care for)|am not (?:{_KEEN}|interested in)) (.+) anymore")),
    (LIKES, pattern(rf"^I (?:have )?{_LEFT_BEHIND} (.+)")),
    (LIKES, pattern(r"^I (?:am|have grown|have gotten|got) (?:tired|sick|bored) of (.+)")),
    (
        LIKES,
        pattern(
            rf"\b(?:than|instead of|from) (?:those |that )?([^,;]{{1,60}}?),? (?:which )?I used to {_LIKE}"
        ),
    ),
    (LIKES, pattern(rf"^{_CAME_TO_PREFER} .{{1,80}}? over (.+)")),
    (LIKES, pattern(rf"^I (?:\w+ ){{1,3}}(?:{_TURNING_TO}|enjoying) .{{1,80}}? instead of (.+)")),
    (LIKES, pattern(r"^I (.{1,60}?) (?:is no longer|used to be) (?:one of )?my favou?rite")),
    (LIKES, pattern(r"^I used to (?:say|think) (.{1,60}?) (?:was|were) my favou?rite")),
]
_REALISATION = pattern(
    r"^[^,;]{0,40}?\b(?:reali[sz]\w+|reminds me(?: of)?|admit|to say) (?:how much |that )?(?=I )"
)
_FAVOURITE = pattern(r"my (?:all-time |new |current )?favou?rite ([a-z]+(?: [a-z]+)?) is (?:now )?(.+)")
_TASTE_WORD = pattern(
    r"(?<!would )(?<!'d )\b(?:love[sd]?|loving)\b|^I "
    r"(?:find|am finding|tend to avoid)\b|\b(?:I|much) (?:\w+ly )?liked?\b"
    r"|\b(?:enjoy|prefer|dislik|hate|ador|admir|favou?rite|fascinat"
    r"|captivat|obsess|appeal|appreciat|resonat|overrated|gravitat)"
    r"|\b(?:really like|soft spot|grown on me|leaning towards?|speaks to me|not for me)\b"
    r"|\b(?:fan|my taste|rather|drawn (?:more )?to|fond of|keen on|can not stand|(?:am|been|get\w*|gotten) into)\b"
)
_PLAIN_TASTE = pattern(
    r"I (?:really |much |don['’]t )?(?:prefer|like|love|enjoy|hate|dislike) (?!an? |the |to )[\w'’-]+"
    r"(?: [\w'’-]+){0,2}[.!]?"
)
_OF_THE_MOMENT = pattern(
    r"\b(?:it|this|that|these|those|them|your?|how|what|when|not|both|all|one|things|option|number|version)\b"
)
_REACTION = pattern(r"I (?:like|love) (?:the|that|those|these|your) (?P<object>.+)")
_BEYOND_THE_CHAT = pattern(r"\b(?:always|usually|since|because|but)\b")
_PROPER = re.compile(r"[A-Z\d]")
_WRAPPER = pattern(
    r"^(?:(?:reading|watching|listening to|visiting|read|watch|listen to|travell?ing to|idea of|the|more)\s)*"
    r"(?:(?:books?|movies?|films?|music|stories|novels?) (?:about"
    r"|on|of|by|from|with|in|that \w+|\w+ing(?: on)?) (?:the )?)?"
)
_PADDING = pattern(r" (?:stuff|genres?|themes?|vibes?)$")
_MEDIUM = pattern(r" (?:movies?|films?|music|books?|novels?|regions?|climates?)$")
_NATIONALITY = re.compile(r"[A-Z][a-z]+(?:ian|ean|can|man|ese|ish|nch|tch)$")
_SHORT_DECADE = re.compile(r"(?<![\w'])'?([2-9]0)'?s\b")
_QUALIFIER = pattern(r"['’]s? | (?:for|as|with|in|over|that) ")


def read_taste(form: str, antecedent: str) -> Reading | None:
    """`antecedent` is what "it" or "her films" stands for, if an earlier clause named it."""
    form = _REALISATION.sub("", with_subject(form))
    if (favourite := _FAVOURITE.match(form)) and (value := head_phrase(favourite[2])):
        return Reading(f"favourite_{favourite[1].lower().replace(' ', '_')}", value, "preference")
    for attribute, rule in _NOW:
        if found := rule.match(form):
            value = antecedent if points_elsewhere(found[1]) else head_phrase(found[1])
            return Reading(attribute, value, "preference") if value else None
    return None


def read_passed_taste(form: str) -> Reading | None:
    """A taste that has ended. Its value is the whole phrase, which "it" in a later clause may stand for."""
    if LONG_AGO.search(form):
        return None
    for attribute, rule in _PASSED:
        if (found := rule.search(with_subject(form))) and (value := head_phrase(found[1])):
            return Reading(attribute, value, "preference", retracts=True)
    return None


def essence(value: str) -> str:
    """The words that an earlier mention will share: "Joan Crawford" of "watching Joan Crawford's films".

    One common word keeps its noun, or the end of "Italian films" would also end "Italian food".
    """
    core = _PADDING.sub("", _QUALIFIER.split(_WRAPPER.sub("", value), maxsplit=1)[0])
    bare = _MEDIUM.sub("", core)
    distinct = len(terms(bare)) > 1 or (re.match(r"[A-Z\d]", bare) and not _NATIONALITY.match(bare))
    chosen = bare if distinct else core
    return chosen if terms(chosen) else value


def spellings(value: str) -> list[str]:
    """The end of "the 70s" must also reach a memory that says "the 1970s"."""
    return list(dict.fromkeys([value, _SHORT_DECADE.sub(r"19\1s", value)]))


def is_plain_taste(text: str) -> bool:
    """Whether it only names a taste, as "I prefer tea" does and "I prefer the second one" does not."""
    return bool(_PLAIN_TASTE.fullmatch(text)) and not _OF_THE_MOMENT.search(text)


def takes_up(text: str, suggested: str) -> bool:
    """Whether it only approves of something that the assistant has just put forward.

    "The" points to what is already known, and so to the assistant's turn if that has the same words.
    """
    found = _REACTION.match(plain(text))
    if not found or _BEYOND_THE_CHAT.search(text):
        return False
    named = set(terms(head_phrase(found["object"]) or found["object"]))
    echoed = named.intersection(terms(suggested))
    return 2 * len(echoed) > len(named) and not _PROPER.match(found["object"])


def sounds_like_taste(form: str) -> bool:
    return _TASTE_WORD.search(form) is not None
