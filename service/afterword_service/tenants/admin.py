"""An operator's work on tenants, for the API and the command line. Each change is audited before it is written."""

from afterword.tenants import PolicyChange, Spend, Tenant
from afterword.times import to_datetime, wall_clock
from afterword.wire import AuditAction
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_service.tenants.changes import check
from afterword_service.tenants.live import LiveTenants


class TenantAdmin:
    def __init__(self, runtime: Runtime, audit: Audit) -> None:
        self._runtime, self._audit = runtime, audit

    async def all(self) -> list[Tenant]:
        tenants = await self._current()
        return [_described(tenants, each) for each in tenants.known]

    async def one(self, tenant_id: str) -> Tenant:
        """Any id has a policy: the default one, unless the file or a change says otherwise."""
        return _described(await self._current(), tenant_id)

    async def spend(self, tenant_id: str) -> Spend:
        async with log_deadline():
            return await (await self._runtime.tenants()).spend(tenant_id)

    async def change(self, actor: str, tenant_id: str, change: PolicyChange) -> Tenant:
        """Adds the tenant if need be. Raises `Rejected` for a bad policy, and has then written nothing."""
        tenants, settings = await self._current(), self._runtime.settings
        check(change, settings.policies.of(tenant_id), tenants.registry.changes(tenant_id), settings)
        fields = ",".join(sorted({*change.set, *change.unset}))
        await self._audit.note(actor, _action(change), tenant_id, None, fields or None)
        async with log_deadline():
            await tenants.registry.write(tenant_id, change.set, change.unset, actor, wall_clock())
        return _described(tenants, tenant_id)

    async def reset(self, actor: str, tenant_id: str) -> Tenant:
        """Undo every change, so that the settings file alone decides. Memories and spend stay."""
        tenants = await self._current()
        await self._audit.note(actor, "reset_tenant", tenant_id, None)
        async with log_deadline():
            await tenants.registry.reset(tenant_id, actor, wall_clock())
        return _described(tenants, tenant_id)

    async def _current(self) -> LiveTenants:
        async with log_deadline():
            tenants = await self._runtime.tenants()
            await tenants.refresh(with_spend=True)
        return tenants


def _action(change: PolicyChange) -> AuditAction:
    if change.unset or change.set.keys() != {"paused"}:
        return "set_tenant"
    return "pause_tenant" if change.set["paused"] else "resume_tenant"


def _described(tenants: LiveTenants, tenant_id: str) -> Tenant:
    last = tenants.registry.last_change(tenant_id)
    return Tenant(
        tenant_id=tenant_id,
        policy=tenants.policies.of(tenant_id),
        changes=tenants.registry.changes(tenant_id),
        changed_at=to_datetime(last.at_us) if last else None,
        changed_by=last.actor if last else None,
        spend=tenants.known_spend(tenant_id),
    )
