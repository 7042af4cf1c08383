"""Coverage-guided fuzzing, by hand: `python -m tests.formats.fuzz record|file [libFuzzer flags]`.

It needs `atheris`. `-max_total_time=60` ends it after a minute.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris


def main(target, *flags):
    with atheris.instrument_imports(include=["afterword_streams"]):
        for name in ("files.reader", "intake.formats.inputs", "intake.redaction"):
            import_module(f"afterword_streams.{name}")
    from tests.formats import test_fuzz as checks
    from tests.formats.test_files import CHATGPT, KINDS, TURNS

    check, seeds = {
        "record": (checks.record_survives, map(json.dumps, [TURNS[0], TURNS, {"messages": TURNS}, CHATGPT])),
        "file": (checks.file_survives, KINDS.values()),
    }[target]
    corpus = tempfile.mkdtemp(prefix="afterword-fuzz-")
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed.encode())
    atheris.Setup([sys.argv[0], f"-artifact_prefix={corpus}/", *flags, corpus], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
