"""Applies the guards and the tenant's policy to what any extractor found. No claim leaves the stage without it.

The built-in extractor gives the user's own sentences. A model's or a plug-in's claim is checked against the whole
window, and its speaker, quote, times and session are taken from the turn that it rests on.
"""

from collections import Counter
from dataclasses import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.ports import Findings
from afterword.records import Claim, Window
from afterword_extractors.builtin.forgetting import off_record
from afterword_extractors.guards.evidence import EvidenceCheck
from afterword_extractors.guards.style import separated
from afterword_extractors.guards.vetting import vet
from afterword_streams.intake.redaction import redact

MAX_CLAIMS = 200


def guarded(findings: Findings, window: Window, policy: Policy) -> Findings:
    """The claims that may be stored, with a `refused:<reason>` count for each of the others."""
    record, claims, counts = EvidenceCheck(window, policy), [], Counter(findings.counts)
    reworded = bool(policy.model or policy.extractor)
    refusals, turn_ids = [], {turn.id for turn in window.turns}
    for number, claim in enumerate(findings.claims):
        try:
            if reworded and number >= MAX_CLAIMS:
                raise Rejected("too_many", "the extractor gave too many claims for one window")
            claim = record.checked(claim) if reworded else record.quoted(claim)
            if reworded and _is_off_record(claim, window):
                raise Rejected("off_record", "the user asked that this not be remembered")
            if policy.extractor and _holds_a_secret(claim):
                raise Rejected("secret", "this gives a password or a key")
            for part in separated(claim, policy):
                claims.append(vet(part, policy, zone_minutes=claim.evidence.zone_minutes))
        except Rejected as refusal:
            counts[f"refused:{refusal.reason}"] += 1
            if number < MAX_CLAIMS and claim.evidence.event_id in turn_ids:
                refusals.append((claim.evidence.event_id, refusal.reason))
    if all(claim.recap == "chat" or claim.forgets for claim in claims):
        claims = [claim for claim in claims if claim.forgets]  # A chat with nothing in it gets no summary.
    if reworded:
        claims = sorted(dict.fromkeys(claims), key=lambda claim: claim.evidence.position)
    skipped = None if claims else findings.skipped
    return replace(findings, claims=claims, counts=counts, skipped=skipped, refusals=refusals)


def _is_off_record(claim: Claim, window: Window) -> bool:
    """A model is told to skip such facts, in any language. This catches its slips in English."""
    content = window.turns[claim.evidence.position].content
    request = None if claim.forgets or claim.retracts else off_record(content)
    return bool(request and content.find(claim.evidence.quote) + len(claim.evidence.quote) > request.span[0])


def _holds_a_secret(claim: Claim) -> bool:
    """The window is redacted already, but a plug-in may have read more than the window."""
    return any(redact(text) != text for text in (claim.text, claim.attribute, claim.value))
