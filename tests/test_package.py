"""The built packages, installed with their own requirements alone and run outside the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.events import session, write_events

pytestmark = pytest.mark.slow

UV = sys.executable, "-m", "uv"
PYTHON = "env/bin/python"


@pytest.fixture
def run(tmp_path):
    """Runs a command beside an empty virtual environment."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, code=0):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    run(*UV, "venv", "--python", sys.executable, "env")
    return run


def test_the_wheel_made_from_the_sdist_installs_and_ingests(run, tmp_path):
    run(*UV, "build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    run(*UV, "pip", "install", "--python", PYTHON, *tmp_path.glob("dist/*.whl"))
    path = write_events(tmp_path / "a.jsonl", session("I live in Porto."))
    assert json.loads(run("env/bin/afterword", "ingest", path, "--json").stdout)["store_writes"] == 1


def test_the_client_installs_alone_in_under_20_megabytes(run, tmp_path):
    run(*UV, "pip", "install", "--compile-bytecode", "--python", PYTHON, ROOT / "client")
    assert sum(each.stat().st_size for each in (tmp_path / "env" / "lib").rglob("*")) < 20_000_000
    run(PYTHON, "-c", "import afterword.integrations.session, afterword.integrations.files; afterword.Client")
    assert "`openai` extra" in run(PYTHON, "-c", "import afterword.integrations.chat", code=1).stderr
    assert "only the client is installed" in run(PYTHON, "-m", "afterword", code=1).stderr
