"""The order of memories in time, and which of them conflict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from itertools import chain, islice

from afterword.memory import RECAP_LABELS, Memory
from afterword.views.records import Moment
from afterword_core.entries import Entry

MAX_RIVALS = 4


def timeline(memories: Sequence[Memory]) -> list[Moment]:
    """Oldest first. At one instant, an old value ends before the new one begins."""
    summaries = {each.id for each in memories if (each.kind, each.origin) == ("episode", "agent")}
    timed = [pair for each in memories for pair in _moments(each, each.superseded_by in summaries)]
    timed.sort(key=lambda pair: (pair[0], pair[1].change != "ended", pair[1].memory_id))
    return [moment for _, moment in timed]


def ended_at(memory: Memory) -> datetime | None:
    return memory.expires_at if memory.status == "expired" else memory.valid_to


def _moments(memory: Memory, folded: bool) -> Iterator[tuple[datetime, Moment]]:
    start, end = memory.valid_from, ended_at(memory)
    text = f"{RECAP_LABELS[memory.recap]}: {memory.text}" if memory.recap else memory.text
    # What happened stays true when its memory expires or is folded, but not when it is corrected or called off.
    if memory.kind == "episode" and (folded or memory.status != "superseded"):
        at = _event_time(memory) or start
        yield at, Moment(at.date(), "happened", memory.id, text)
        return
    if end is None or end > start:
        yield start, Moment(start.date(), "began", memory.id, text)
    if end:
        yield end, Moment(end.date(), "ended", memory.id, text)


def _event_time(memory: Memory) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(memory.happened_on or ""), datetime.min.time(), UTC)
    except ValueError:
        return None


def rivals(disputed: Sequence[Entry]) -> dict[str, list[str]]:
    """By id, some of the other memories that it conflicts with."""
    holding, opposing = defaultdict(list), defaultdict(list)
    sides = {entry.id: _sides(entry) for entry in disputed}
    for id, (held, opposed) in sides.items():
        for key in held:
            holding[key].append(id)
        for key in opposed:
            opposing[key].append(id)
    found = {}
    for id, (held, opposed) in sides.items():
        lists = chain((holding[key] for key in opposed), (opposing[key] for key in held))
        others = (other for each in lists for other in each if other != id)
        found[id] = list(dict.fromkeys(islice(others, MAX_RIVALS)))
    return found


def _sides(entry: Entry) -> tuple[list[str], list[str]]:
    """The keys that a memory asserts, and those it conflicts with. A one-value attribute's slot is in both."""
    slots = {each.slot for each in entry.statements}
    held = slots.union(*(each.facts for each in entry.statements))
    opposed = slots | {each.other for each in entry.links if each.relation in ("conflicts", "replaces")}
    return sorted(held - {""}), sorted(opposed - {""})
