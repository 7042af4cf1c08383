"""An extractor that remembers which plan a customer says they are on."""

import re

from afterword.policy import Policy
from afterword.ports import Consent, Findings
from afterword.records import Claim, Window

PLAN = re.compile(r"\b(?:I am|I'm|we are|we're) on the (\w+) plan\b", re.IGNORECASE)


class PlanExtractor:
    version = "1"

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        # It need not ask who spoke: Afterword refuses a claim that quotes the assistant.
        claims = [
            Claim(
                match[0],
                window.cite(position, match[0]),
                attribute="plan",
                value=match[1],
            )
            for position, turn in enumerate(window.turns)
            for match in PLAN.finditer(turn.content)
        ]
        return Findings(claims)
