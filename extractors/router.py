"""Chooses the extractor for a window by its tenant's policy."""

from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Window
from extractors.builtin import BuiltinExtractor


class Router:
    def __init__(self, builtin: BuiltinExtractor, model: Extractor | None) -> None:
        self._builtin, self._model = builtin, model

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        if not (policy.model and self._model):
            return await self._builtin.extract(window, policy, consent)
        if policy.gate:
            await consent()
            if not await self._builtin.worth_reading(window):
                return Findings(skipped="gate")
        return await self._model.extract(window, policy, consent)
