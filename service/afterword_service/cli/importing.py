"""`afterword import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.errors import Misconfigured
from afterword.times import wall_clock
from afterword_service.cli.common import FAILED, MISUSED, Json, an_id, fail, print_json, warn
from afterword_service.cli.control import actor, controlling

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.memories.control import Control
    from afterword_service.operations.importing import Report

app = typer.Typer()


@app.command("import")
def import_(
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="An export of Afterword or Mem0, as JSON. - is standard input."),
    ],
    tenant: Annotated[
        str | None, typer.Option(help="The tenant to import into. A Mem0 export needs it.", callback=an_id)
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            help="The user to import into. Of Mem0's memories, for those that name none.", callback=an_id
        ),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="The namespace of memories that name none.", callback=an_id)
    ] = None,
    keep_approvals: Annotated[
        bool,
        typer.Option(
            "--keep-approvals", help="Trust the file: serve what it served, even if that needs approval."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what would happen, and store nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Take in the memories of an export of Afterword or Mem0, with their history and dates."""
    from afterword_service.cli.render import listed, show_rows
    from afterword_service.operations.importing import read_file
    from afterword_streams.imports.target import Target

    try:
        found = read_file(path, Target(wall_clock(), tenant, user, namespace), warn)
    except Misconfigured as error:
        fail(str(error), MISUSED)

    async def work(runtime: "Runtime", control: "Control") -> "Report":
        report = await found.run(runtime, actor(), keep_approvals=keep_approvals, dry_run=dry_run)
        if runtime.embedded and report.applied and not dry_run:
            await control.wait_until_applied()  # Gives the arbiter its turn.
        return report

    report = controlling(work, needs_data=False)
    if json:
        print_json(report)
    else:
        counts = {
            "Users": report.users,
            "Would take" if dry_run else "Taken": report.taken,
            "Already there": report.unchanged,
        }
        reasons = {"Held for approval": report.held, "Skipped": report.skipped, "Refused": report.refused}
        show_rows(
            [(name, f"{count:,}") for name, count in counts.items()]
            + [
                (name, f"{sum(each.values()):,} ({listed(each)})" if each else "0")
                for name, each in reasons.items()
            ]
        )
    if report.undated:
        warn(
            f"{report.undated:,} memories have no `created_at`, so they are dated now and only dispute dated facts"
        )
    if not report.applied:
        warn("the memories are in the log, and no worker applied them in time")
    if report.refused or not report.applied:
        raise typer.Exit(FAILED)
