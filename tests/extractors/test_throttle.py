import asyncio
from itertools import pairwise

import pytest

from afterword_extractors.llm.throttle import Limiter, now
from tests.simulation.loop import VirtualLoop


@pytest.mark.parametrize(("latency", "gap"), [(2, 0.005), (0.02, 0.001)])
def test_calls_that_end_together_are_followed_by_spaced_ones(latency, gap):
    starts = []

    async def call(limiter):
        async with limiter.slot():
            starts.append(now())
            await asyncio.sleep(latency)

    async def calls():
        limiter = Limiter(10)
        await asyncio.gather(*(call(limiter) for _ in range(30)))

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(calls())
    assert len(set(starts[:10])) == 1
    assert [later - earlier for earlier, later in pairwise(starts[20:])] == pytest.approx([gap] * 9)
    assert starts[20] - starts[10] == pytest.approx(latency)
