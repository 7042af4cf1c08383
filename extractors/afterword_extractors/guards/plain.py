"""Whether one sentence gives a claim's text, attribute and value with no need of a model's judgement."""

import re
from functools import partial

from afterword.policy import Policy
from afterword.records import Claim
from afterword.times import to_datetime
from afterword_extractors.guards import labels, stated_dates, tokens, voice
from afterword_extractors.guards.restating import restates

# These say more than another statement of the same attribute and value does.
_STRONGER = frozenset(("moved", "loves", "hates", "stand", "prefers", "liebt", "only", "the", "sold", "born"))
_GOES_ON = ([], ["at"], ["to"], ["as"], ["with"], ["since"], ["because"])


def is_restated(claim: Claim, sentence: str, policy: Policy, *, opens: bool) -> bool:
    if voice.is_conditional(sentence) or not labels.value_is_in(claim.value, sentence):
        return False
    asks = voice.is_question(sentence)
    said = partial(restates, sentence=sentence, opens=opens, asks=asks)
    today = to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date()
    undated = stated_dates.before_its_date(claim.text, sentence, today)
    text = tokens.of_claim(undated, claim.subject)
    dated = claim.happened_on is not None or undated != claim.text
    named = bool(re.search(r"\w [A-Z]\w+\W*$", undated))
    restated = said(text, dated=dated, named=named) or (
        not asks and tokens.split(claim.text) == tokens.split(sentence)
    )
    if not (claim.retracts or labels.acts(claim, policy)):
        return restated
    statements = list(labels.statements(claim, policy))
    if restated and any(
        text[: len(each)] == each and text[len(each) :][:1] in _GOES_ON for each in statements
    ):
        return True
    stated = any(said(each, dated="moved" in each) for each in statements)
    return stated and (restated or (text in statements and _STRONGER.isdisjoint(text)))


def keeps_labels(claim: Claim, policy: Policy) -> bool:
    """Whether a doubtful claim's attribute and value may stay on the user's own sentence."""
    sentence, turn = claim.evidence.quote, claim.exchange.rpartition("\n")[2].partition(": ")[2]
    if not labels.value_is_in(claim.value, sentence):
        return False
    if not (claim.retracts or labels.acts(claim, policy)):
        return True
    start = max(turn.find(sentence), 0)
    if voice.is_quoted(turn, (start, start)) or voice.may_be_borrowed(turn[:start], claim.exchange, ""):
        return False
    said = partial(restates, sentence=sentence, opens=False, asks=voice.is_question(sentence))
    return not voice.is_conditional(turn) and any(
        said(each, dated="moved" in each) for each in labels.statements(claim, policy)
    )
