"""Callers who share a request, and when it waits for more of them."""

import asyncio

from afterword_core.sharing import SharedRequest


def recording(gather_seconds):
    sent = []

    async def send(asked):
        sent.append(asked)
        return len(sent)

    return SharedRequest(send, gather_seconds), sent


async def test_a_caller_who_is_always_alone_never_waits():
    request, sent = recording(3600)
    async with asyncio.timeout(10):
        assert [await request(each) for each in "abc"] == [1, 2, 3]
    assert sent == [["a"], ["b"], ["c"]]


async def test_after_a_shared_request_the_next_waits_for_more_callers_but_not_for_one_who_left():
    request, sent = recording(0.2)
    assert await asyncio.gather(request("a"), request("b")) == [1, 1]
    early, leaving = (asyncio.create_task(request(each)) for each in "cd")
    for _ in range(10):
        await asyncio.sleep(0)
    leaving.cancel()
    assert (await request("e"), await early) == (2, 2)
    assert sent == [["a", "b"], ["c", "e"]]
