"""A session's trace across partition counts. A move leaves finished turns in the topics that they were in."""

import dataclasses
from collections.abc import Iterator, Sequence

from afterword.trace import TracedTurn
from afterword_streams.runtime.context import Context
from afterword_streams.trace import wording


def other_layouts(context: Context) -> Iterator[Context]:
    """The kept generations that took over from another partition count, or that one took over from."""
    generations, own = context.generations, context.topics.generation.layout
    movers = [each for number, each in generations.builds.items() if each.generation.layout == number != 1]
    ends = {number for each in movers for number in (each.parent, each.generation.number)}
    for number in reversed(generations.kept):
        if number in ends and (topics := generations.topics(number)).generation.layout != own:
            yield dataclasses.replace(context, topics=topics, partitions=generations.partitions(number))


def completed(turns: Sequence[TracedTurn], elsewhere: Sequence[TracedTurn]) -> list[TracedTurn]:
    """What is unfinished `elsewhere` has moved on, so only the rest can say more than `turns` do."""
    told = {_key(each) for each in turns if _has_details(each)}
    more = {
        _key(each): each
        for each in elsewhere
        if _key(each) not in told and _has_details(each) and each.state not in ("open", "waiting")
    }
    kept = [each for each in turns if _key(each) not in more]
    return sorted([*kept, *more.values()], key=lambda each: each.timestamp)


def _key(turn: TracedTurn) -> object:
    return turn.turn_id, turn.role, turn.timestamp


def _has_details(turn: TracedTurn) -> bool:
    return turn.explanation != wording.NO_DETAILS and turn.reason != "repeat"
