"""Rules for facts that have stopped being true."""

from afterword_extractors.builtin.phrasing import (
    LONG_AGO,
    Reading,
    Rule,
    first_reading,
    head_phrase,
    pattern,
    with_subject,
)
from afterword_extractors.builtin.profile import (
    DIETS,
    known_place,
    organisation,
    place,
    proper_name,
    read_profile,
    short_phrase,
)
from afterword_extractors.builtin.vocabulary import TOOLS

_DENIALS = [
    (pattern(source), present)
    for source, present in [
        (r"(I|we) (?:am|are) no longer (.+)", r"\1 am \2"),
        (r"(I|we) (?:am|are) not (.+?),? anymore\b.*", r"\1 am \2"),
        (r"(I|we) used to be (.+)", r"\1 am \2"),
        (r"(I|we) (?:no longer|used to) (.+)", r"\1 \2"),
        (r"(I|we) do not (.+?),? anymore\b.*", r"\1 \2"),
        (r"(I|we)(?: have)? (?:stopped|quit|gave up|given up) being (.+)", r"\1 am \2"),
        (r"(I|we)(?: have)? stopped (\w+ing\b.*)", r"\1 \2"),
    ]
]
_NOT_A_HABIT = pattern(
    r"(?:think|believe|wonder|know|understand|feel|say|want|need|care|see|get|remember|mind|can|have to|trust"
    r"|never|am (?:sure|able|so|worried|confused)|like|dislike|love|enjoy|hate)\b"
)
_LIGHT_VERB = pattern(
    r"^(?:am|have|has|having|owns?|keeps?|plays?|playing|do"
    r"|doing|go(?:es|ing)?(?: to)?|uses?|using|takes?|taking"
    r"|drives?|drinks?|drinking|eats?|eating) (?=\w)"
)


def habit(rest: str) -> str:
    """The object of a habit: "tennis" of "play tennis on Sundays"."""
    return "" if _NOT_A_HABIT.match(rest) else short_phrase(_LIGHT_VERB.sub("", rest))


def _workplace(rest: str) -> str:
    name = proper_name(rest)
    return "" if known_place(rest) or name.lower() in TOOLS or "'" in name else name


_I = r"(?:I|we)(?: have)?"
_RULES = [
    Rule("employer", rf"{_I} (?:left|quit|lost) my (?:job|role|position) (?:at|with) (.+)", organisation),
    Rule(
        "employer",
        r"I (?:was |got |have been )?(?:laid off|fired|resigned|retired) (?:from|by) (.+)",
        organisation,
    ),
    Rule("employer", r"I(?: have)? (?:left|quit) (.+)", _workplace),
    Rule("home", rf"{_I} moved (?:away from|out of) (.+)", place),
    Rule("diet", rf"I am not (?:an? )?({DIETS})(?:[,.!]|$)", str.lower),
    Rule("allergy", r"I am not allergic to (.+)", head_phrase),
    Rule("habit", rf"{_I} (?:gave up|given up|quit) (?!on )(.+)", habit),
    Rule("owns", rf"{_I} (?:sold|gave away|got rid of|cancell?ed) (?:my|our) (.+)", short_phrase),
]
_LEFT_FOR = pattern(
    r"(?:I(?: have)? (?:left|quit) .{1,60}?,? for|.{1,90}? (?:to join|and joined|to work (?:at|for))) (.+)"
)


def read_ending(form: str) -> Reading | None:
    """A retraction always has an attribute: without one it would also close facts about other people."""
    if LONG_AGO.search(form):
        return None
    form = with_subject(form)
    for rule, present in _DENIALS:
        if found := rule.fullmatch(form):
            return negated(found.expand(present))
    ended = first_reading(_RULES, form)
    return ended._replace(retracts=True) if ended else None


def negated(present: str) -> Reading | None:
    """The retraction of a statement in plain form."""
    if reading := read_profile(present, present):
        return reading._replace(retracts=True, adds=False)
    value = habit(present.partition(" ")[2])
    return Reading("habit", value, retracts=True) if value else None


def read_new_employer(form: str) -> Reading | None:
    """The Y of "left X for Y"."""
    found = _LEFT_FOR.match(with_subject(form))
    name = _workplace(found[1]) if found else ""
    return Reading("employer", name) if name else None
