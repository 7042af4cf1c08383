"""A whole worker on Kafka, of this tree or of an earlier release, measured from outside."""

import asyncio
import contextlib
import os
import sys
import tomllib

from afterword_streams.log.topics import Topics
from tests.support.cli import Cli
from tests.support.stack import scripted

LIMIT_SECONDS = 300
POLL_SECONDS = 0.5
SETTLE_SECONDS = 4
"""For what follows the first checkpoints: fencing, and the first round."""
THIS_TREE = "This tree"
RELEASE = "The release"


def sources(tree):
    """The PYTHONPATH of a source tree."""
    return os.pathsep.join(map(str, [tree, *(each.parent for each in tree.glob("*/afterword_*"))]))


class ReleaseCli(Cli):
    """Runs the source in `tree` with this environment's libraries."""

    def __init__(self, tree, folder, **settings):
        super().__init__(folder, **settings)
        self._tree = tree

    def command(self, arguments, settings):
        script = tomllib.loads((self._tree / "pyproject.toml").read_text())["project"]["scripts"]["afterword"]
        module, function = script.split(":")
        command = super().command(arguments, settings)
        command["args"] = [
            sys.executable,
            "-c",
            f"import {module}; {module}.{function}()",
            *command["args"][3:],
        ]
        command["env"]["PYTHONPATH"] = sources(self._tree)
        return command


@contextlib.contextmanager
def started(bench, server, settings, version=THIS_TREE):
    """A worker with all four stages, which may not be ready yet."""
    folder, settings = bench.folder(), settings | scripted(server)
    cli = ReleaseCli(bench.release, folder, **settings) if version == RELEASE else Cli(folder, **settings)
    with contextlib.closing(cli):
        yield cli.start("worker")


async def settled(worker, log, settings):
    """Until it is ready, and its consolidator has taken over every partition."""
    await wait(worker, lambda: worker.get("/readyz")[0] == 200)
    topics, partitions = Topics(settings["topic_prefix"]), settings["partitions"]
    async with asyncio.timeout(LIMIT_SECONDS):
        while len(await log.checkpoints(topics.group("consolidate"), topics.extractions)) < partitions:
            await asyncio.sleep(POLL_SECONDS)
            check(worker)
    await asyncio.sleep(SETTLE_SECONDS)


async def counted(worker, metric, count):
    """Until a counter of the worker has reached `count`. Returns all of its metrics."""

    def reached():
        metrics = worker.metrics()
        return total(metrics, metric) >= count and metrics

    return await wait(worker, reached)


async def wait(worker, condition):
    async with asyncio.timeout(LIMIT_SECONDS):
        while not (value := await asyncio.to_thread(condition)):
            await asyncio.sleep(POLL_SECONDS)
            check(worker)
    return value


def total(metrics, start):
    return sum(count for name, count in metrics.items() if name.startswith(start))


def check(worker):
    if worker.poll() is not None:
        raise RuntimeError(f"the worker ended:\n{worker.log.read_text()[-3000:]}")
