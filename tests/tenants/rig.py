from contextlib import asynccontextmanager

from afterword.tenants import PolicyChange
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.tenants.admin import TenantAdmin
from tests.support.events import session


@asynccontextmanager
async def operator(settings):
    """With a connection of its own, as a command in another process has."""
    async with Runtime(settings) as runtime:
        yield TenantAdmin(runtime, Audit(runtime))


async def change(stack, tenant="globex", unset=(), **fields):
    """Returns once the stack's own process has seen the change."""
    seen = (await stack.runtime.tenants()).registry
    async with operator(stack.runtime.settings) as admin:
        changes = (await admin.change("test", tenant, PolicyChange(fields, list(unset)))).changes
    await stack.until(lambda: seen.changes(tenant) == changes)


async def spend(stack, tenant="globex"):
    async with operator(stack.runtime.settings) as admin:
        return await admin.spend(tenant)


def chats(count, tenant="globex", first=0):
    """One window each, of as many users."""
    users = range(first, first + count)
    return [each for n in users for each in session("I live in Porto.", tenant_id=tenant, user_id=f"u{n}")]


def calls(model):
    return [each for each in model.requests if each.purpose != "embed"]
