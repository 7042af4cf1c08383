"""What an extractor offers if several windows of one user can share a call."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Window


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
