"""`afterword tenants`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
import typer
from msgspec import inspect

from afterword.policy import Policy
from afterword.tenants import PolicyChange, Spend, Tenant
from afterword_service.cli.common import MISUSED, Json, an_id, answer, fail, printable, run
from afterword_service.cli.control import actor

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.tenants.admin import TenantAdmin

T = TypeVar("T")

app = typer.Typer(
    name="tenants", help="Add, change and pause tenants, with no restart.", no_args_is_help=True
)

Id = Annotated[str, typer.Argument(metavar="TENANT", callback=an_id)]
Fields = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FIELD=VALUE]...", help="Such as daily_dollars=5, model=null or kinds=fact,episode."
    ),
]


@app.command("list")
def list_tenants(json: Json = False) -> None:
    """List the tenants that have a policy of their own or have spent today."""
    found = _as_admin(lambda admin: admin.all())
    answer(json, found, "\n".join(map(_summary, found)) or "Every tenant has the default policy.")


@app.command()
def show(tenant: Id, json: Json = False) -> None:
    """Show a tenant's whole policy, and its spend against its budget."""
    found = _as_admin(lambda admin: admin.one(tenant))
    answer(json, found, _report(found, msgspec.to_builtins(found.policy)))


@app.command()
def add(tenant: Id, fields: Fields = None, json: Json = False) -> None:
    """Add a tenant. The fields that are not given come from the settings file."""
    _change(tenant, PolicyChange(parsed_fields(fields or [])), json)


@app.command("set")
def set_fields(
    tenant: Id,
    fields: Fields = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Take it from the settings file again.")
    ] = None,
    json: Json = False,
) -> None:
    """Change fields of a tenant's policy."""
    if not (fields or unset):
        fail("give FIELD=VALUE, or --unset FIELD", MISUSED)
    _change(tenant, PolicyChange(parsed_fields(fields or []), unset or []), json)


@app.command()
def pause(tenant: Id, json: Json = False) -> None:
    """Make a tenant's windows wait. Its reads and commands go on."""
    _change(tenant, PolicyChange({"paused": True}), json)


@app.command()
def resume(tenant: Id, json: Json = False) -> None:
    """Let a paused tenant's windows be extracted."""
    _change(tenant, PolicyChange({"paused": False}), json)


@app.command()
def reset(tenant: Id, json: Json = False) -> None:
    """Undo every change to a tenant's policy. Its memories stay."""
    found = _as_admin(lambda admin: admin.reset(actor(), tenant))
    answer(json, found, _report(found, {}))


def _change(tenant: str, change: PolicyChange, json: bool) -> None:
    found = _as_admin(lambda admin: admin.change(actor(), tenant, change))
    answer(json, found, _report(found, found.changes))


def _as_admin(work: Callable[["TenantAdmin"], Awaitable[T]]) -> T:
    from afterword_service.access.audit import Audit
    from afterword_service.tenants.admin import TenantAdmin

    def with_admin(runtime: "Runtime") -> Awaitable[T]:
        return work(TenantAdmin(runtime, Audit(runtime)))

    return run(with_admin)


def parsed_fields(fields: list[str]) -> dict[str, Any]:
    described = inspect.type_info(Policy)
    assert isinstance(described, inspect.StructType)
    kinds, values = {each.name: each.type for each in described.fields}, {}
    for name, sign, text in (each.partition("=") for each in fields):
        if not sign:
            fail("a field is given as FIELD=VALUE", MISUSED)
        name = name.strip().replace("-", "_")
        if name in values:
            fail(f"{name[:60]!r} is given twice; a list takes commas, as in kinds=fact,episode", MISUSED)
        values[name] = _value(text.strip(), kinds.get(name))
    return values


def _value(text: str, kind: inspect.Type | None) -> Any:
    """JSON, except that text needs no quotes and a list no brackets."""
    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    if text in ("", "null") and inspect.NoneType() in options:
        return None
    if isinstance(kind, inspect.VarTupleType) and not text.startswith("["):
        return [each.strip() for each in text.split(",") if each.strip()]
    if isinstance(options[0], inspect.StrType):
        return text
    try:
        return msgspec.json.decode(text.lower() if isinstance(options[0], inspect.BoolType) else text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return text


def _report(tenant: Tenant, fields: dict[str, Any]) -> str:
    lines = [_summary(tenant)]
    for name, value in fields.items():
        mark = "*" if name in tenant.changes else " "
        lines.append(printable(f"{mark} {name} = {msgspec.json.encode(value).decode()}"))
    if tenant.changes and tenant.changed_at:
        last = f"{tenant.changed_at:%Y-%m-%d %H:%M:%S} UTC by {tenant.changed_by}"
        lines.append(printable(f"Fields with * were set at run time, last at {last}."))
    return "\n".join(lines)


def _summary(tenant: Tenant) -> str:
    policy = tenant.policy
    state = "paused" if policy.paused else "over budget" if tenant.spend.exhausted else "active"
    server = f" at {policy.endpoint}" if policy.model and policy.endpoint else ""
    engine = policy.extractor or policy.model or "built-in"
    return printable(f"{tenant.tenant_id}  {state}  {engine}{server}  today {_spent(tenant.spend)}")


def _spent(spend: Spend) -> str:
    tokens = "" if spend.daily_tokens is None else f" of {spend.daily_tokens:,}"
    dollars = "" if spend.daily_dollars is None else f" of ${spend.daily_dollars:,.4f}"
    return f"{spend.tokens:,}{tokens} tokens, ${spend.dollars:,.4f}{dollars}"
