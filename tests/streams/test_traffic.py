import pytest

from afterword_streams.backends.embedded.log import Row
from afterword_streams.log.protocol import Batch
from afterword_streams.runtime.traffic import GATHER_BYTES, Traffic


def batch(records, size=100):
    return Batch([Row(n, 0, None, b"x" * size) for n in range(records)], records)


@pytest.mark.parametrize(
    ("by_second", "steady"),
    [
        ([batch(10), batch(10), batch(1)], True),
        ([batch(0), batch(500), batch(1)], False),
        ([batch(9), batch(9), batch(9)], False),
        ([batch(10), batch(10), batch(10, GATHER_BYTES // 10)], False),
        ([batch(10), batch(10), batch(0), batch(0)], False),
    ],
    ids=["steady", "a burst", "a trickle", "a backlog", "over"],
)
def test_only_traffic_that_keeps_up_is_steady(by_second, steady):
    traffic = Traffic()
    for now, each in enumerate(by_second):
        traffic.note(each, now)
    assert traffic.is_steady(now) == steady
