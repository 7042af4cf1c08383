"""Conversations whose memories are known beforehand, and the check of what came of them."""

from collections import Counter
from dataclasses import dataclass

import msgspec

from afterword.records import Scope, Window
from afterword.times import wall_clock
from afterword_service.memories.reading import list_all
from afterword_streams.status import read_generation, summarise
from tests.support.events import session

TURNS_PER_SESSION = 20


@dataclass(frozen=True)
class Workload:
    """Each session states its user's home, and one in five a new fact too. One in ten is never closed."""

    turns: int
    users: int
    padding: int = 0

    @property
    def sessions(self):
        return self.turns // TURNS_PER_SESSION

    def events(self, number):
        user = number % self.users
        chatter = [f"A: Reply {line} in {number}." + " Quite so." * self.padding for line in range(18)]
        more = "Thanks." if number % 5 else f"I keep item{number}."
        lines = f"I live in Town{user}.", *chatter[:9], more, *chatter[9:]
        day = f"{2000 + number // self.users}-01-01"
        return session(*lines, id=f"s{number}", at=day, closed=number % 10 > 0, user_id=f"u{user}")

    def memories(self, user):
        own = range(user, self.sessions, self.users)
        return Counter(
            [f"Lives in Town{user}", *(f"Keeps item{number}" for number in own if number % 5 == 0)]
            if own
            else []
        )


async def audit(runtime, workload):
    log, generations = await runtime.log(), await runtime.generations()
    topic, windows = generations.topics().windows, {}
    for partition in range(await log.partitions(topic)):
        async for batch in log.read(topic, partition, await log.span(topic, partition)):
            for window in (msgspec.json.decode(each.value, type=Window) for each in batch.records):
                windows[window.id] = [(window.session_id, turn.turn_id) for turn in window.turns]
    homes = Counter(turn for turns in windows.values() for turn in turns)
    store, kept, missing, extra = await runtime.reader(), 0, 0, 0
    for user in range(workload.users):
        memories = await list_all(store, Scope("acme", f"u{user}"), ("current", "superseded"), wall_clock())
        found, wanted = Counter(memory.text for memory in memories), workload.memories(user)
        kept, missing, extra = (
            kept + len(memories),
            missing + (wanted - found).total(),
            extra + (found - wanted).total(),
        )
    status = summarise(await read_generation(log, generations))
    finished = status.extracted + status.skipped_by_reason.get("no_user_turn", 0)
    return {
        "windows": len(windows),
        "memories": kept,
        "turns lost": workload.turns - len(homes),
        "turns in two windows": sum(count > 1 for count in homes.values()),
        "memories lost": missing,
        "duplicate memories": extra,
        "turns that status miscounts": abs(workload.turns - finished) + status.waiting,
        "dead letters": status.dead_letters,
    }


def broken(figures):
    """The figures of `audit` that should be 0 and are not."""
    signs = "lost", "two windows", "duplicate", "miscounts", "dead letters", "rebalances"
    return {name: value for name, value in figures.items() if value and any(sign in name for sign in signs)}
