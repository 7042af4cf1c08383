"""Whether one sentence gives a claim's text, attribute and value with no need of a model's judgement."""

import re
from functools import partial

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim
from afterword.times import to_datetime
from afterword_extractors.guards import labels, stated_dates, tokens, voice
from afterword_extractors.guards.restating import restates

# These say more than another statement of the same attribute and value does.
_STRONGER = frozenset(("moved", "loves", "hates", "stand", "prefers", "born"))
_GOES_ON = frozenset(("at", "to", "as", "since"))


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
    if restated and text[0] == tokens.SELF and not (claim.retracts or labels.has_statements(claim, policy)):
        return labels.value_is_in(claim.value, claim.text)
    statements = list(labels.statements(claim, policy))
    if restated and any(
        text[: len(each)] == each and _GOES_ON.issuperset(text[len(each) :][:1]) for each in statements
    ):
        return True
    stated = any(said(each, dated="moved" in each) for each in statements)
    return stated and (restated or (text in statements and _STRONGER.isdisjoint(text)))


def with_own_labels(claim: Claim, policy: Policy) -> Claim:
    """A doubtful claim with only the attribute and value that the user's own sentence gives.

    "I moved to nyc" gives a home, whatever the model called it. "I am a mess" gives no job.
    """
    values = [claim.value]
    reworded = not labels.value_is_in(claim.value, claim.evidence.quote)
    if reworded and claim.attribute in policy.one_value_attributes and claim.attribute != "job":
        last = re.findall(r"[\w'-]+", claim.evidence.quote)[-3:]
        values += [" ".join(last[start:]) for start in reversed(range(len(last)))]
    given = (each for value in values if _keeps_labels(each := replace(claim, value=value), policy))
    return next(given, replace(claim, attribute="", value="", retracts=False))


def _keeps_labels(claim: Claim, policy: Policy) -> bool:
    sentence, turn = claim.evidence.quote, claim.exchange.rpartition("\n")[2].partition(": ")[2]
    if not labels.value_is_in(claim.value, sentence):
        return False
    if not (claim.retracts or labels.acts(claim, policy)):
        return True
    if voice.is_borrowed_in(claim.exchange, sentence):
        return False
    said = partial(restates, sentence=sentence, opens=False, asks=voice.is_question(sentence))
    return not voice.is_conditional(turn) and any(
        said(each, dated="moved" in each) for each in labels.statements(claim, policy)
    )
