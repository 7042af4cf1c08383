"""A program that follows the release's docs keeps working."""

import json
import os
import subprocess
import sys

import pytest

from tests.api.rig import serving
from tests.compat import names, story
from tests.compat.released import HERE, install_data_folder, unpack
from tests.support.cli import ROOT
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow


async def test_every_name_that_the_releases_docs_show_still_exists(tmp_path, model):
    released = json.loads((HERE / story.SECOND / "names.json").read_text())
    async with serving(tmp_path, model) as api:
        openapi = (await api.http.get("/openapi.json")).json()
        for path in ("/", "/docs", "/healthz", "/readyz", "/metrics"):
            assert (await api.http.get(path)).status_code == 200, path
    python = [name for name in released if name.startswith("afterword.")]
    assert names.breaks(released, names.describe(ROOT, openapi, python)) == []


def test_a_loss_or_a_new_demand_is_a_break_and_an_addition_is_not():
    released = {"f": ["a", "needs a"], "g": []}
    assert names.breaks(released, {"f": ["a", "b"], "g": [], "h": ["needs c"]}) == []
    assert names.breaks(released, {"f": ["needs b"]}) == ["f lost a", "f now needs b", "g is gone"]


@pytest.mark.parametrize("upgraded", [False, True], ids=["released client", "this client"])
def test_a_program_of_the_release_works_against_this_server(cli, upgraded):
    released, port = install_data_folder(cli, story.SECOND), free_port()
    unpack(story.SECOND, "client", cli.folder / "client")
    client = ROOT if upgraded else cli.folder / "client"
    cli.start("serve", "--port", port, port=port, metrics_port=0).ready()
    arguments = f"http://127.0.0.1:{port}", released["key"], released["operator key"]
    command = sys.executable, "-P", HERE / "old_program.py", *arguments
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(client)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(client))
