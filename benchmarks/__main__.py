"""Measure Afterword beside its peers, and print the tables. Exits 1 if a target is missed. Needs Linux."""

import argparse
import asyncio
import importlib
import inspect
import os
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from platformdirs import user_cache_path

from afterword_service.app.process import configure_logs
from benchmarks.bench import Bench
from benchmarks.results import table

SECTIONS = {
    "served": ["memora"],
    "reads": ["memora", "release"],
    "commands": ["memora"],
    "bill": ["locomo", "prefeval"],
    "stream": ["memora"],
    "worker": ["memora", "release"],
    "idle": [],
    "extraction": ["memora"],
    "sessions": ["memora"],
    "growth": ["memora"],
    "merges": [],
    "store": [],
    "disk": ["release"],
    "startup": [],
}
"""Each with the folders that it needs."""
SECTION_LIMIT_SECONDS = 1200


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; all by default")
    add("--locomo", type=Path, help="a folder with events.jsonl and observations.jsonl")
    add("--memora", type=Path, help="a folder with monthly.events.jsonl.gz")
    add("--prefeval", type=Path, help="a folder with events.jsonl and questions.jsonl")
    add("--release", type=Path, help="a folder with the source of release 2c071d9, as from `git archive`")
    add("--qdrant", metavar="URL", help="a Qdrant server on which `served` and `worker` also run")
    add("--qdrant-grpc-port", type=int, metavar="PORT", help="with this, they run on it over gRPC too")
    add("--qdrant-pid", type=int, metavar="PID", help="with this, `served` counts the server's CPU apart")
    add(
        "--peers",
        type=Path,
        default=user_cache_path("afterword") / "peers",
        help="where to install the peers",
    )
    add("--kafka", metavar="HOST:PORT", help="a broker on which to leave topics, instead of one for this run")
    add("--scale", type=float, default=1, help="multiplies every size; the targets are set for 1")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    options.sections = options.sections or list(SECTIONS)
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name!r}")
        for data in SECTIONS[name]:
            if not ((folder := getattr(options, data)) and folder.is_dir()):
                parser.error(f"the section {name} needs a folder as --{data}")
    if options.qdrant_grpc_port and not options.qdrant:
        parser.error("--qdrant-grpc-port needs --qdrant")
    if not options.scale > 0:
        parser.error("--scale must be above 0")
    return options


def give_up(number, _):
    """Unwinds, so that every process of the run is ended."""
    sys.exit(
        f"a section took over {SECTION_LIMIT_SECONDS} seconds" if number == signal.SIGALRM else "stopped"
    )


def run(name, bench):
    signal.alarm(SECTION_LIMIT_SECONDS)
    started, outcome = time.monotonic(), importlib.import_module(f"benchmarks.sections.{name}").measure(bench)
    result = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
    print(f"## {name} ({time.monotonic() - started:.0f} s)\n\n{table(result.rows)}\n", flush=True)
    return result


def main():
    options, results = parse(), {}
    configure_logs("error")
    for name in [name for name in os.environ if name.startswith(("AFTERWORD_", "OPENAI_"))]:
        del os.environ[name]
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, give_up)
    with TemporaryDirectory(prefix="afterword-bench-") as scratch:
        bench = Bench(
            Path(scratch),
            options.locomo,
            options.memora,
            options.prefeval,
            options.release and options.release.absolute(),
            options.qdrant,
            options.qdrant_grpc_port,
            options.peers.absolute(),
            options.kafka,
            options.scale,
            options.qdrant_pid,
        )
        with bench.stack:
            for name in options.sections:
                results[name] = run(name, bench)
                if options.json:
                    options.json.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    targets = [target for result in results.values() for target in result.targets]
    print(f"## Targets\n\n{table([target.row for target in targets])}")
    return not all(target.met for target in targets)


sys.exit(main())
