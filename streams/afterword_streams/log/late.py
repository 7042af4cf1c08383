"""Windows from a worker that slept through a change of the partition count and its rollback.

Their turns have moved on, and are sealed and counted by whoever has them now. A late window is read all the same,
since the worker that sealed it may get the partition back, and would skip those turns.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from afterword.records import Window
from afterword.text import digest
from afterword_streams.log.generations import Generations
from afterword_streams.log.topics import Topics

_LATE = "-late"


def is_late(window: Window) -> bool:
    return window.id.endswith(_LATE)


def as_late(window: Window) -> Window:
    """Its own id keeps it from passing for the window that the turns' present owner seals."""
    return window if is_late(window) else replace(window, id=window.id + _LATE)


def marked(window: Window, generations: Generations, topics: Topics, partition: int, offset: int) -> Window:
    """The window at an offset of `windows`, late if it came after the work left, with turns from before it returned."""
    build = generations.builds.get(topics.generation.intake)
    if not (build and build.resumed_at and (left := build.left_at.get(topics.windows))) or window.attempt:
        return window
    resumed = build.resumed_at[topics.log][partition]
    is_old = any(0 <= each.offset < resumed for each in window.turns if each.counts)
    return as_late(window) if is_old and offset >= left[partition] else window


def since_the_return(window: Window, generations: Generations, topics: Topics) -> Window:
    """A window sealed after a rollback has a new id, for the sleeper may have extracted its own under the old one."""
    build = generations.builds.get(topics.generation.intake)
    if not (build and build.resumed_at and topics.windows in build.left_at):
        return window
    return replace(window, id=digest(window.id, str(build.resumed_at[topics.log])))


def counted_once(counts: Mapping[str, int], window: Window) -> dict[str, int]:
    """A late window adds its cost, and no turns."""
    twice = ("extracted", "skipped:") if is_late(window) else ()
    return {name: n for name, n in counts.items() if not name.startswith(twice)}
