"""Whatever a program or an operator could name in the release can still be named."""

import json
from pathlib import Path

import pytest

from afterword_service.cli.main import app
from afterword_service.settings import Settings
from tests.compat import surface
from tests.support.cli import ROOT
from tests.support.waiting import free_port

RELEASED = json.loads((Path(__file__).parent / "release" / "surface.json").read_text())
PRESENT = {
    "commands": lambda: surface.commands(app),
    "settings": lambda: surface.settings(Settings),
    "metrics": surface.metrics,
    "events": lambda: surface.events(ROOT),
    "python": surface.python,
}


@pytest.mark.parametrize("part", PRESENT)
def test_every_released_name_still_exists(part):
    assert surface.breaks(RELEASED[part], PRESENT[part]()) == []


def test_every_released_route_still_exists(cli):
    port = free_port()
    served = cli.start("serve", "--port", port, port=port, metrics_port=0).ready()
    assert (
        surface.breaks(RELEASED["routes"], surface.routes(json.loads(served.get("/openapi.json")[1]))) == []
    )
    for path in ("/", "/docs", "/healthz", "/readyz", "/metrics"):
        assert served.get(path)[0] == 200, path


def test_a_loss_or_a_new_demand_is_a_break_and_an_addition_is_not():
    released = {"f": ["a at 0", "needs a"], "g": []}
    assert surface.breaks(released, {"f": ["a at 0", "b at 1"], "g": [], "h": ["needs c"]}) == []
    assert surface.breaks(released, {"f": ["a at 1", "needs b"]}) == [
        "f lost a at 0",
        "f now needs b",
        "g is gone",
    ]
