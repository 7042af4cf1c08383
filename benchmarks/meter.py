"""The measured side of a `Subject`. It needs only the standard library, since the peers run it too."""

import json
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path


def serve(work):
    """Answers each line of arguments on standard input with the figures that `work` gives for it."""
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        print(json.dumps(work(**json.loads(line))), file=answers, flush=True)


@contextmanager
def metered():
    """The CPU time of the block, over all threads."""
    figures, started = {}, time.process_time()
    yield figures
    figures["cpu_seconds"] = time.process_time() - started


def message_lists(path):
    """A conversation as chat messages, with one list for each session."""
    sessions = defaultdict(list)
    for event in map(json.loads, Path(path).read_text().splitlines()):
        if "content" in event:
            content = f"{event['name']}: {event['content']}" if "name" in event else event["content"]
            sessions[event["session_id"]].append({"role": event["role"], "content": content})
    return list(sessions.values())
