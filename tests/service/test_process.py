"""What must hold however the process is started."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import termios

import pytest

from tests.support.cli import SOURCES
from tests.support.waiting import wait_for

HALF_IMPORTED = """
import asyncio, sys, threading, time
import openai
from afterword_sinks.embedders.embedders import RemoteEmbedder

halfway = threading.Event()

class Slow:
    def find_spec(self, name, *_):
        if name == "httpx._api":
            halfway.set()
            time.sleep(1)

sys.meta_path.insert(0, Slow())
threading.Thread(target=__import__, args=["httpx"]).start()
assert halfway.wait(60)
asyncio.run(RemoteEmbedder("hashed", sys.argv[1], None).embed(["bees"]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the size of a pipe")
@pytest.mark.parametrize("blocking", [True, False])
def test_output_is_whole_through_a_slow_pipe_with_python_unbuffered(cli, blocking):
    reading, writing = os.pipe()
    size = fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, blocking)
    command = cli.command(["topics", "--json"], {})
    command["env"]["PYTHONUNBUFFERED"] = "1"
    with subprocess.Popen(**command, stdout=writing) as process, open(reading) as pipe:
        os.close(writing)
        wait_for(lambda: int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder) >= size)
        process.send_signal(signal.SIGSTOP)  # Any signal ends a write that is waiting.
        wait_for(
            lambda: process.poll() is not None or os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG)
        )
        process.send_signal(signal.SIGCONT)
        assert json.load(pipe)["acls"]
    assert process.returncode == 0


def test_an_embedding_endpoint_works_while_a_thread_is_loading_a_local_model(model):
    command = sys.executable, "-c", HALF_IMPORTED, model.url
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": SOURCES}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
