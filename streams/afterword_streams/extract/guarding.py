"""Applies the guards and the tenant's policy to what any extractor found. No claim leaves the stage without it.

The built-in extractor gives the user's own sentences. A model's or a plug-in's claim is checked against the whole
window, and its speaker, quote, times and session are taken from the turn that it rests on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Claim, Window
from afterword_extractors.guards import off_record
from afterword_extractors.guards.evidence import EvidenceCheck
from afterword_extractors.guards.style import separated
from afterword_extractors.guards.vetting import vet
from afterword_extractors.router import extract_together
from afterword_streams.intake.redaction import redact, without_answers

MAX_CLAIMS = 200
_TASK_REPLY_CHARS = 120


async def read(
    extractor: Extractor, windows: Sequence[Window], policy: Policy, consent: Consent
) -> list[Findings]:
    """The guarded findings of each window. The extractor sees no secret answer, and nothing that is off the record."""
    shown = [off_record.on_record(without_answers(window)) for window in windows]
    found = await extract_together(extractor, [window for window, _ in shown], policy, consent)
    results = []
    for findings, (window, requests) in zip(found, shown, strict=True):
        kept = guarded(findings, window, policy)
        results.append(replace(kept, claims=[*kept.claims, *requests], skipped=None) if requests else kept)
    return results


def guarded(findings: Findings, window: Window, policy: Policy) -> Findings:
    """The claims that may be stored, with a `refused:<reason>` count for each of the others."""
    record, claims, counts = EvidenceCheck(window, policy), [], Counter(findings.counts)
    reworded = bool(policy.model or policy.extractor)
    refusals, turn_ids = [], {turn.id for turn in window.turns}
    withheld = off_record.reported(window, findings.claims[:MAX_CLAIMS])
    for number, claim in enumerate(findings.claims):
        if off_record.is_request(claim):
            continue
        try:
            if reworded and number >= MAX_CLAIMS:
                raise Rejected("too_many", "the extractor gave too many claims for one window")
            claim = record.checked(claim) if reworded else record.quoted(claim)
            if claim.evidence.position in withheld.starts and not claim.forgets:
                raise Rejected("off_record", "the user asked that this not be remembered")
            if policy.extractor and _holds_a_secret(claim):
                raise Rejected("secret", "this gives a password or a key")
            for part in separated(claim, policy):
                claims.append(vet(part, policy, zone_minutes=claim.evidence.zone_minutes))
        except Rejected as refusal:
            counts[f"refused:{refusal.reason}"] += 1
            if number < MAX_CLAIMS and claim.evidence.event_id in turn_ids:
                refusals.append((claim.evidence.event_id, refusal.reason))
    claims += withheld.requests
    refusals += [(window.turns[position].id, off_record.WITHHELD) for position in withheld.starts]
    if all(claim.recap == "chat" or claim.forgets for claim in claims) and not _holds_a_task(window):
        claims = [claim for claim in claims if claim.forgets]  # A chat with nothing in it gets no summary.
    if reworded:
        claims = sorted(dict.fromkeys(claims), key=lambda claim: claim.evidence.position)
    skipped = None if claims else findings.skipped
    return replace(findings, claims=claims, counts=counts, skipped=skipped, refusals=refusals)


def _holds_a_task(window: Window) -> bool:
    """Greetings and thanks get short replies. Whether a longer exchange was of any use is the model's to say."""
    return any(turn.role == "assistant" and len(turn.content) >= _TASK_REPLY_CHARS for turn in window.turns)


def _holds_a_secret(claim: Claim) -> bool:
    """The window is redacted already, but a plug-in may have read more than the window."""
    return any(redact(text) != text for text in (claim.text, claim.attribute, claim.value))
