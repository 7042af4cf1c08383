import subprocess

import pytest

from tests.support.cli import Cli
from tests.support.events import session, write_events
from tests.support.model_server import ModelServer
from tests.support.stack import scripted


@pytest.fixture(scope="session")
def ingested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingested")
    events = session("I keep bees.", "I play oboe."), session("I speak Basque.", user_id="u2")
    with ModelServer() as server:
        Cli(folder, **scripted(server)).run("ingest", write_events(folder / "events.jsonl", *events))
    return folder


@pytest.fixture
def filled(ingested, cli, model):
    """The command line, on a data folder in which u1 keeps bees and plays oboe, and u2 speaks Basque."""
    subprocess.run(["cp", "-a", f"{ingested}/.", cli.folder], check=True)
    cli.settings |= scripted(model)
    return cli
