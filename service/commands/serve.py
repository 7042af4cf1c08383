"""`afterword serve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from service.commands.common import run

if TYPE_CHECKING:
    from service.runtime import Runtime

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8420, unless set otherwise.")] = None,
    host: Annotated[str | None, typer.Option(help="Any but a loopback address needs a key.")] = None,
) -> None:
    """Serve the HTTP API, the web page and /metrics. With no Kafka set, also run the embedded pipeline."""
    import asyncio
    import signal

    from service.api import server

    async def work(runtime: "Runtime") -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await server.serve(runtime, stop)

    given = {name: value for name, value in {"port": port, "host": host}.items() if value}
    run(work, service=True, **given)
