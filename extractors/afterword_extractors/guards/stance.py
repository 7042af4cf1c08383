"""What a user's sentence does: agree, deny, ask, order or suppose.

Yes and no are known in many languages. The rest reads English, and finds nothing elsewhere.
"""

import re

from afterword.text import terms
from afterword_extractors.guards.support import content, words
from afterword_extractors.language import clauses
from afterword_extractors.language.patterns import either, fold
from afterword_extractors.language.tense import is_past

_OPENING = r"\W{0,5}(?:(?:oh|ah|well|um|hm+|haha|actually)\W{1,3})?"
_YES = re.compile(
    _OPENING
    + either(
        """yes yeah yep yup sure correct right exactly indeed absolutely definitely of_course that's_right
        i_(?:am|do|did|have|was)(?=[.,!]|$) oui ouais sí si sim sì ja jah tak ano da igen kyllä joo evet ya
        claro genau да так ναι نعم כן haan vâng"""
    )
    + r"\b|\W{0,5}(?:是|对|對|嗯|没错|はい|ええ|うん|そう|네|예|응|맞|ใช่|हाँ|हां|जी)"
)
_NO = re.compile(
    _OPENING
    + either("no nope nah not never wrong non não nein nee nej nie ne ei nem hayır нет ні όχι لا לא không")
    + r"\b|\W{0,5}(?:不|没有|沒有|いいえ|いや|違|아니|ไม่|नहीं)"
)
_CONFIRMS = re.compile(
    r"\b(?:(?:that|it|this) (?:worked|arrived|fixed|went through|came through)|that's (?:right|correct)"
    r"|(?:got|received|see|have) (?:the|my|a) (?:\w{1,12} )?(?:confirmation|receipt|tickets?|refund))\b"
)
_POINTS_BACK = re.compile(r"\b(?:that|it|this|those|these|them|one|there|both)\b")
_OFFER = re.compile(r"\b(?:(?:shall|should|can|may) i|me to)\b")
_SELF = re.compile(r"\b(?:i|my|we|our|mine)\b")
_QUESTION = re.compile(
    either("how what what's why who where when which is are do does can could would") + r"\b"
)
_SUPPOSING = re.compile(
    r"(?:what if|imagine|suppose|pretend|let's (?:say|pretend|imagine)|hypothetically"
    r"|if i (?:were|had|lived))\b"
)
_REQUEST = re.compile(
    r"(?:(?:please|can you|could you|would you|yes,?|ok,?) ){0,3}"
    r"(book|reserve|order|buy|cancel|send|email|schedule|pay|transfer|renew|delete|submit|file|deploy|refund)\b"
    r"(?! (?:of|(?:\w{1,20} )?(?:is|are|was))\b)"
)
_WISH = re.compile(r"\b(?:ask|want|request|plan|need|wish|intend|look|would|prefer|like)")
_NEGATIONS = frozenset(terms("not never dont doesnt didnt isnt arent wasnt havent hasnt cant cannot wont"))
_NEGATIVE = re.compile(
    r"n't\b|\b(?:no|not|dont|never|cannot|without|used to|quits?)\b|\b(?:former|dislik|hate|detest|avoid|stop)"
)
_LIKES = re.compile(r"\b(?:like|love|enjoy)s?\b")
_DETESTS = re.compile(r"\b(?:hate|detest|dislike|can't stand|cannot stand|(?:don't|do not) (?:like|enjoy))\b")
_OWN_VERB = re.compile(
    r"(?:(?:the user|user|he|she|they|i|also) ){0,2}"
    r"(?:is|has|was|owns|lives|works|likes|loves|hates|takes|uses)\b"
)


def agrees(answer: str) -> bool:
    return bool(_YES.match(fold(answer[:80])))


def denies(answer: str) -> bool:
    return bool(_NO.match(fold(answer[:80])))


def confirms(sentence: str) -> bool:
    """Says that something was done, which mere thanks do not."""
    return bool(_CONFIRMS.search(fold(sentence)))


def points_back(sentence: str) -> bool:
    folded = fold(sentence)
    return bool(_POINTS_BACK.search(folded) and _SELF.search(folded))


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟", "か。"))


def is_offer(question: str) -> bool:
    return bool(_OFFER.search(fold(question)))


def states_nothing(sentence: str) -> bool:
    """A supposition, or a question in which the user does not appear."""
    folded = fold(sentence)
    impersonal = is_question(sentence) and _QUESTION.match(folded) and not re.search(r"\bme\b", folded)
    return bool(_SUPPOSING.match(folded) or (impersonal and not _SELF.search(folded)))


def only_requested(text: str, sentence: str) -> bool:
    """Whether the claim reports as done what the sentence only asks for."""
    request = _REQUEST.match(fold(sentence))
    return bool(request and words(request[1]) <= words(text) and not _WISH.search(fold(text)))


def only_asserts(value: str, sentence: str) -> bool:
    """Whether the sentence is a bare "I live in X", which retracts nothing about X."""
    folded = fold(sentence)
    plain = (
        _SELF.match(folded)
        and not is_negative(folded)
        and not is_past(folded)
        and not _DETESTS.search(folded)
    )
    return bool(plain and value and content(sentence) == content(value))


def contradicts(text: str, sentence: str) -> bool:
    """Whether a positive claim rests on clauses that all say the opposite."""
    claim = fold(text)
    stems = terms(claim)
    if not stems or is_negative(claim) or not is_negative(sentence):
        return False
    relevant = [clause for clause in clauses.NEGATIONS.split(fold(sentence)) if stems[-1] in terms(clause)]
    return bool(relevant) and all(_opposes(claim, stems, clause) for clause in relevant)


def _opposes(claim: str, stems: list[str], clause: str) -> bool:
    if _LIKES.search(claim) and _DETESTS.search(clause):
        return True
    said = terms(clause.replace("no longer", "not"))
    first = next(index for index, stem in enumerate(said + stems) if stem in stems)
    return 0 < first < len(said) and said[first - 1] in _NEGATIONS


def is_negative(text: str) -> bool:
    return bool(_NEGATIVE.search(fold(text)))


def opens_a_fact(clause: str) -> bool:
    """Whether a clause of a claim has a verb of its own, unlike the last item of a list."""
    return bool(_OWN_VERB.match(fold(clause)))
