"""`afterword serve`."""

from typing import Annotated

import typer

from afterword_service.cli.common import run

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8420, unless set otherwise.")] = None,
    host: Annotated[str | None, typer.Option(help="Any but a loopback address needs a key.")] = None,
) -> None:
    """Serve the HTTP API, the web page and /metrics. With no Kafka set, also run the embedded pipeline."""
    from afterword_service.api import server
    from afterword_service.app.loop import stop_on_signal

    given = {name: value for name, value in {"port": port, "host": host}.items() if value}
    run(lambda runtime: server.serve(runtime, stop_on_signal()), service=True, **given)
