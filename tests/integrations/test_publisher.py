"""The buffered publisher, on a real server behind a link that a test can break."""

import json
import subprocess
import sys
import threading

import httpx
import pytest

from afterword import Client, Scope
from afterword.client.publisher import BufferedPublisher, NotTakenBack
from tests.support.waiting import PATIENCE_SECONDS, wait_for


class Link(httpx.HTTPTransport):
    """`fault` may answer, or raise, in the server's place."""

    def __init__(self):
        super().__init__()
        self.batches, self.fault, self.lost_answers = [], lambda: None, 0

    def handle_request(self, request):
        self.batches.append(json.loads(request.content))
        response = self.fault() or super().handle_request(request)
        if self.lost_answers:
            self.lost_answers -= 1
            response.close()
            raise httpx.ReadError("lost")
        return response

    def hold(self):
        released = threading.Event()
        self.fault = lambda: released.wait(PATIENCE_SECONDS) and None
        return released


@pytest.fixture
def link():
    return Link()


@pytest.fixture
def unsent():
    return []


@pytest.fixture
def publishing(server, link, unsent):
    def make(key=server.key, **options):
        return BufferedPublisher(
            Client(server.url, key, transport=link), **{"on_unsent": unsent.append} | options
        )

    return make


def reported(unsent):
    return [(each.event.get("content"), each.reason) for each in unsent]


def test_a_retry_after_a_lost_answer_adds_nothing(publishing, link, unsent, client, scope):
    link.lost_answers = 2
    with publishing() as publisher:
        publisher.add_turn(scope, "s", "user", "I keep bees.")
        publisher.close_session(scope, "s")
        assert publisher.drain(PATIENCE_SECONDS)
    client.close_session(scope, "s", wait=True)
    assert [(each.text, len(each.sources)) for each in client.memories(scope)] == [("Keeps bees", 1)]
    assert (len(link.batches) >= 3, publisher.sent, unsent) == (True, 2, [])


@pytest.mark.parametrize("bound", [{"max_events": 3}, {"max_bytes": 3 * 1300}])
def test_a_stalled_server_blocks_nobody_and_the_buffer_is_bounded(publishing, link, unsent, scope, bound):
    released, texts = link.hold(), [str(n) * 1000 for n in range(5)]
    with publishing(**bound) as publisher:
        assert [publisher.add_turn(scope, "s", "user", text) for text in texts] == [True] * 3 + [False] * 2
        assert reported(unsent) == [(text, "buffer_full") for text in texts[3:]]
        assert not publisher.drain(0)
        released.set()
        assert publisher.drain(PATIENCE_SECONDS) and publisher.add_turn(scope, "s", "user", texts[3])
    assert [each["content"] for batch in link.batches for each in batch] == texts[:4]
    assert (publisher.sent, publisher.unsent, publisher.waiting) == (4, 2, 0)


def test_a_refused_event_takes_no_other_with_it(publishing, link, unsent, scope):
    released = link.hold()
    with publishing() as publisher:
        publisher.add_turn(scope, "s", "user", "first")
        publisher.add_turn(Scope("globex", "u1"), "s", "user", "foreign")
        publisher.add_turn(scope, "s", "narrator", "odd")
        publisher.add_turn(scope, "s", "user", "x" * 5 * 2**20)
        publisher.add_turn(scope, "s", "user", "half an emoji \ud83d")
        released.set()
    assert [each.reason for each in unsent] == ["too_large", "forbidden", "unknown_role"]
    assert publisher.sent == 2


def test_an_outage_past_the_limit_is_reported_and_the_event_can_be_sent_later(
    publishing, link, unsent, client, scope
):
    link.fault = lambda: httpx.Response(502, text="bad gateway")
    with publishing(retry_seconds=0.2) as publisher:
        publisher.add_turn(scope, "s", "user", "I keep bees.")
        wait_for(lambda: unsent)
    client.publish([unsent[0].event])
    client.close_session(scope, "s", wait=True)
    assert [each.text for each in client.memories(scope)] == ["Keeps bees"]


def test_closing_reports_each_waiting_event_once(publishing, link, unsent, scope):
    released, publisher = link.hold(), publishing()
    publisher.add_turn(scope, "s", "user", "in flight")
    wait_for(lambda: link.batches)
    publisher.add_turn(scope, "s", "user", "queued")
    publisher.close(0)
    assert not publisher.add_turn(scope, "s", "user", "late")
    released.set()
    wait_for(lambda: "afterword-publisher" not in {each.name for each in threading.enumerate()})
    assert reported(unsent) == [("in flight", "closed"), ("queued", "closed"), ("late", "closed")]
    assert (publisher.sent, publisher.unsent, publisher.waiting) == (0, 3, 0)


def test_a_delete_is_never_given_up_and_closing_without_it_raises(server, link, scope):
    link.fault = lambda: httpx.Response(503)
    publisher = BufferedPublisher(
        Client(server.url, server.key, transport=link), retry_seconds=0, max_events=1
    )
    assert publisher.delete_turn(scope, "s1", "t1") and publisher.delete_turn(scope, "s1", "t2")
    wait_for(lambda: len(link.batches) > 1)
    with pytest.raises(NotTakenBack) as raised:
        publisher.close(0)
    assert [each["turn_id"] for each in raised.value.events] == ["t1", "t2"]


def test_a_wrong_key_is_not_retried_and_a_broken_callback_stops_nothing(publishing, link, scope, caplog):
    with publishing("awk_wrong", on_unsent=lambda _: 1 / 0) as publisher:
        for _ in range(2):
            publisher.add_turn(scope, "s", "user", "quillfern")
            assert publisher.drain(PATIENCE_SECONDS)
    assert (len(link.batches), publisher.unsent) == (2, 2)
    assert "unauthorized" in caplog.text and "quillfern" not in caplog.text


def test_a_program_that_ends_sends_what_waits(server, client, scope):
    program = f"""
from afterword import Client, Scope
from afterword.client.publisher import BufferedPublisher, NotTakenBack
BufferedPublisher(Client({server.url!r}, {server.key!r})).add_turn({scope!r}, "s", "user", "I keep bees.")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    client.close_session(scope, "s", wait=True)
    assert [each.text for each in client.memories(scope)] == ["Keeps bees"]
