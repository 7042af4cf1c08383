"""An imported memory is redacted and guarded like any other. The file's word counts for nothing here."""

import dataclasses

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import USER, Claim, Evidence
from afterword.times import DAY
from afterword_core.labels import as_pairs
from afterword_core.rules.imports import Imported
from afterword_core.style import STYLES
from afterword_extractors.guards.vetting import MAX_TEXT_CHARS, vet
from afterword_streams.intake.formats.event import Event, prepare
from afterword_streams.intake.formats.values import as_text

_MAX_LABEL_CHARACTERS = 200


def vetted(memory: Imported, policy: Policy, *, keep_approvals: bool) -> Imported:
    """The memory as it may be stored. Raises `Rejected` as `vet` does, for its text or for any of its quotes."""
    sources = [_cleaned_source(each) for each in memory.sources]
    given = _cleaned_claim(memory.claim)
    each_source = [
        vet(replace(given, evidence=each), policy, zone_minutes=each.zone_minutes) for each in sources
    ]
    claim = replace(each_source[0], held=next((each.held for each in each_source if each.held), None))
    if given.cites:
        claim = replace(claim, evidence=given.evidence, cites=tuple(sources))
    if memory.status:
        claim = replace(
            claim, happened_on=given.happened_on and claim.happened_on, expires_us=_expiry(memory, policy)
        )
    was_served = keep_approvals and not given.held
    if was_served and memory.for_one_member:
        claim = replace(claim, held=None)
    needs_approval = claim.held or (memory.scope.group and claim.attribute in STYLES)
    return dataclasses.replace(
        memory,
        claim=claim,
        sources=sources,
        model=cleaned_text(memory.model)[:_MAX_LABEL_CHARACTERS],
        prompt_version=cleaned_text(memory.prompt_version)[:_MAX_LABEL_CHARACTERS],
        approved=was_served and bool(needs_approval) and not memory.for_one_member,
    )


def cleaned_text(text: str) -> str:
    """Raises `Rejected` if it is longer than a `remember` may be."""
    return _prepared(Event(content=as_text(text), type="remember")).content or "" if text.strip() else ""


def _prepared(event: Event) -> Event:
    event.tenant_id = event.user_id = "import"
    prepare(event)
    return event


def _cleaned_claim(claim: Claim) -> Claim:
    text, value = cleaned_text(claim.text), cleaned_text(claim.value)
    # A secret that was known by the words around it is not known in the value, which stands alone.
    if value in claim.text and value not in text:
        value = ""
    subject, attribute = cleaned_text(claim.subject) or USER, cleaned_text(claim.attribute)
    return replace(claim, text=text, value=value, subject=subject, attribute=attribute)


def _cleaned_source(source: Evidence) -> Evidence:
    turn = Event(session_id=source.session_id or "import", turn_id=source.turn_id, role="user")
    turn.content, turn.memory_tags = as_text(source.quote), dict(source.tags) or None
    turn = _prepared(turn)
    return replace(source, quote=(turn.content or "")[:MAX_TEXT_CHARS], tags=as_pairs(turn.memory_tags))


def _expiry(memory: Imported, policy: Policy) -> int | None:
    """The export's, which took all its sources into account, unless this tenant keeps that kind for less long."""
    days = None if memory.claim.retracts else policy.lifetime_days.get(memory.claim.kind)
    ends = memory.claim.expires_us, memory.sources[-1].said_us + round(days * DAY) if days else None
    return min((each for each in ends if each is not None), default=None)
