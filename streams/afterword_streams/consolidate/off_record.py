"""Holds a request not to remember part of a chat over all of the chat's windows."""

from collections.abc import Sequence
from typing import NamedTuple

from afterword_core.entries import Forget, Statement, mentions_in, statements_in
from afterword_core.rules import off_record
from afterword_streams.consolidate.workspace import Workspace


class Sifted(NamedTuple):
    on_record: list[Statement]
    withheld: list[Statement]
    marks: list[Forget]
    """The window's own requests, and the removal of whatever they cover of other windows."""


async def sift(workspace: Workspace, window: Sequence[Statement]) -> Sifted:
    """Sorts one window's statements. It stages nothing."""
    requests = list(filter(off_record.is_request, window))
    said = [each for each in window if each not in requests]
    sessions = {each.session for each in window if each.session}
    earlier = [each for each in mentions_in(await workspace.find(sessions)) if isinstance(each, Forget)]
    applied = {each.id for each in earlier}
    requests = [each for each in requests if each.id not in applied]
    if not (earlier or requests):
        return Sifted(said, [], [])
    stored = [
        each for each in statements_in(mentions_in(await workspace.everything())) if each.session in sessions
    ]
    marks = list(map(off_record.mark, requests))
    # What a request covers of its own window was left out when that was read.
    resumed = [mark for mark, each in zip(marks, requests, strict=True) if off_record.resumes(each)]
    withheld = off_record.covered(said, [*earlier, *resumed], [*stored, *said])
    taken_back = off_record.covered(stored, [*earlier, *marks], stored) if requests else []
    marks = [off_record.kept_of(mark, each, stored) for mark, each in zip(marks, requests, strict=True)]
    if taken_back:
        marks.append(off_record.removal(workspace.scope, requests[0], taken_back))
    return Sifted([each for each in said if each not in withheld], withheld, marks)
