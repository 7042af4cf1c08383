"""Finds the sentences that a speaker says in their own voice.

Code, quotations, pasted text, what a harness adds, suppositions and questions are left out. No sentence is longer than
`MAX_CHARS`, which bounds the work of every pattern that reads one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from afterword_extractors.builtin.casing import is_name

MAX_CHARS = 600
_REDACTED = "[redacted"

Span = tuple[int, int]

_FOREIGN_BLOCK = re.compile(
    r"""
    # Code or a long quotation, with any line that introduces it.
    (?:(?<![^\n.!?])[^\n.!?]{0,120}:[ \t]*\n\s{0,4}(?=```|\"\"\"|>))?
    (?:```.*?(?:```|\Z)|\"\"\".*?(?:\"\"\"|\Z)|^[ \t]{0,8}>[^\n]*)
    # An element that a harness adds. One that is named for the user's message loses only its tags.
    | </?[\w-]{0,20}(?:user|human|query|question|input|prompt)(?:[_-](?:message|text))?>(?<!system.prompt>)
    | <(?P<tag>[a-z][\w:-]{0,40})(?:\s[^<>]{0,500})?>(?:(?!<(?P=tag)[\s>]).)*?</(?P=tag)>
    # A stamp or a note in brackets, at the start of a line.
    | ^[ \t]{0,8}\[(?!redacted)(?:[^\[\]]|\[[^\[\]]{0,200}\])*+\](?!\()
    """,
    re.S | re.M | re.I | re.VERBOSE,
)
_QUOTATION = re.compile(
    r"\"[^\"]{1,2000}\"|“[^“”]{1,2000}”|`[^`\n]{1,300}`|"
    r"(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,300}['’](?!\w)"
)
_SENTENCE_END = re.compile(
    r"\n|(?<![.!?…])(?<!\b[A-HJ-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|vs))"
    r"(?<!\b(?:Mrs|e\.g|i\.e))[.!?…]+[\"”')]?(?=\s)"
)
_PIECE = re.compile(rf"\S.{{0,{MAX_CHARS - 1}}}(?!\S)|\S{{1,{MAX_CHARS}}}")

DOCUMENT = (
    r"e-?mail|message|letter|text|bio|post|review|story|essay|poem|paragraph|passage|article|transcript"
    r"|draft|script|lyrics|sentence|note|profile|dialogue|excerpt|comment|example|template"
)
_PASTE_FOLLOWS = re.compile(
    r"\b(?:translate|proofread|rewrite|rephrase|paraphrase|summari[sz]e|wrote|writes|says|said|reads|sent me"
    rf"|(?:edit|fix|correct|check|improve) (?:this|the)"
    rf"|summary|conversation|(?:{DOCUMENT})s?)\b(?<!^note)(?<!side note)(?<!quick note)"
    r"[^:\n.]{0,60}:(?!\S)"
    r"|\b(?:translate|proofread|rewrite|rephrase|paraphrase|summari[sz]e) (?:this|the following)\b"
    r"|^(?:dear [\w .]{1,30},$|(?:from|subject): |-{2,12} ?(?:forwarded|original))",
    re.I | re.M,
)
_SUPPOSES = re.compile(
    r"(?:(?:let['’]?s|just|now|please) )?"
    r"(?:imagine|suppose|supposing|assume|pretend|hypothetically|what if)\b"
    r"|(?:let['’]?s say|say (?:that )?I|in (?:my|this|the) (?:story|novel|game|campaign|dream|scenario))\b"
    r"|for the sake of argument|write (?:\w+ ){1,6}(?:as if|from the (?:perspective|point of view))",
    re.I,
)
_UNREAL = re.compile(r"(?:if|unless|even if|I wish|I dreamt|I dreamed|in theory|had I|were I)\b", re.I)
_SPEAKER_LABEL = re.compile(r"(?!(?:My|Our|I) )\w{1,20}(?: \w{1,20})?: ")
_LEAD_IN = re.compile(
    r"[-*•–—\s]+|\d{1,2}[.)] "
    r"|(?:(?!\b(?:I|my|we)\b)[^.]){0,80}?\b(?:speaking|talking) of [^,;:]{1,80}[,;:]"
    r"|(?:by the way|btw|fyi|anyway|actually|honestly|oh|ah|um+|hmm+|wow|lol|haha|yeah|yep|yup|and|but|so"
    r"|also|plus|(?:please )?(?:remember|note|keep in mind) that)\b(?! far| many| much)[,:!]?(?= )"
    r"|(?:you know(?: what)?|well|yes|no|nope|ok|okay|sure"
    r"|right|sorry|oops|wait|no wait|thanks|thank you|look"
    r"|(?:hi|hey|hello|thanks)(?: \w{1,20})?|guess what|incidentally|to be honest|tbh|just so you know"
    r"|for (?:context|the record|reference|what it['’]s worth)|(?:quick |side )?(?:update|note)|correction"
    r"|background|context|about me|reminder|important"
    r"|(?:good|big|bad) news|fun fact|ps|remember|I mean|if it (?:helps|matters)|that reminds me"
    r"|on (?:a|another|that) [\w ]{0,20}note|definitely|absolutely|exactly|of course|scratch that|my bad"
    r"|(?:that|it)(?:['’]s| is| sounds| makes| really is) (?:(?!\b(?:I|my|we|our|me)\b)[^,;]){1,40})"
    r"(?:[,;:!]| ?[-–—] )",
    re.I,
)
_ASKS = (
    r"(?:what|which|how|where|when|why|who)(?:['’]s)?\b"
    r"(?! I\b| we\b| my\b)|any (?:\w+ )?(?:ideas|tips|advice|sugg|rec)"
    r"|(?:can|could|would|will|should|do|does|did|is|are|have|has|am) (?:you|I|we|it|there|that|this|my)\b"
)
_QUESTION = re.compile(_ASKS, re.I)
_QUESTION_AFTER = re.compile(rf"(?:[,;:]| ?[-–—]| so) (?:so |and |but )?(?:{_ASKS})", re.I)
_PREMISE = r"(?:since|because|as|given(?: that)?|considering(?: that)?|now that) (?=I\b|my\b|we\b)"
_PREMISE_FIRST = re.compile(_PREMISE, re.I)
_PREMISE_LAST = re.compile(rf", (?:especially )?{_PREMISE}", re.I)
_SECRET_BORDER = re.compile(r"[,;] (?:and |but )?| (?:and|but|with|using|[-–—]) ")


@dataclass(frozen=True)
class Sentence:
    text: str
    """A span of the turn, with no lead-in."""
    start: int
    lead_in: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def hide_quotations(text: str) -> str:
    """The text at the same length, with filler between quotation marks."""
    return _QUOTATION.sub(_filler, text)


def _filler(quotation: re.Match[str]) -> str:
    inner = quotation[0][1:-1]
    return '"' + "_" * (len(inner) - 1) + ("." if inner[-1] in ".!?" else "_") + '"'


def all_sentences(content: str) -> Iterator[Sentence]:
    """Each sentence outside code and block quotes, with its quotations hidden."""
    prose = hide_quotations(_FOREIGN_BLOCK.sub(lambda block: "\n" * len(block[0]), content))
    for start, end in _spans(prose):
        begin = _after_lead_in(prose, start, end)
        yield Sentence(prose[begin:end], begin, content[start:begin])


def spoken(content: str) -> Iterator[Sentence]:
    """The speaker's own sentences, questions included, up to the first paste or supposition."""
    quoted_until, has_lines = 0, "\n" in content.strip()
    for said in all_sentences(content):
        if _SUPPOSES.match(said.text) or _PASTE_FOLLOWS.search(said.text):
            return
        if label := _SPEAKER_LABEL.match(said.text):
            # "Problem: ..." heads one sentence. A name, or any label in a transcript, heads its line.
            is_speaker = is_name(label[0].split()[0].rstrip(":")) or has_lines
            line_end = content.find("\n", said.start) if is_speaker else said.end
            quoted_until = max(quoted_until, len(content) if line_end < 0 else line_end)
        if said.start >= quoted_until and not _UNREAL.match(said.text):
            yield said


def own_sentences(content: str) -> Iterator[Sentence]:
    """Exact spans of the turn, with no question or secret."""
    for said in spoken(content):
        first, last = _without_question(said.text)
        for left, right in _without_secrets(said.text[first:last]):
            at = said.start + first + left
            if text := content[at : at + right - left].rstrip(" ,;:-–—"):
                yield Sentence(text, at, said.lead_in)


def is_question(clause: str) -> bool:
    return _QUESTION.match(clause) is not None


def _spans(prose: str) -> Iterator[tuple[int, int]]:
    start = 0
    for end in [*(found.end() for found in _SENTENCE_END.finditer(prose)), len(prose)]:
        for piece in _PIECE.finditer(prose, start, end):
            yield piece.start(), piece.start() + len(piece[0].rstrip())
        start = end


def _after_lead_in(prose: str, start: int, end: int) -> int:
    while lead_in := _LEAD_IN.match(prose, start, end):
        start = lead_in.end()
    return start


def _without_question(said: str) -> tuple[int, int]:
    """The span that states something: all of a statement, or the premise of a question."""
    asks = said.rstrip('!.)"').endswith("?")
    if _QUESTION.match(said):
        premise = _PREMISE_LAST.search(said)
        return (premise.end(), len(said.rstrip("?!"))) if premise else (0, 0)
    if not asks:
        return 0, len(said)
    question = _QUESTION_AFTER.search(said)
    opening = _PREMISE_FIRST.match(said)
    return (opening.end() if opening else 0, question.start()) if question else (0, 0)


def _without_secrets(said: str) -> Iterator[tuple[int, int]]:
    """The runs of clauses that hold no redaction mark."""
    if _REDACTED not in said:
        yield 0, len(said)
        return
    borders = [border.span() for border in _SECRET_BORDER.finditer(said)]
    run_start = run_end = start = 0
    for end, following in [*borders, (len(said), len(said))]:
        if _REDACTED in said[start:end]:
            yield run_start, run_end
            run_start = run_end = following
        else:
            run_end = end
        start = following
    yield run_start, run_end
