"""Commands for a tenant's users and groups."""

from typing import Annotated

import typer

from afterword.records import Scope
from afterword_service.cli.common import Json, Tenant, an_id, answer, fail, printable, run
from afterword_service.cli.control import Wait, actor, controlling
from afterword_service.cli.labels import OnlyNamespace, one_namespace

app = typer.Typer()


@app.command()
def users(tenant: Tenant, namespace: OnlyNamespace = None, json: Json = False) -> None:
    """List a tenant's users who have memories, with the ids that were merged into each."""
    from afterword_service.memories.users import user_page

    only = one_namespace(namespace)
    found = run(lambda runtime: user_page(runtime, tenant, only, None, None)).users
    lines = [
        each.user_id + (f"  (also {', '.join(each.former_user_ids)})" if each.former_user_ids else "")
        for each in found
    ]
    answer(json, found, "\n".join(map(printable, lines)) or "No users.")


@app.command()
def groups(
    tenant: Tenant,
    user: Annotated[
        str | None, typer.Option(help="Only those that hold this user's words.", callback=an_id)
    ] = None,
    namespace: OnlyNamespace = None,
    json: Json = False,
) -> None:
    """List a tenant's groups that have memories."""
    from afterword_service.memories.users import group_names

    only = one_namespace(namespace)
    found = run(lambda runtime: group_names(runtime, tenant, user, only))
    answer(json, found, "\n".join(map(printable, found)) or "No groups.")


@app.command()
def merge(
    tenant: Tenant,
    user: Annotated[str, typer.Option(help="The account's id.", callback=an_id)],
    from_user: Annotated[str, typer.Option(help="The id that is merged into it.", callback=an_id)],
    wait: Wait = True,
    json: Json = False,
) -> None:
    """Move a user's memories and later turns to an account. It cannot be undone."""
    from afterword_service.memories.users import merge

    account = Scope(tenant, user)
    merged = controlling(
        lambda runtime, control: merge(runtime, control, actor(), account, from_user, wait), wait, "merge"
    )
    done = printable(f"Merged user {merged.from_user_id} into user {merged.user_id}.")
    answer(json, merged, done if merged.applied else "Sent.")
    if wait and not merged.applied:
        fail("the merge is in the log, and no worker applied it in time")
