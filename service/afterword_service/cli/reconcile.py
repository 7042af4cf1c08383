"""`afterword reconcile`."""

from enum import StrEnum
from typing import Annotated

import typer

from afterword_service.cli.common import Json, print_json, run

app = typer.Typer()


class Keep(StrEnum):
    store = "store"
    log = "log"


@app.command()
def reconcile(
    keep: Annotated[
        Keep,
        typer.Option(help="`store` copies the store's memories into the log. `log` discards what it lacks."),
    ],
    json: Json = False,
) -> None:
    """Mend a store that holds changes which the log has lost. Stop all workers first."""
    from afterword_service.operations.reconcile import reconcile as mend

    mended = run(lambda runtime: mend(runtime, keep.value))
    if json:
        print_json({"kept": keep.value, "generations": mended})
    elif not mended:
        print("The store holds nothing that the log lacks, so nothing was changed.")
    else:
        print(f"The store and the log agree again, as the {keep.value} had it.")
        print(
            "If the log was put back from a backup, repeat every erasure and forget made since that backup."
        )
