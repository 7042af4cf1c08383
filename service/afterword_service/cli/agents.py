"""`afterword mcp` and `afterword export-files`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.records import Scope
from afterword.times import wall_clock
from afterword_service.cli.common import (
    MISUSED,
    Json,
    Tenant,
    User,
    an_id,
    answer,
    counted,
    fail,
    printable,
    run,
)
from afterword_service.cli.control import actor
from afterword_service.cli.labels import Groups, Namespace, OnlyNamespace, one_namespace, several_groups

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

MCP_PORT = 8421


@app.command()
def mcp(
    tenant: Annotated[str | None, typer.Option(help="The tenant's id.", callback=an_id)] = None,
    user: Annotated[str | None, typer.Option(help="The user's id.", callback=an_id)] = None,
    group: Groups = None,
    namespace: Namespace = None,
    http: Annotated[
        bool,
        typer.Option("--http", help="Serve /mcp over streamable HTTP. A key or token can give the scope."),
    ] = False,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help=f"{MCP_PORT}, unless given.")] = None,
    host: Annotated[str | None, typer.Option(help="Any but a loopback address needs a key.")] = None,
) -> None:
    """Give an agent one user's memory over MCP, on standard input and output."""
    from afterword.integrations import MissingExtra
    from afterword_service.app.process import stop_on_signal

    if not http and (port or host):
        fail("--port and --host need --http", MISUSED)
    only, groups = one_namespace(namespace), several_groups(group)
    scope = Scope(tenant, user, only or "") if tenant and user else None
    if scope is None and (tenant or user or not http):
        fail("give both --tenant and --user; or, with --http, neither", MISUSED)
    try:
        from afterword_service.mcp import transports
    except MissingExtra as error:
        fail(str(error), MISUSED)

    async def work(runtime: "Runtime") -> None:
        if scope and not http:
            # The MCP library cannot cancel its read of standard input, so Ctrl-C kills the process outright.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            return await transports.serve_stdio(runtime, actor(), scope, groups)
        return await transports.serve_http(runtime, scope, port or MCP_PORT, stop_on_signal(), only, groups)

    run(work, service=http, needs_data=False, **({"host": host} if host else {}))


@app.command()
def export_files(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to make the `memories` folder.")],
    tenant: Tenant,
    user: User,
    namespace: OnlyNamespace = None,
    json: Json = False,
) -> None:
    """Write every memory of a user as Markdown files."""
    from afterword.integrations.tree import ROOT, export_tree
    from afterword_service.access.audit import Audit
    from afterword_service.memories.control import Control
    from afterword_service.memories.reading import one_or_all, read_views

    root, only = folder / ROOT.lstrip("/"), one_namespace(namespace)

    async def work(runtime: "Runtime") -> dict[str, str]:
        scope = Scope(tenant, user)
        export = await Control(runtime, Audit(runtime)).export(actor(), scope, only)
        views = await read_views(*await one_or_all(await runtime.reader(), scope, only), wall_clock())
        return export_tree(export.memories, views.pages())

    try:
        if root.exists():
            fail(f"{root} exists, and could keep what has since been forgotten; choose a new folder", MISUSED)
        files = {folder / path.lstrip("/"): text for path, text in run(work).items()}
        root.mkdir(mode=0o700, parents=True)
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        fail(f"cannot write to {root}: {error.strerror}")
    wrote = printable(f"Wrote {counted(len(files), 'file')} to {root}")
    answer(json, {"files": [str(path) for path in files]}, wrote)
