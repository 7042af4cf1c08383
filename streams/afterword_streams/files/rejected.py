"""Counting the bad lines of files. They never reach a topic, so no stage's checkpoint counts them."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from afterword_streams.dead_letters import Letter
from afterword_streams.log.topics import Topics
from afterword_streams.status import Status


def with_letters(status: Status, letters: Sequence[Letter], topics: Topics) -> Status:
    """The status with the open dead letters counted, and those of files added to its totals."""
    read = topics.inputs("intake")
    refused = (each.content for each in letters if each.content.stage == "intake")
    of_files = Counter(each.reason for each in refused if each.topic not in read)
    return replace(
        status,
        dead_letters_open=len(letters),
        rejected=status.rejected + of_files.total(),
        dead_letters=status.dead_letters + of_files.total(),
        dead_letters_by_reason=dict(Counter(status.dead_letters_by_reason) + of_files),
    )
