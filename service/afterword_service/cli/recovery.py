"""`afterword reconcile`, `backup`, `restore` and `erasures`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from afterword_service.cli.common import Json, answer, counted, print_json, run
from afterword_service.cli.control import actor, controlling

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.memories.control import Control
    from afterword_service.operations.recovery import Exported

app = typer.Typer()
erasures = typer.Typer(
    help="Keep what was taken back outside the log, and apply it after a restore.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(erasures, name="erasures")


@app.command()
def reconcile(
    keep: Annotated[
        Literal["store", "log"],
        typer.Option(help="`store` copies the store's memories into the log. `log` discards what it lacks."),
    ],
    json: Json = False,
) -> None:
    """Mend a store that holds changes which the log has lost. Stop all workers first."""
    from afterword_service.operations import repair

    mended = run(lambda runtime: repair.reconcile(runtime, keep))
    if json:
        print_json({"kept": keep, "generations": mended})
    elif not mended:
        print("The store holds nothing that the log lacks, so nothing was changed.")
    else:
        print(f"The store and the log agree again, as the {keep} had it.")
        print("If the log was put back from a backup, now run `afterword erasures import`.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(dir_okay=False)], json: Json = False) -> None:
    """Write the live memories, erasures, API keys, tenants and audit log to a file."""
    from afterword_service.operations.recovery import back_up

    _report("Backed up", run(lambda runtime: back_up(runtime, file), needs_data=True), json)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    later: Annotated[
        list[Path] | None,
        typer.Option(
            "--erasures", exists=True, dir_okay=False, help="Exported erasures or receipts. Repeatable."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Write a backup into empty topics, and delete the prefix's old collections."""
    from afterword_service.operations import recovery

    _report(
        "Restored",
        run(lambda runtime: recovery.restore(runtime, file, recovery.read_erasures(later or []))),
        json,
    )


@erasures.command()
def export(
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new ones until stopped.")] = False,
) -> None:
    """Print all that was taken back as lines of JSON: erasures, edits, deletes, forgets and revoked keys."""
    from afterword_service.operations.recovery import export_erasures

    def emit(erasure: "Exported") -> None:
        print(json.dumps(msgspec.to_builtins(erasure)), flush=True)

    run(lambda runtime: export_erasures(runtime, emit, follow), needs_data=not follow)


@erasures.command("import")
def import_(files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Apply exported erasures or receipts, each up to its own time."""
    from afterword_service.operations.recovery import import_erasures, read_erasures

    async def work(runtime: "Runtime", _: "Control") -> int:
        found = read_erasures(files)
        await import_erasures(runtime, actor(), found)
        return len(found)

    print(f"Applied {counted(controlling(work, what='list of erasures', needs_data=False), 'erasure')}.")


def _report(done: str, counts: Counter[str], json: bool) -> None:
    memories, erased = counted(counts["memories"], "memory record"), counted(counts["erasures"], "erasure")
    answer(json, dict(counts), f"{done} {memories} and {erased}.")
