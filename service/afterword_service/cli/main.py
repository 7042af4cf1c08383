"""The `afterword` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
from typing import TextIO

import typer

from afterword_service.cli import (
    agents,
    amending,
    control,
    dead_letters,
    demo,
    evaluate,
    importing,
    ingest,
    keys,
    memories,
    recovery,
    replay,
    status,
    tenants,
    trace,
    users,
    views,
    worker,
)

app = typer.Typer(
    help="Background memory extraction for chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in (
    demo,
    ingest,
    importing,
    worker,
    agents,
    memories,
    views,
    control,
    amending,
    users,
    keys,
    tenants,
    status,
    trace,
    dead_letters,
    replay,
    recovery,
    evaluate,
):
    app.add_typer(module.app)


def main() -> None:
    sys.stdout, sys.stderr = _whole(sys.stdout), _whole(sys.stderr)
    app(prog_name="afterword")


def _whole(stream: TextIO) -> TextIO:
    """Buffered by lines, since Python's unbuffered streams drop the rest of a write that a pipe took in part.

    Letters that the locale lacks are escaped.
    """
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    os.set_blocking(stream.fileno(), True)
    return open(stream.fileno(), "w", 1, stream.encoding, "backslashreplace", closefd=False)
