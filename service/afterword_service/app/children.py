"""Further processes of one command. Each ends when its standard input does, and so never outlives its parent."""

import asyncio
import sys
from collections.abc import Sequence

from afterword.errors import Unavailable
from afterword_service.app.process import stop_on_signal
from afterword_service.app.waiting import within

_SIGNAL_SECONDS = 1


async def run_child(module: str, arguments: Sequence[object], stop: asyncio.Event, *descriptors: int) -> None:
    """Run a module until `stop` is set and it has drained. Raises `Unavailable` if it fails or ends before that.

    It has a session of its own, so that Ctrl-C reaches only the parent, which decides who stops first.
    """
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *map(str, arguments)),
        stdin=asyncio.subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
    )
    assert child.stdin
    ending, stopping = asyncio.create_task(child.wait()), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([ending, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        child.stdin.close()
        status = await ending
    # A service manager may send its signal to all of them at once.
    if status > 0 or not await within(_SIGNAL_SECONDS, stop.wait()):
        raise Unavailable(f"one of the server's processes ended with status {status}")


def stop_with_parent() -> asyncio.Event:
    """For the child. A signal sets it too."""
    stop, loop = stop_on_signal(), asyncio.get_running_loop()

    def parent_is_done() -> None:
        loop.remove_reader(sys.stdin.fileno())
        stop.set()

    loop.add_reader(sys.stdin.fileno(), parent_is_done)
    return stop
