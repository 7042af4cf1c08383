"""A memory always fits one Kafka message, so it never travels in pieces."""

import pytest

from afterword.errors import Rejected
from afterword_streams.backends.kafka.connection import MIN_MESSAGE_BYTES
from afterword_streams.backends.kafka.producer import _room
from afterword_streams.consolidate.workspace import MAX_MEMORY_BYTES, Workspace
from tests.sinks.support import ANA, entry


def test_a_change_that_makes_a_memory_too_large_is_undone():
    workspace, small = Workspace(None, ANA), entry("Keeps bees")
    workspace.stage([small])
    with pytest.raises(Rejected, match="a memory would be over"), workspace.all_or_nothing():
        workspace.stage([entry("Keeps bees", quote="z" * MAX_MEMORY_BYTES)])
    assert workspace.writes == {small.id: small}
    assert _room(MIN_MESSAGE_BYTES) > MAX_MEMORY_BYTES + 1000
