"""Errors, named for what the caller does next. No message holds a user's text."""

from collections import Counter


class AfterwordError(Exception):
    """A failure whose message is one line that a person can act on."""


class Misconfigured(AfterwordError):
    """Stop: settings or stored state are wrong, and trying again will not help."""


class Unavailable(AfterwordError):
    """Wait and try again: a service is down or busy."""


class Rejected(AfterwordError):
    """Set this input aside and carry on. `reason` is a fixed word, safe as a metric label."""

    def __init__(self, reason: str, detail: str, counts: Counter[str] | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.counts = counts or Counter()
        """What was spent before giving up."""


class Withdrawn(AfterwordError):
    """Drop this work: its text was erased while it waited."""
