"""Chooses the extractor for a window by its tenant's policy."""

from collections.abc import Mapping

from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Window
from afterword_extractors.builtin import BuiltinExtractor


class Router:
    def __init__(
        self,
        builtin: BuiltinExtractor,
        model: Extractor | None,
        plugins: Mapping[str, Extractor] | None = None,
    ) -> None:
        self._builtin, self._model, self._plugins = builtin, model, plugins or {}

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        chosen = self._plugins[policy.extractor] if policy.extractor else policy.model and self._model
        if not chosen:
            return await self._builtin.extract(window, policy, consent)
        if policy.gate:
            await consent()
            if not await self._builtin.worth_reading(window):
                return Findings(skipped="gate")
        return await chosen.extract(window, policy, consent)
