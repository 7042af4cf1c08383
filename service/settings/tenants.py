"""Settings that make each tenant's policy: the defaults, then `[policy]`, then `[tenants.NAME]`."""

from typing import Any

import msgspec
from pydantic import BaseModel, Field

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy


class TenantSettings(BaseModel):
    model: str | None = None
    idle_seconds: float = Field(900, gt=0, le=1e9)
    window_tokens: int = Field(4000, ge=16, le=100_000)
    window_seconds: float = Field(3600, gt=0, le=1e9)
    policy: dict[str, Any] = {}
    tenants: dict[str, dict[str, Any]] = {}

    @property
    def policies(self) -> Policies:
        shared = {
            name: getattr(self, name) for name in ("model", "idle_seconds", "window_tokens", "window_seconds")
        }
        base = shared | self.policy
        tenants = {tenant: _policy(base | own, f"tenants.{tenant}") for tenant, own in self.tenants.items()}
        return Policies(_policy(base, "policy"), tenants)

    @property
    def uses_model(self) -> bool:
        policies = self.policies
        return any(each.model for each in (policies.default, *policies.tenants.values()))


def _policy(table: dict[str, Any], where: str) -> Policy:
    try:
        return msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        raise Misconfigured(f"[{where}] in afterword.toml: {error}") from None
