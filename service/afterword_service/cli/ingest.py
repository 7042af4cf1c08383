"""`afterword ingest` and `afterword publish`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast, get_args

import typer

from afterword_service.cli.common import (
    FAILED,
    MISUSED,
    Json,
    an_id,
    answer,
    counted,
    fail,
    print_json,
    run,
    warn,
)

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.operations.publishing import Files

app = typer.Typer()

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="JSON Lines, JSON, CSV or TSV, or an export of ChatGPT, Claude, Open WebUI or LibreChat;"
        " plain, gzip or zip. - is standard input.",
    ),
]
DefaultTenant = Annotated[
    str | None, typer.Option(help="The tenant of events that name none.", callback=an_id)
]
DefaultUser = Annotated[str | None, typer.Option(help="The user of events that name none.", callback=an_id)]
DefaultNamespace = Annotated[
    str | None, typer.Option(help="The namespace of events that name none.", callback=an_id)
]
DefaultTags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="A tag for events that lack it.")
]
Encoding = Annotated[str | None, typer.Option(help="Such as cp1250, where the guess is wrong.")]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="Whether 03/04/2026 has the day or the month first.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="FIELD=SOURCE", help="The column or JSON path of a field, as in content=body.text."
    ),
]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="NAME=ROLE", help="What a role of the file means, as in visitor=user."),
]
Close = Annotated[bool, typer.Option("--close", help="Close each session after its last event.")]


def _files(
    paths: list[Path],
    tenant: str | None,
    user: str | None,
    encoding: str | None,
    date_order: DateOrder,
    fields: list[str] | None,
) -> "Files":
    from afterword_service.operations.publishing import Files
    from afterword_streams.intake.formats.mapping import Field

    files = Files(paths, warn, tenant, user, encoding, date_order)
    for each in fields or ():
        name, _, source = each.partition("=")
        if name not in get_args(Field) or not source:
            fail(f"--field takes FIELD=SOURCE, where FIELD is one of {', '.join(get_args(Field))}", MISUSED)
        files.fields[cast(Field, name)] = source
    return files


def _roles(given: list[str] | None) -> dict[str, str]:
    roles = {
        name.strip(): role.strip().lower() for name, _, role in (each.rpartition("=") for each in given or ())
    }
    if "" in roles or not set(roles.values()) <= {"user", "assistant", "system", "tool"}:
        fail("--role takes NAME=ROLE, where ROLE is user, assistant, system or tool", MISUSED)
    return roles


def _tags(given: list[str] | None) -> dict[str, str]:
    if not all("=" in each for each in given or ()):
        fail("--tag takes KEY=VALUE", MISUSED)
    return {key: value for key, _, value in (each.partition("=") for each in given or ())}


@app.command()
def ingest(
    paths: Paths,
    tenant: DefaultTenant = None,
    user: DefaultUser = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    fields: Fields = None,
    json: Json = False,
    roles: Roles = None,
    namespace: DefaultNamespace = None,
    tags: DefaultTags = None,
) -> None:
    """Run files through the embedded pipeline, to the end."""
    from afterword_service.cli.render import show_rows, work_rows
    from afterword_service.operations.ingestion import ingest_files

    files = _files(paths, tenant, user, encoding, date_order, fields)
    files.roles, files.namespace, files.tags = _roles(roles), namespace, _tags(tags)
    status = run(lambda runtime: ingest_files(runtime, files), kafka_bootstrap=None)
    if json:
        print_json(status)
    else:
        show_rows(work_rows(status))
    for waiting, cause in status.waiting_tenants.items():
        warn(f"turns of the tenant {waiting} wait in the log. {cause}")
    for reason in status.waiting_on.values():
        fail(f"gave up: {reason.rstrip('.')}. Nothing is lost, and the next run carries on")
    if status.dead_letters:
        fail("some work went to the dead letters")
    if files.problems or status.commands_refused_by_reason:
        raise typer.Exit(FAILED)


@app.command()
def publish(
    paths: Paths,
    tenant: DefaultTenant = None,
    user: DefaultUser = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    fields: Fields = None,
    close: Close = False,
    json: Json = False,
    roles: Roles = None,
    namespace: DefaultNamespace = None,
    tags: DefaultTags = None,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="Old chats: close each, and read them behind live traffic.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate the model calls and their cost, and send nothing.")
    ] = False,
) -> None:
    """Send files to the input topic."""
    from afterword_service.operations.publishing import publish_files

    files = _files(paths, tenant, user, encoding, date_order, fields)
    files.roles, files.namespace, files.tags = _roles(roles), namespace, _tags(tags)
    files.seal, files.backfill = close or backfill, backfill

    async def estimate(runtime: "Runtime") -> None:
        from afterword_service.cli.render import estimate_rows, show_rows
        from afterword_service.operations.backfill import estimate_files

        files.check()
        found = await estimate_files(runtime, files)
        rows = estimate_rows(found)
        if found.arbiter_dollars:
            rows.append(("Arbiter", f"about ${found.arbiter_dollars:,.4f} of that"))
        if found.flex_cost_dollars != found.cost_dollars:
            rows.append(
                ("With flex", f"about ${found.flex_cost_dollars:,.4f}, if the provider serves that tier")
            )
        print_json(found) if json else show_rows(rows)

    async def send(runtime: "Runtime") -> None:
        files.check()
        publisher = await runtime.publisher()
        if backfill:
            from afterword_service.operations.backfill import Pace

            publisher.pace = Pace(runtime)
        await publish_files(publisher, files)
        counts = {"events": publisher.events, "turns": publisher.turns, "rejected": publisher.rejected}
        where = runtime.settings.kafka_bootstrap or f"the embedded log in {runtime.data_dir}"
        sent = counted(publisher.events, "event")
        answer(json, counts, f"Published {sent} to {runtime.topics.turns} on {where}.")

    run(estimate if dry_run else send)
    if files.problems:
        raise typer.Exit(FAILED)
