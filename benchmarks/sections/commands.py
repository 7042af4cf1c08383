"""Each command as a user types it, on a small data folder and on one that is ten times as large."""

import itertools
import json
import resource
import time

from benchmarks import serving, workloads
from benchmarks.results import Result, Target
from tests.support.cli import Cli
from tests.support.model_server import ModelServer
from tests.support.stack import scripted

MEMORIES = 500
"""Of one user, in the small folder. As many again are spread over other users."""
OF_OTHERS = 5
USER, OTHER = f"--tenant {serving.TENANT} --user large", f"--tenant {serving.TENANT} --user other-0"
COMMANDS = (
    "ingest events.jsonl",
    *(f"{each} {USER}" for each in ("list", "profile", "sessions", "namespaces", "pages", "entities")),
    *(f"{each} {USER} books" for each in ("search", "context")),
    f"show {USER} {{id}}",
    f"trace {USER} --session session-1",
    f"export {USER}",
    f"export-files {USER} files",
    *(f"{each} --tenant {serving.TENANT}" for each in ("users", "groups", "review", "changes", "audit")),
    *("status", "usage", "doctor", "dead-letters list"),
    f"remember {USER} Bees!",
    f"correct {USER} {{id}} Goats!",
    f"forget {USER} {{id}}",
    f"edit {USER} --session session-1 --turn 1 Hens!",
    f"delete {USER} --session session-1 --turn 2",
    f"merge {USER} --from-user other-1",
    "backup backup.jsonl",
    "restore backup.jsonl",
    "import export.json",
    "replay --promote",
    f"erase {OTHER} --yes",
    f"erase {USER} --yes",
)
INTO_A_NEW_FOLDER = "restore", "import"


def chats(user, facts):
    for session, start in enumerate(range(0, len(facts), serving.FACTS_PER_CHAT)):
        said = [("user", each) for each in facts[start : start + serving.FACTS_PER_CHAT]]
        yield from serving.events_of(user, session, said, closed=True)


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(bench, server, facts):
    """By command, its seconds of CPU and of waiting."""
    cli, ids, found = Cli(bench.folder(), **scripted(server)), itertools.repeat(""), {}
    starts = range(0, len(facts), OF_OTHERS)
    others = (chats(f"other-{n}", facts[start : start + OF_OTHERS]) for n, start in enumerate(starts))
    workloads.write(cli.folder / "events.jsonl", itertools.chain(chats("large", facts), *others))
    for command in COMMANDS:
        words = command.format(id=next(ids)).split()
        elsewhere = {"data_dir": bench.folder()} if words[0] in INTO_A_NEW_FOLDER else {}
        used, started = cpu_of_children(), time.monotonic()
        printed = cli.run(*words, **elsewhere).stdout
        found[command] = cpu_of_children() - used, time.monotonic() - started
        if words[0] == "export":
            (cli.folder / "export.json").write_text(printed)
        elif words[0] == "ingest":
            ids = (each["id"] for each in json.loads(cli.run("list", *USER.split(), "--json").stdout))
    return found


def measure(bench):
    facts, size = serving.facts_in(bench.dialogues), max(bench.size(MEMORIES), 2 * serving.FACTS_PER_CHAT)
    with ModelServer(serving.each_turn_a_fact, record=False) as server:
        small, large = (timed(bench, server, facts[:count]) for count in (size, 10 * size))
    rows = [
        {
            "Command": command.replace(USER, "").replace(OTHER, "(a small user)"),
            "CPU seconds": small[command][0],
            "Waited": small[command][1],
            "CPU at ten times": large[command][0],
            "Waited at ten times": large[command][1],
        }
        for command in COMMANDS
    ]
    growth = max(large[each][0] / small[each][0] for each in COMMANDS)
    return Result(rows, [Target("The command that grows most, CPU for ten times the memories", growth, 11)])
