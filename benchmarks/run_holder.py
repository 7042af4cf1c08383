"""Holds an embedded store, so that its memory is not counted as the pipeline's."""

import asyncio
import sys
from pathlib import Path

from afterword_sinks.qdrant.catalog import embedded_catalog


async def hold(folder):
    async with embedded_catalog(folder, "afterword"):
        await asyncio.to_thread(sys.stdin.read)


asyncio.run(hold(Path(sys.argv[1])))
