"""The built package, installed with its own requirements alone and run outside the checkout."""

import json
import os
import subprocess
import sys

from tests.support.cli import ROOT
from tests.support.events import session, write_events


def test_the_wheel_made_from_the_sdist_installs_and_ingests(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    uv = sys.executable, "-m", "uv"
    run(*uv, "build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", "env/bin/python", *tmp_path.glob("dist/*.whl"))
    path = write_events(tmp_path / "a.jsonl", session("I live in Porto."))
    assert json.loads(run("env/bin/afterword", "ingest", path, "--json"))["store_writes"] == 1
