import runpy
from uuid import uuid4

import pytest

from afterword import Client, Scope
from tests.api.conftest import api, server
from tests.support.cli import ROOT

__all__ = ["api", "server"]


@pytest.fixture
def client(server):
    with Client(server.url, server.key) as opened:
        yield opened


@pytest.fixture
def scope():
    return Scope("acme", uuid4().hex)


@pytest.fixture
def neighbour(client):
    """Another user's memory."""
    return client.remember(Scope("acme", uuid4().hex), "I have a dog called Rolo").memories[0]


@pytest.fixture
def example(server, client, monkeypatch, capsys):
    """Runs an example against the server, on a user with no memories, and gives what it printed."""

    def run(name, *arguments, **environment):
        for memory in client.memories(Scope("acme", "u1")):
            client.forget(Scope("acme", "u1"), memory.id)
        for variable, value in (
            {"AFTERWORD_URL": server.url, "AFTERWORD_KEY": server.key} | environment
        ).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run
