"""Rules for who a person is: name, home, work, age, diet, allergies."""

import re
from datetime import date

from afterword_core.calendar_names import MONTHS
from afterword_extractors.builtin.phrasing import (
    LONG_AGO,
    Reading,
    Rule,
    first_reading,
    head_phrase,
    pattern,
    with_subject,
)
from afterword_extractors.builtin.vocabulary import OCCUPATIONS, PLACES, RELATIONS, TOOLS
from afterword_extractors.language.dates import WEEKDAY, periods
from afterword_extractors.language.patterns import fold

DIETS = r"vegan|vegetarian|pescatarian|pescetarian|flexitarian|omnivore|keto|paleo"
RESTRICTIONS = r"(?:gluten|dairy|lactose|nut|wheat|soy|egg|grain|sugar)[- ]free|kosher|halal"
"""Kept beside any diet, so they have an attribute of their own."""

_PROPER_NAME = re.compile(
    r"[^\W\d_][\w&'’.-]*(?: (?:(?:of|de|da|del|am|upon|van|&) )?[^\Wa-z\d_][\w&'’.-]*)*"
)
_CALENDAR = pattern(rf"(?:{WEEKDAY}s?|{'|'.join(MONTHS)}|christmas)\b")
_AFTER_NOUN = pattern(r" (?:at|for|in|with|on|from|by|as|and|based|working|living|after|until) ")
_NOT_A_NAME = pattern(
    r"(?:back|later|when|if|at|on|in|a|an|the|tomorrow|tonight|now|crazy|old|maybe|not|out|after|before|what"
    r"|spel\w+|misspel\w+|wrong|hard|too|so|anytime|whenever|paranoid|lazy|picky|silly|naive|asap|please)\b"
)
_TIMES = (
    rf"(?:{WEEKDAY}|week(?:end|day|night)?(?<!week)|morning|afternoon|evening|night|summer|winter|holiday)"
)
_ONE_MORE = pattern(
    r"\b(?:also|(?:too|as well)(?=[,.!]|$)|on the side|second job|part[- ](?:of the year|time)"
    r"|sometimes|occasionally|volunt\w+"
    # What holds only at certain times leaves the rest of the time to another value.
    rf"|{_TIMES}s|(?:every|each|during(?: the)?|in the|(?:at|on) the|over the) {_TIMES}"
    r"|(?:once|twice|days?|times) a \w+)\b"
)
_NAME_ENDS = pattern(
    r" ?(?:[,.!;:(–—-]|$)| (?:please|pls|now|instead|from now|for short|and|but|not|if|because|though|or)\b"
)
_ANY_DAY = date(2000, 1, 1)
_DAY_OR_NUMBER = pattern(rf"{WEEKDAY}s?\b|.*\d")
_CHANGE = pattern(r"\b(?:moved|relocated|switched|changed)\b")
_CAN_BE_SEVERAL = ("home", "employer", "job", "diet")
_NOT_A_LIVING = pattern(r"\b(?:amateur|aspiring|former|retired|bad|terrible|good|great|hard|slow|safe|ex)\b")
_STATUSES = {"got married": "married", "got engaged": "engaged", "got divorced": "divorced"}


def proper_name(rest: str) -> str:
    found = _PROPER_NAME.match(head_phrase(rest))
    name = found[0] if found else ""
    return name if name != name.lower() and not _CALENDAR.match(name) else ""


def short_phrase(rest: str) -> str:
    return _AFTER_NOUN.split(head_phrase(rest), maxsplit=1)[0]


def known_place(rest: str) -> str:
    name = proper_name(rest) or short_phrase(rest)
    return name if name.lower() in PLACES else ""


def place(rest: str) -> str:
    """Also finds the town in "a small flat in Ghent"."""
    within = re.match(r"an? [\w -]{1,30}? (?:in|near|outside) ", rest)
    rest = rest[within.end() :] if within else rest
    name = known_place(rest) or proper_name(rest)
    return "" if name.lower() in TOOLS else name


def organisation(rest: str) -> str:
    if name := proper_name(rest):
        return name
    phrase = short_phrase(rest)
    workplace = re.match(r"an? (?!living|while|few|couple|bit|long|\w+ pace|desk|standing)", rest)
    lone_word = re.fullmatch(r"(?!home|night|weekends|free|fun|hours|money|least|it\b)[a-z]+", phrase)
    return phrase if workplace or (lone_word and rest.startswith(phrase)) else ""


def _company(rest: str) -> str:
    """After "joined", which also takes clubs and websites."""
    name = proper_name(rest)
    return name if re.match(rf"{re.escape(name)} (?:\w+ \w+ )?as an? ", rest) else ""


def _occupation(rest: str) -> str:
    phrase = short_phrase(rest)
    is_job = phrase.lower().rpartition(" ")[2] in OCCUPATIONS and len(phrase.split()) <= 4
    return phrase if is_job and not _NOT_A_LIVING.search(phrase) else ""


def _person(rest: str) -> str:
    phrase = short_phrase(rest)
    return "" if _NOT_A_NAME.match(rest) else proper_name(rest) or (phrase if " " not in phrase else "")


def _nickname(rest: str) -> str:
    """After "call me", which also asks for a phone call. Then a time, a number or a place follows."""
    name = _person(rest)
    after = rest[rest.find(name) + len(name) :]
    is_time = _DAY_OR_NUMBER.match(name) or periods(fold(name), _ANY_DAY, past=False)
    return name if _NAME_ENDS.match(after) and not is_time else ""


def _status(rest: str) -> str:
    return _STATUSES.get(rest.lower(), rest.lower())


def _zone(rest: str) -> str:
    return re.split(r"[ ,;]+(?:now|so|and|but)\b|[,;]", rest)[0].strip(" .!")[:40]


_I = r"(?:I|we)(?: am| are| have been| have)?"
_ENDS = r"(?= ?(?:[,.;!]|$|now\b|and\b|since\b|these days))"
_RULES = [
    Rule("name", r"(?:(?:my|I) (?:first |full )?name is|I am (?:called|named)|I go(?:es)? by) (.+)", _person),
    Rule("name", r"I (?:from now on,? |please |you can |everyone ){0,2}calls? me (.+)", _nickname),
    Rule("name", r"I (?:prefers?|likes?|wants?) to be called (.+)", _person),
    Rule("home", rf"{_I} (?:lives?|living|resides?|based|settled|located) in (.+)", place),
    Rule("home", r"I(?: have)? (?:moved|relocated)(?: back| house| over)?(?: from .{1,40}?)? to (.+)", place),
    Rule("home", rf"{_I} (?:moved|relocated)(?: back| house)?(?: from .{{1,40}}?)? to (.+)", known_place),
    Rule("home", r"my (?:home|home city|city) is (?:now )?(?:in )?(.+)", place),
    Rule("home", r"I am in ([^,]{1,40}),? since \d{4}", place),
    Rule(
        "employer",
        r"I(?: am| have been| started)? (?:works?|working|employed)(?: as .{1,40}?)? (?:at|for|by) (.+)",
        organisation,
    ),
    Rule(
        "employer",
        r"I(?: have)? (?:started|got|took|landed|accepted|have) (?:a|my) "
        r"(?:new )?(?:job|role|position)(?: as .{1,40}?)? (?:at|with) (.+)",
        organisation,
    ),
    Rule("employer", r"I(?: have)? (?:switched|changed) jobs?,? (?:to|and joined) (.+)", proper_name),
    Rule("employer", r"I(?: have)? joined (.+)", _company),
    Rule("employer", r"my (?:new |current )?(?:employer is|job is at) (?:now )?(.+)", organisation),
    Rule("job", r"I(?: am| have been| started)? (?:works?|working) as (an? .+)", short_phrase),
    Rule("job", r"I(?: have)? (?:started|got|took|landed) a (?:new )?job as (.+)", short_phrase),
    Rule("job", r"my (?:job|job title|profession|occupation) is (?:now )?(.+)", _occupation),
    Rule("job", r"I (?:am|became|have been) (?:an?|the) (?:\d+[- ]years?[- ]old )?(.+)", _occupation),
    Rule(
        "age",
        rf"(?:I am|I(?: have)? turned|my age is) (\d{{1,2}})(?: years old| yesterday| today| last |{_ENDS})",
        str,
    ),
    Rule("birthday", r"my (?:birthday|date of birth) is (?:on )?(?=.{0,15}\d)(.+)", head_phrase),
    Rule("birthday", r"I was born on (?=.{0,15}\d)(.+)", head_phrase),
    Rule("time_zone", r"my time ?zone is (?:now )?(.+)", _zone),
    Rule("time_zone", r"I am (?:in|on) (?:the )?(\S{1,30}(?: \S{1,20})?) time ?zone", str),
    Rule("time_zone", r"I am (?:in|on) ((?:UTC|GMT)(?:[+-][\d:]{1,5})?|[ECMP][SD]T|CES?T|IST|JST)\b", str),
    Rule(
        "diet",
        r"I (?:(?:am|went|became|eats?|follows?|have been|have gone|am on) |(?=\w+\.?$))"
        rf"(?:an? )?(?:strict )?({DIETS})\b(?!-| food| curious)",
        str.lower,
    ),
    Rule(
        "dietary_restriction",
        rf"{_I} (?:went |gone |(?:only )?eats? |keeps? )?(?:strictly )?({RESTRICTIONS})\b",
        str.lower,
    ),
    Rule(
        "relationship_status",
        rf"I am (?:happily |newly )?(single|married|engaged|divorced|widowed|separated)(?:{_ENDS}| with )",
        _status,
    ),
    Rule(
        "relationship_status", rf"I (got (?:married|engaged|divorced))(?:{_ENDS}| last | yesterday)", _status
    ),
    Rule("allergy", r"my (?:food |only )?allerg(?:y is|ies are) (?:to )?(.+)", head_phrase),
    Rule("allergy", r"I (?:am |\w+ly )*allergic to (.+)", head_phrase),
    Rule("allergy", r"I have an? (?:severe |mild |bad )?allergy to (.+)", head_phrase),
    Rule(
        "allergy",
        r"I have an? (?:severe |mild |bad )?(?!severe|mild|bad)([\w -]{1,30}) allergy\b",
        head_phrase,
    ),
    Rule(
        "allergy",
        r"I can not (?:eat|have) ([\w -]{1,30}?)(?:[,;:(]| because| due| -).{0,20}allerg",
        head_phrase,
    ),
    Rule("allergy", r"I ([\w -]{1,30}?) (?:sets? off|triggers?) my allerg", head_phrase),
    Rule("speaks", r"I (?:speaks?|am fluent in) (?:fluent )?((?-i:[A-Z]).+)", head_phrase),
]
_POST = pattern(r"I am (?:an?|the) (.{1,50}?) (?:at|for|with) (.+)")


def read_profile(clause: str, form: str) -> Reading | None:
    if LONG_AGO.search(form):
        return None
    form = with_subject(form)
    reading = _read_post(form) or first_reading(_RULES, form)
    if reading and reading.attribute in _CAN_BE_SEVERAL and not _CHANGE.search(clause):
        return reading._replace(adds=bool(_ONE_MORE.search(clause)))
    return reading


def read_relation(form: str) -> Reading | None:
    """A statement about someone else has its own attribute, so the speaker's retractions pass it by."""
    words = re.findall(r"\w+", form.lower())[:3]
    relation = next((word for word in words[1:] if word in RELATIONS), None)
    return Reading(relation, form.rstrip(".!")) if relation and words[0] in ("my", "our") else None


def _read_post(form: str) -> Reading | None:
    post = _POST.match(form)
    employer = post and _occupation(post[1]) and proper_name(post[2])
    return Reading("employer", employer) if employer else None
