"""Picks the durable statements out of a window."""

import re

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.ports import Consent, Embedder, Findings
from afterword.records import USER, Evidence, Window
from extractors.builtin.statements import read_statement
from extractors.guards import vet

_FIRST_PERSON = re.compile(r"\b(?:I|my|we|our|call me)\b", re.I)


def _statements(content: str) -> list[str]:
    sentences = re.split(r"(?<=[.!?])\s+", content)
    return [each for each in sentences if _FIRST_PERSON.search(each) and not each.endswith("?")]


class BuiltinExtractor:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        findings = Findings(model="builtin", prompt_version="rules")
        for position, turn in enumerate(window.turns):
            for quote in _statements(turn.content) if turn.role == "user" else ():
                evidence = Evidence(
                    turn.id, quote, turn.said_us, turn.sent_us, window.session_id, turn.turn_id, position
                )
                for claim in read_statement(quote, evidence, turn.name or USER):
                    try:
                        findings.claims.append(vet(claim, policy, zone_minutes=turn.zone_minutes))
                    except Rejected as refusal:
                        findings.counts[f"refused:{refusal.reason}"] += 1
        return findings

    async def worth_reading(self, window: Window) -> bool:
        said = [turn.content for turn in window.turns if turn.role == "user"]
        return any(not content.isascii() or _statements(content) for content in said)
