"""The tutorial's commands, pasted into one shell, print what its page shows."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.cli import ROOT
from tests.support.waiting import free_port

TUTORIAL = ROOT / "docs" / "guide" / "tutorial.md"
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
END_OF_STEP = "-- end of step --"


def shows(shown, printed):
    """Whether the page's output is the printed one, where `...` stands for any text."""
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL) is not None


def paste(commands, folder, port):
    """The output of each step. The environment of the tests stands in for the installed one."""
    script = "".join(f"{each}echo '{END_OF_STEP}'\n" for each in commands)
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AFTERWORD_PORT": str(port),
        "no_proxy": "127.0.0.1",
    }
    output = folder / "output.txt"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            start_new_session=True,
        )
    try:
        assert shell.wait(timeout=300) == 0, output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return output.read_text().split(END_OF_STEP)[:-1]


def test_the_tutorial_prints_what_its_page_shows(require, tmp_path):
    require([tool for tool in ("bash", "curl") if not shutil.which(tool)])
    port = free_port()
    page = TUTORIAL.read_text().replace("127.0.0.1:8420", f"127.0.0.1:{port}")
    (install, _), *steps = STEP.findall(page)
    assert "pip install" in install
    assert sum(bool(shown) for _, shown in steps) == page.count("```text") > 0

    outputs = paste([commands for commands, _ in steps], tmp_path, port)

    for (commands, shown), printed in zip(steps, outputs, strict=True):
        assert shows(shown, printed), f"{commands}\nprinted:\n{printed}"
