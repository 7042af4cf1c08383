"""Chooses the extractor for a window by its tenant's policy, and lets one user's windows share a call."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Protocol, runtime_checkable

from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Window
from afterword_extractors.builtin import BuiltinExtractor


@runtime_checkable
class SharingExtractor(Protocol):
    async def extract_together(
        self, windows: Sequence[Window], policy: Policy, consent: Consent
    ) -> list[Findings]:
        """The findings of each window. Raises `Rejected` after one unusable reply: ask for each alone then."""


async def extract_together(
    extractor: Extractor, windows: Sequence[Window], policy: Policy, consent: Consent
) -> list[Findings]:
    """In one call, if the extractor can."""
    if len(windows) > 1 and isinstance(extractor, SharingExtractor):
        return await extractor.extract_together(windows, policy, consent)
    return [await extractor.extract(window, policy, consent) for window in windows]


class Router:
    def __init__(
        self,
        builtin: BuiltinExtractor,
        model: Extractor | None,
        plugins: Mapping[str, Extractor] | None = None,
    ) -> None:
        self._builtin, self._model, self._plugins = builtin, model, plugins or {}

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        [findings] = await self.extract_together([window], policy, consent)
        return findings

    async def extract_together(
        self, windows: Sequence[Window], policy: Policy, consent: Consent
    ) -> list[Findings]:
        chosen = self._plugins[policy.extractor] if policy.extractor else policy.model and self._model
        if not chosen:
            return await extract_together(self._builtin, windows, policy, consent)
        if policy.gate:
            await consent()
        passed = [not policy.gate or await self._builtin.worth_reading(window, policy) for window in windows]
        found = iter(await extract_together(chosen, list(compress(windows, passed)), policy, consent))
        return [next(found) if each else Findings(skipped="gate") for each in passed]
