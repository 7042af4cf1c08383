"""The policy that a tenant's candidate is made with, and how it differs from the workers'. There is no I/O here."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from afterword.text import digest
from afterword_streams.log.generations import Filed, Source
from afterword_streams.tenants.registry import Registry, changed

ACTOR = "replay"
"""Stands in the `tenants` topic for whoever promoted."""

_OF_OPERATION = (
    *("paused", "daily_tokens", "daily_dollars", "over_budget", "expired_retention_days"),
    *("upkeep", "upkeep_quiet_seconds", "upkeep_calls_per_day", "fold_after_days", "decay_after_days"),
)
_OF_WINDOWS = "idle_seconds", "window_tokens", "window_seconds"
_PROTECTIVE = "never_store", "kinds", "lifetime_days", "allow_style_instructions", "recaps", "endpoint"
"""These limit what is stored or where it is sent, so none is lifted by an oversight."""


def tried_fields(source: Source | None) -> list[str]:
    left_out = _OF_OPERATION if source == "turns" else _OF_OPERATION + _OF_WINDOWS
    return [each for each in Policy.__struct_fields__ if each not in left_out]


def filed(policies: Policies) -> Filed:
    default = _hashes(policies.default)
    own = {id: dict(_hashes(each).items() - default.items()) for id, each in policies.tenants.items()}
    return Filed(default, {id: each for id, each in own.items() if each})


def _hashes(policy: Policy) -> dict[str, str]:
    values = {
        name: msgspec.json.encode(getattr(policy, name), order="sorted") for name in tried_fields("turns")
    }
    return {name: digest(value.decode(), size=6) for name, value in values.items()}


class Tried(Policies, frozen=True):
    """The tenant's budget as it is now, with the candidate's fields. A pause holds only its live traffic."""

    fields: Mapping[str, Any] = {}

    @classmethod
    def over(cls, policies: Policies, values: Mapping[str, Any]) -> "Tried":
        policy = msgspec.convert(values, Policy)
        return cls(policies.default, policies.tenants, {name: getattr(policy, name) for name in values})

    def of(self, tenant_id: str) -> Policy:
        return replace(self.tenants.get(tenant_id, self.default), **self.fields, paused=False)


class WorkersPolicy:
    """What the workers go by for one tenant: their own settings file, under the changes made at run time."""

    def __init__(self, tenant_id: str, theirs: Filed, registry: Registry) -> None:
        self._tenant_id, self._registry = tenant_id, registry
        self._filed = theirs.default | theirs.tenants.get(tenant_id, {})

    def candidate(self, own: Policy, asked: Mapping[str, Any], source: Source) -> dict[str, Any]:
        """`own` is the policy in this process's settings, which outranks what an earlier promotion has set."""
        policy, own_hashes, default = self._registry.policies.of(self._tenant_id), _hashes(own), Policy()
        for name in self._registry.set_by(self._tenant_id, ACTOR) & own_hashes.keys():
            if own_hashes[name] != self._filed.get(name) and getattr(own, name) != getattr(default, name):
                policy = replace(policy, **{name: getattr(own, name)})
        for name, value in asked.items():
            if name not in tried_fields(source):
                advice = "needs --from turns" if name in _OF_WINDOWS else "is for `afterword tenants set`"
                raise Misconfigured(f"{name} {advice}")
            policy = changed(policy, name, value)
        values = {name: msgspec.to_builtins(getattr(policy, name)) for name in tried_fields(source)}
        for name in self.differences(values) if self._filed else ():
            if name in _PROTECTIVE and name not in asked and getattr(policy, name) == getattr(default, name):
                raise Misconfigured(
                    f"the workers' settings give tenant {self._tenant_id} a {name}, and these do not;"
                    f" run with their settings file, or add --set {name}=VALUE"
                )
        return values

    def differences(self, values: Mapping[str, Any]) -> list[str]:
        """The fields to set, so that the workers read new turns as the candidate did."""
        set_now = _hashes(self._registry.policies.of(self._tenant_id))
        changes = self._registry.changes(self._tenant_id)
        theirs = self._filed | {name: each for name, each in set_now.items() if name in changes}
        wanted = _hashes(msgspec.convert(values, Policy))
        return [name for name in values if wanted[name] != theirs.get(name)]

    def require_as_planned(self, values: Mapping[str, Any], planned: Collection[str]) -> None:
        """A promotion undoes no change that was made since, unless by another promotion."""
        replaceable = {*planned, *self._registry.set_by(self._tenant_id, ACTOR).difference(_PROTECTIVE)}
        for name in (each for each in self.differences(values) if each not in replaceable):
            raise Misconfigured(
                f"the {name} of tenant {self._tenant_id} has changed since its candidate was made; replay it again"
            )
