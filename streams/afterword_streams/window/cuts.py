"""The part of a policy that decides where windows are cut."""

from afterword.policy import Policy
from afterword_core.records import Cuts


def cuts_of(policy: Policy) -> Cuts:
    abridged = bool(policy.model and not policy.extractor)
    return Cuts(policy.idle_seconds, policy.window_tokens, policy.window_seconds, abridged)
