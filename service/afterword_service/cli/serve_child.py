"""A further process of `afterword serve`. It is given the folder for metrics, and a listening socket or none."""

import socket
import sys
from pathlib import Path

import typer

from afterword_core import metrics
from afterword_service.api.app import create_app
from afterword_service.api.server import answer
from afterword_service.app.children import stop_with_parent
from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.runtime import Runtime
from afterword_service.cli.common import run


async def work(runtime: Runtime) -> None:
    stop, (folder, *descriptors) = stop_with_parent(), sys.argv[1:]
    async with metrics.shared(Path(folder)), housekeeping(runtime):
        if descriptors:
            await answer(await create_app(runtime), socket.socket(fileno=int(descriptors[0])), stop)
        else:
            await Pipeline(runtime).run(stop)


if __name__ == "__main__":
    try:
        run(work, service=True)
    except typer.Exit as ended:
        sys.exit(ended.exit_code)
