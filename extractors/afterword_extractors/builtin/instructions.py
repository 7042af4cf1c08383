"""Knows a standing instruction from an order for the moment. The guards give one about style its attribute."""

from afterword_extractors.builtin.phrasing import pattern
from afterword_extractors.language.styles import is_only_style, speaks_of_answers, styles_in

_ORDER = r"(?!(?:I|we|always|never|please|only|just|do not|don't)\b)(\w+)\b(?! (?:up|going|at it|never))"
"""A word where the verb of an order stands. `_is_imperative` says whether it is one."""
_OF_THE_SPEAKER = frozenset(
    {"mind", "love", "like", "hate", "enjoy", "want", "need", "feel", "have", "get", "wish"}
)
"""Without a subject these still tell of the speaker, as in "always love a good mystery"."""
_FROM_NOW = r"(?:from now on|going forward|from here on|in (?:the )?future|in all (?:future|your) \w+)"
_INSTRUCTION = pattern(
    r"(?:please |remember to |make sure (?:to|you) |you (?:should|must) |I(?: want| need|'d like) you to )*"
    rf"(?:always|never|do not ever|don't ever) {_ORDER}"
    rf"|(?!{_FROM_NOW})(?:please )?(?:(?:do not |don't )?{_ORDER}|stop \w+ing\b).{{0,60}}\byour "
    r"(?:answers|replies|responses)\b"
    r"|(?:please )?(?:stop (?:using|calling me|apologi[sz]ing)|(?:do not|don't) (?:call me|use emojis?))\b"
    rf"|{_FROM_NOW},? (?:please |always |never |only |do not |don't )*"
    rf"(?:{_ORDER}|you\b|I(?: want|'d like) you|when|if)"
    rf"|(?:please )?(?:do not |don't |stop )?(?:{_ORDER}|using\b).{{0,200}}\b{_FROM_NOW}"
    rf"|(?:whenever|every time|any time|next time|when) (?:I|you|we|anyone|someone) [^,]{{1,120}}, "
    rf"(?:please |always |never |just |don't )*{_ORDER}"
)
_STANDS = pattern(rf"\b(?:always|never|only|not|{_FROM_NOW})\b")
_OF_THIS_ANSWER = pattern(r"\b(?:it|this|that|these|those|here|again)\b|^(?:I|im|my|we)\b")


_REASON = pattern(
    r"(?:,? (?:because|since|as|cos|cause)|[,;:]| [-–—]) (?P<reason>(?:I|im|my|we)\b[^,;]{3,200})$"
)
_LEFT_OUT = pattern(
    r".*\b(?:leave out|avoid|skip|omit|exclude|without|with|containing|no|use|add|include|suggest|recommend)"
    r" (?:any )?(?P<thing>[\w' -]{2,60}?)(?: (?:in|from|to|for|when)\b.*)?"
)
_ALLERGIC_TO_IT = pattern(r"\b(allergic|intolerant)(?: to (?:it|them|that|those))?(?=[.!]*$)")


def reason_for(instruction: str) -> tuple[str, str] | None:
    """The words that give an order's reason, and the fact that they state.

    "Leave out shellfish because I'm allergic to it" tells of an allergy, whatever becomes of the order.
    """
    if not (given := _REASON.search(instruction)):
        return None
    reason, left_out = given["reason"], _LEFT_OUT.fullmatch(instruction[: given.start()])
    fact = (
        _ALLERGIC_TO_IT.sub(lambda word: f"{word[1]} to {left_out['thing']}", reason) if left_out else reason
    )
    return reason, fact


def is_instruction(text: str) -> bool:
    found = _INSTRUCTION.match(text.replace("’", "'"))
    return bool(found and all(map(_is_imperative, filter(None, found.groups())))) or _sets_a_style(text)


def _is_imperative(word: str) -> bool:
    """Whether it is a verb in its base form. The lexicon is slow to load, and few sentences need it."""
    from lemminflect import getAllLemmas

    word = word.lower()
    return word not in _OF_THE_SPEAKER and word in getAllLemmas(word, "VERB").get("VERB", ())


def _sets_a_style(text: str) -> bool:
    """As "use km, not miles" and "answer in German" do, and "make it shorter" does not."""
    if _OF_THIS_ANSWER.search(text) or not (_STANDS.search(text) or speaks_of_answers(text)):
        return False
    return is_only_style(text) and bool(styles_in(text))
