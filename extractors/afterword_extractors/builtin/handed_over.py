"""Finds text that a user hands over to be worked on. Its "I" is not the speaker, or not one to rely on."""

from afterword_extractors.builtin.phrasing import POLITELY, pattern
from afterword_extractors.builtin.sentences import DOCUMENT, Span, all_sentences

_TAIL_CHARS = 300
_WRITING = r"(?:grammar|spelling|punctuation|typos?|mistakes|wording|phrasing|english|tone)"
_AT_HAND = rf"(?:this|these|it|the (?:following|above|below))(?: (?:{DOCUMENT})s?)?"
_ENDS = r"(?= ?(?:[,.:;!?–—-]|$)| (?:please|pls|plz|for|in|into|to|and|so|up|a bit|below|here|of)\b)"
_HANDS_OVER = pattern(
    rf"(?:^|(?<=[,;] )){POLITELY}(?:"
    # These verbs can only be done to a text, so they need no object.
    r"(?:proof-?read|rewrite|rephrase|reword|paraphrase|translate|summari[sz]e|spell-?check|copy-?edit)"
    rf"(?: {_AT_HAND})?"
    r"|(?:fix|correct|check|edit|improve|polish|shorten|simplify|review|tidy|clean)(?: up)? "
    rf"(?:(?:(?:the|my|any|for) )?{_WRITING}|{_AT_HAND}|(?:the|my) (?:{DOCUMENT})s?)"
    rf"|make {_AT_HAND} (?:sound |read )?(?:(?:more|less) \w+|\w+er|formal|polite|natural|professional)"
    rf"|(?:is|does) (?:{_AT_HAND}|(?:the|my) {_WRITING}) (?:sound )?"
    r"(?:correct|right|ok|okay|natural|grammatical\w*)(?: english| correct)?"
    rf"|{_WRITING} check"
    rf"){_ENDS}"
)
_NAMES_THE_TEXT = pattern(rf"\b(?:this|these|above|{_WRITING})\b")
_NAMES_ANOTHER = pattern(rf"\b(?:my|the|this) (?:\w+ )?(?:{DOCUMENT})")
_ASKS_FOR_TEXT = pattern(
    rf"\b(?:paste (?:it|them|away)\b|(?:paste|send|share)(?: me| over)? (?:the|your) (?:\w+ )?(?:{DOCUMENT}))"
    r"[^.!?]*[.!?]*$"
)


def handed_over(content: str, asked: str) -> Span | None:
    """The part of a user's turn that is such text. `asked` is the assistant's turn before it, if any."""
    if _ASKS_FOR_TEXT.search(asked.strip()[-_TAIL_CHARS:]):
        return 0, len(content)
    for sentence in all_sentences(content):
        if not (request := _HANDS_OVER.search(sentence.text)):
            continue
        nothing_follows = len(content[sentence.start + request.end() :].split()) <= 2
        if nothing_follows and _NAMES_THE_TEXT.search(request[0]) and not _NAMES_ANOTHER.search(request[0]):
            return 0, len(content)
        return sentence.start + request.start(), len(content)
    return None
