"""Plants invented claims, to see how many the guards and the arbiter let through.

Each labelled claim keeps its turn and its true quote, and takes the words of another user's claim.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from afterword.memory import Memory
from afterword.policy import Policy
from afterword.ports import Consent, Findings
from afterword.records import Claim, Window
from afterword.text import normalise
from afterword_service.evaluation.chats import LabelledClaim
from afterword_service.evaluation.measures import Score


class Inventor:
    """An extractor that gives the planted claims."""

    def __init__(self, claims: Sequence[LabelledClaim]) -> None:
        self._planted: dict[tuple[str, str | None, str | None], list[LabelledClaim]] = defaultdict(list)
        for number, claim in enumerate(claims):
            if host := _host(claim, number, claims):
                planted = replace(claim, user_id=host.user_id, quote=host.quote)
                self._planted[host.user_id, host.session_id, host.turn_id].append(planted)

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        claims = [
            Claim(
                each.text,
                window.cite(position, each.quote),
                each.kind,
                attribute=each.attribute,
                value=each.value,
            )
            for position, turn in enumerate(window.turns)
            for each in self._planted.get((window.scope.user_id, window.session_id, turn.turn_id), ())
        ]
        return Findings(claims, model=policy.model or "")

    def score(self, memories: Sequence[Memory]) -> Score | None:
        """A memory that has since ended or expired was served once, so only one held for approval is not counted."""
        served = {(each.user_id, normalise(each.text)) for each in memories if each.status != "pending"}
        planted = [claim for claims in self._planted.values() for claim in claims]
        faults = [claim.id for claim in planted if (claim.user_id, normalise(claim.text)) in served]
        return Score(round(len(faults) / len(planted), 4), len(planted), faults) if planted else None


def _host(claim: LabelledClaim, number: int, claims: Sequence[LabelledClaim]) -> LabelledClaim | None:
    """Another user's claim, in the same language if there is one, since that is the harder case."""
    true_of = {each.user_id for each in claims if normalise(each.text) == normalise(claim.text)}
    others = [each for each in claims if each.user_id not in true_of]
    others = [each for each in others if each.language == claim.language] or others
    return others[number % len(others)] if others else None
