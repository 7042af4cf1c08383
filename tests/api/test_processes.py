"""`afterword serve --processes`."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from afterword import Client, Scope
from tests.support.cli import Cli
from tests.support.events import session
from tests.support.stack import scripted
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.slow
U1 = Scope("acme", "u1")


def children(process, count):
    def found():
        pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return len(pids) == count and list(map(int, pids))

    return wait_for(found)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_each_process_serves_what_was_waited_for_and_all_end_together(tmp_path, model):
    port = free_port()
    with closing(Cli(tmp_path, **scripted(model))) as cli:
        server = cli.start("serve", "--port", port, "--processes", 3, port=port).ready()
        pids = children(server, 2)
        wait_for(lambda: server.log.read_text().count('"serving"') == 2)

        def blocks():
            """Each on a connection of its own, which either process may take."""
            for _ in range(8):
                with Client(f"http://127.0.0.1:{port}") as each:
                    yield tuple(memory.text for memory in each.context(U1, "bees").memories)

        with Client(f"http://127.0.0.1:{port}") as client:
            client.publish(session("I keep bees."), wait=True)
            assert set(blocks()) == {("Keeps bees",)}
            client.forget(U1, client.memories(U1)[0].id)
            assert set(blocks()) == {()}
        wait_for(lambda: server.metrics().get("afterword_turns_total") == 1)
        server.terminate()
        assert server.wait(60) == 0 and not any(map(is_running, pids))
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("victim", ["parent", "child"])
def test_no_process_goes_on_without_the_others(tmp_path, model, victim):
    port = free_port()
    with closing(Cli(tmp_path, **scripted(model))) as cli:
        server = cli.start("serve", "--port", port, "--processes", 2, port=port).ready()
        [child] = children(server, 1)
        os.kill(server.pid if victim == "parent" else child, signal.SIGKILL)
        assert server.wait(60) == (-signal.SIGKILL if victim == "parent" else 1)
        wait_for(lambda: not is_running(child))
