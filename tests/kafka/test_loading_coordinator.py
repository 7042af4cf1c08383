"""A coordinator that is still loading its offsets is waited for, and never read as having none."""

import pytest
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.commit import OffsetFetchRequest

from afterword.errors import Unavailable
from afterword_streams.backends.kafka import log as kafka_log
from tests.support.events import session
from tests.support.stack import running, scripted


@pytest.fixture
def loading(monkeypatch):
    """A list of error codes. Each replaces one real reply with what a broker sends while it cannot answer."""
    codes, send = [], AIOKafkaAdminClient._send_request

    async def answer(admin, request, node_id=None):
        reply = await send(admin, request, node_id)
        if codes and isinstance(request, OffsetFetchRequest):
            reply.topics, reply.error_code = [], codes.pop()
        return reply

    monkeypatch.setattr(AIOKafkaAdminClient, "_send_request", answer)
    return codes


async def test_stages_and_status_wait_for_the_offsets(tmp_path, kafka, model, loading, monkeypatch):
    busy = [errors.GroupLoadInProgressError.errno] * 3 + [errors.NotCoordinatorForGroupError.errno]
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        before, log, topics = await stack.status(), await stack.runtime.log(), await stack.topics()
        committed = await log.checkpoints(topics.group("intake"), topics.turns)
        loading += busy
        assert (await stack.status(), loading) == (before, [])

        monkeypatch.setattr(kafka_log, "COORDINATOR_SECONDS", 0)
        monkeypatch.setattr(kafka_log, "CONNECT_SECONDS", 0)
        loading += busy[:1] * 100
        with pytest.raises(Unavailable, match="LoadInProgress"):
            await log.checkpoints(topics.group("intake"), topics.turns)
        loading.clear()
        assert await log.checkpoints(topics.group("intake"), topics.turns) == committed != {}
