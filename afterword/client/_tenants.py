"""The plans of the operator's calls. All but `spend` need an operator's key."""

from collections.abc import Collection, Mapping
from typing import Any

from afterword.client.plans import Plan, _call
from afterword.tenants import PolicyChange, Spend, Tenant, Tenants


def tenants() -> Plan[list[Tenant]]:
    """Every tenant that has a policy of its own or has spent today."""
    return (yield from _call(Tenants, "GET", "/v1/tenants")).tenants


def tenant(tenant_id: str) -> Plan[Tenant]:
    """A tenant's policy, and what of it was changed at run time."""
    return _call(Tenant, "GET", "/v1/policy", tenant_id=tenant_id)


def set_tenant(
    tenant_id: str, fields: Mapping[str, Any] | None = None, *, unset: Collection[str] = ()
) -> Plan[Tenant]:
    """Add a tenant, or change fields of its policy. Raises `Invalid` for a bad one, which is not applied."""
    change = PolicyChange(dict(fields or {}), list(unset))
    return _call(Tenant, "PATCH", "/v1/policy", None, change, tenant_id=tenant_id)


def pause_tenant(tenant_id: str) -> Plan[Tenant]:
    """Make a tenant's windows wait. Its reads and commands go on."""
    return set_tenant(tenant_id, {"paused": True})


def resume_tenant(tenant_id: str) -> Plan[Tenant]:
    """Let a paused tenant's windows be extracted."""
    return set_tenant(tenant_id, {"paused": False})


def reset_tenant(tenant_id: str) -> Plan[Tenant]:
    """Undo every change to a tenant's policy. Its memories stay."""
    return _call(Tenant, "DELETE", "/v1/policy", tenant_id=tenant_id)


def spend(tenant_id: str) -> Plan[Spend]:
    """What a tenant has spent today, against its budget."""
    return _call(Spend, "GET", "/v1/spend", tenant_id=tenant_id)
