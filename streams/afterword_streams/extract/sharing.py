"""Which of one user's waiting windows may share a call, and so pay for the instructions once."""

from collections.abc import Sequence

from afterword.policy import Policy
from afterword.records import Window
from afterword_extractors.prompts.transcript import shown_tokens

MOST_WINDOWS = 8


def sharing(waiting: Sequence[Window], policy: Policy) -> int:
    """How many windows, from the first on, go in the next call. Together they are no larger than one may be."""
    room = policy.window_tokens
    for count, window in enumerate(waiting):
        tokens = sum(map(shown_tokens, window.turns))
        # A window that failed before could fail the rest.
        alone = window.attempt or 2 * tokens > policy.window_tokens
        if alone or tokens > room:
            return max(count, 1)
        room -= tokens
    return len(waiting)
