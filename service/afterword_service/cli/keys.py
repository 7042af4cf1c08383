"""`afterword keys`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterword_service.cli.common import MISUSED, Json, an_id, fail, print_json, printable, run, warn
from afterword_service.cli.control import actor
from afterword_service.cli.labels import OnlyNamespace, one_namespace, several_groups

if TYPE_CHECKING:
    from afterword_service.access.keys import Key, Keyring
    from afterword_service.app.runtime import Runtime

app = typer.Typer(name="keys", help="Make, list and revoke the HTTP API's keys.", no_args_is_help=True)


@app.command()
def create(
    tenant: Annotated[str | None, typer.Option(help="The tenant's id.", callback=an_id)] = None,
    user: Annotated[str | None, typer.Option(help="Bind it to this one user.", callback=an_id)] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Let that user reach this group. Repeatable.")
    ] = None,
    namespace: OnlyNamespace = None,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    json: Json = False,
    operator: Annotated[
        bool, typer.Option("--operator", help="For tenants' policies. It reads no memory.")
    ] = False,
) -> None:
    """Make a key and print it, once. From the first key on, the API needs one."""
    from afterword_service.access.keys import OPERATOR

    if operator == (tenant is not None) or (operator and (user or namespace is not None)):
        fail("give either --tenant, or --operator with no --user or --namespace", MISUSED)
    if group and not user:
        fail("--group needs --user; a tenant's key reaches every group", MISUSED)
    only, groups = one_namespace(namespace), several_groups(group)

    async def work(runtime: "Runtime") -> tuple["Key", str]:
        return await (await _keyring(runtime)).create(
            actor(), tenant or OPERATOR, user, printable(name), only, groups
        )

    key, secret = run(work)
    if json:
        print_json(_described(key) | {"key": secret})
    else:
        print(secret)
        warn(f"made key {key.id}; only its hash is stored, so it cannot be shown again")


@app.command("list")
def list_keys(json: Json = False) -> None:
    """List the keys, revoked ones too."""
    from afterword_service.cli.reports import show_keys

    found = run(_keyring).keys
    if json:
        print_json([_described(key) for key in found])
    else:
        show_keys(found)


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")], json: Json = False) -> None:
    """End a key, and the tokens made with it."""
    from afterword_service.cli.reports import show_keys

    async def work(runtime: "Runtime") -> "Key":
        return await (await _keyring(runtime)).revoke(actor(), key_id)

    key = run(work)
    if json:
        print_json(_described(key))
    else:
        show_keys([key])


async def _keyring(runtime: "Runtime") -> "Keyring":
    from afterword_service.access.audit import Audit
    from afterword_service.access.keys import Keyring

    return await Keyring.open(runtime, Audit(runtime))


def _described(key: "Key") -> dict[str, Any]:
    return {name: getattr(key, name) for name in key.__struct_fields__ if name != "hash"}
